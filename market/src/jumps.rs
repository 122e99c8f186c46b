//! Moves of the mid that no market makes from one tick to the next. They are what a price in the wrong unit,
//! or two instruments in one book, looks like.

/// The larger mid over the smaller. The venues that limit a stock's move allow about this much in a whole
/// day.
const JUMP_RATIO: f32 = 1.2;
/// The spread over the mid. A wider book, as of a cheap option, moves that far by losing one level.
const WIDEST_SPREAD: f32 = 0.1;

/// The mid of a book that is tight enough for it to mean something, or else 0, which is also the default.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct FirmMid(pub f32);

impl FirmMid {
    #[inline]
    pub fn of(bid: i64, ask: i64) -> Self {
        let bid = bid as f32;
        let ask = ask as f32;
        let mid = 0.5 * (bid + ask);
        Self(if (ask - bid).abs() <= WIDEST_SPREAD * mid { mid } else { 0.0 })
    }

    #[inline]
    pub fn jumps_from(self, previous: Self) -> bool {
        let is_far = self.0 > JUMP_RATIO * previous.0 || previous.0 > JUMP_RATIO * self.0;
        is_far && self.0 > 0.0 && previous.0 > 0.0
    }
}
