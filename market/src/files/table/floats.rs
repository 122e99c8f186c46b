//! The decimal that a stored float stands for: the shortest that reads back as it. `None` unless it is
//! finite.

use half::f16;

use crate::decode::number::Number;
use crate::event::PRICE_SCALE;

/// No two decimals of up to this many digits read as the same float64, so one that fits is the shortest.
const DOUBLE_LIMIT: f64 = 1e15;
/// The same for a float32, and for one that is whole.
const SINGLE_DIGITS_LIMIT: u64 = 1_000_000;
const SINGLE_LIMIT: f32 = 1e7;
/// The decimals that prices in a float32 usually have, each with its power of ten.
const SINGLE_SCALES: [(i32, f64); 2] = [(2, 1e2), (4, 1e4)];
/// Nearly every price and size has at most this many decimals.
const USUAL_DECIMALS: i32 = 8;
const USUAL_SCALE: f64 = 1e8;
/// Five digits always identify a float16.
const HALF_DIGITS: usize = 5;

#[inline(always)]
pub fn shortest_of_double(value: f64) -> Option<Number> {
    let scaled = (value * USUAL_SCALE + 0.5f64.copysign(value)) as i64;
    let whole = value as i64;
    if whole as f64 == value && value.abs() < DOUBLE_LIMIT {
        Some(whole.into())
    } else if scaled as f64 / USUAL_SCALE == value && value.abs() < DOUBLE_LIMIT / USUAL_SCALE {
        Some(Number::with_decimals(scaled, USUAL_DECIMALS))
    } else {
        printed(value)
    }
}

/// The price that a float64 stands for, in billionths, and whether that is right: it may have too many digits
/// to tell this quickly. It has no branch, so that a loop over it becomes vector instructions.
#[inline(always)]
pub fn price_of_double(value: f64) -> (i64, bool) {
    const SCALE: f64 = PRICE_SCALE as f64;
    /// Adding this leaves a small number's nearest whole one in the low bits, which is quicker than a cast.
    const ROUNDER: f64 = (3_u64 << 51) as f64;
    let shifted = value * SCALE + ROUNDER;
    let is_exact = ((shifted - ROUNDER) / SCALE == value) & (value.abs() < DOUBLE_LIMIT / SCALE);
    (shifted.to_bits().wrapping_sub(ROUNDER.to_bits()) as i64, is_exact)
}

#[inline(always)]
pub fn shortest_of_single(value: f32) -> Option<Number> {
    let whole = value as i64;
    if whole as f32 == value && value.abs() < SINGLE_LIMIT {
        return Some(whole.into());
    }
    let short = SINGLE_SCALES.iter().find_map(|&(decimals, scale)| {
        let digits = (f64::from(value) * scale + 0.5f64.copysign(value.into())) as i64;
        let fits = digits.unsigned_abs() < SINGLE_DIGITS_LIMIT && (digits as f64 / scale) as f32 == value;
        fits.then(|| Number::with_decimals(digits, decimals))
    });
    short.or_else(|| printed(value))
}

pub fn shortest_of_half(value: f16) -> Option<Number> {
    if value.to_f32().fract() == 0.0 {
        return shortest_of_single(value.to_f32());
    }
    let mut spellings =
        (0..HALF_DIGITS).filter_map(|decimals| format!("{:.decimals$e}", value.to_f64()).parse().ok());
    shortest_of_double(spellings.find(|&decimal| f16::from_f64(decimal) == value)?)
}

#[inline(never)]
fn printed(value: impl zmij::Float) -> Option<Number> {
    let mut buffer = zmij::Buffer::new();
    let text = buffer.format(value).as_bytes();
    Number::parse(text, text.len(), b'.')
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng};

    use super::*;

    #[test]
    fn a_float_means_what_its_text_means() {
        let mut random = rand_pcg::Pcg64Mcg::seed_from_u64(2);
        let meaning = |number: Number| (number.price(), number.float(), number.whole());
        for _ in 0..200_000 {
            let digits = random.random::<i64>() >> random.random_range(0..64);
            let value = digits as f64 / 10f64.powi(random.random_range(0..14));
            let single = value as f32;
            if let (price, true) = price_of_double(value) {
                assert_eq!(printed(value).map(Number::price), Some(Ok(price)));
            }
            assert_eq!(shortest_of_double(value).map(meaning), printed(value).map(meaning));
            assert_eq!(shortest_of_single(single).map(meaning), printed(single).map(meaning));
        }
        assert_eq!(price_of_double(-37.63), (-37_630_000_000, true));
        assert_eq!(shortest_of_single(585.33).map(Number::price), Some(Ok(585_330_000_000)));
        assert_eq!([f64::NAN, f64::INFINITY].map(shortest_of_double), [None; 2]);
    }
}
