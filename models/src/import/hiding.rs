//! When a finite mask counts as `-inf`: the one meaning of "hidden", for both modes.

/// A place is *hidden* if its bias is a mask, and is also about that far below a place of its row that is
/// seen. So a row of nothing but finite masks hides nothing, as in PyTorch.
///
/// Scores that differ by as much as the mask would bring a hidden place back. The exporter checks for that.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Hiding {
    /// A bias of minus this, or below, is a mask.
    pub mask_size: f64,
}

impl Hiding {
    /// The mildest fill in common use; `exp(-745)` is already zero. A stream must take it as hidden, or the
    /// module would see the future.
    pub const MILDEST: Self = Self { mask_size: 1e4 };
    /// A bias within this is too small to bring a hidden place back.
    pub(super) const MODERATE_BIAS: f64 = 1e3;

    pub(super) fn is_mask(self, bias: f64) -> bool {
        bias <= -self.mask_size
    }

    /// Whether a place with `bias` is hidden beside one with the bias `seen`.
    pub(super) fn hides(self, bias: f64, seen: f64) -> bool {
        bias == f64::NEG_INFINITY
            || (self.is_mask(bias) && seen - bias >= self.mask_size - Self::MODERATE_BIAS)
    }
}
