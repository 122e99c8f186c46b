//! From a column's value to `(value - mean) / std`.

use serde::{Deserialize, Serialize};

/// A column that stays at zero would otherwise decay into denormal numbers, which are slow.
const SMALLEST_MOMENT: f64 = 1e-100;
/// As a share of the mean. It keeps a constant column at 0, where rounding would be divided by rounding.
const SMALLEST_STD: f64 = 1e-9;

/// The moving estimates of one column.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Moments {
    mean: f64,
    variance: f64,
}

impl Moments {
    /// The estimates after `value`, which has this `weight` against all that came before.
    #[inline(always)]
    fn updated(self, value: f64, weight: f64) -> Self {
        let flush = |number: f64| if number.abs() < SMALLEST_MOMENT { 0.0 } else { number };
        let step = value - self.mean;
        let variance = (1.0 - weight) * (self.variance + weight * step * step);
        Self { mean: flush(self.mean + weight * step), variance: flush(variance) }
    }

    #[inline(always)]
    fn scale(self, value: f64) -> f64 {
        let std = self.variance.sqrt();
        let floor = SMALLEST_STD * (1.0 + self.mean.abs());
        (value - self.mean) / if std > floor { std } else { floor }
    }
}

#[inline(always)]
pub(super) fn scale_fixed(values: &[f64], mean: &[f64], std: &[f64], row: &mut [f32]) {
    for ((cell, value), (mean, std)) in row.iter_mut().zip(values).zip(mean.iter().zip(std)) {
        *cell = ((value - mean) / std) as f32;
    }
}

/// Scales by the estimates that include these values, and writes those to `updated`.
#[inline(always)]
pub(super) fn scale_moving(
    values: &[f64],
    moments: &[Moments],
    weight: f64,
    updated: &mut [Moments],
    row: &mut [f32],
) {
    for ((cell, &value), (moments, updated)) in row.iter_mut().zip(values).zip(moments.iter().zip(updated)) {
        *updated = moments.updated(value, weight);
        // A value that float32 cannot hold would overflow the variance and pass for 0.
        *cell = updated.scale(value) as f32 + value as f32 * 0.0;
    }
}
