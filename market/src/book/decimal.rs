//! Sums of sizes that are written as decimals and held as floats.

/// Adding this rounds a float to a whole number, and costs less than a conversion.
const ROUNDING_SHIFT: f64 = (1u64 << 52) as f64;
/// No venue counts in finer steps than one part in this.
const FINEST_SCALE: f64 = 1e12;
/// A float holds 15 decimal digits.
const SOUND_DIGITS_LIMIT: f64 = 1e15;

/// The sum of two sizes as decimal arithmetic gives it, so that 0.3 - 0.1 - 0.2 leaves no order behind.
#[inline]
pub(super) fn exact_sum(left: f64, right: f64) -> f64 {
    let sum = left + right;
    if sum.abs() + ROUNDING_SHIFT - ROUNDING_SHIFT == sum.abs() {
        sum
    } else {
        round_to_decimals(sum, left.max(right).max(sum))
    }
}

/// Keeps the decimals that are sound in a number as large as `largest`.
#[cold]
fn round_to_decimals(sum: f64, largest: f64) -> f64 {
    let mut scale = FINEST_SCALE;
    while scale > 1.0 && largest * scale >= SOUND_DIGITS_LIMIT {
        scale /= 10.0;
    }
    (sum * scale).round() / scale
}
