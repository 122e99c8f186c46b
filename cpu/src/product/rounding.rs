//! Rounds the inputs of a product with 8-bit weights to bytes.
//!
//! A row becomes `origin + step * byte`, with the bytes spread evenly from its smallest number to its
//! largest. Its product with a column is then `origin * (the sum of the weights) + step * (the bytes times
//! the weights)`. The first sum is packed with the matrix, and the second is exact, in whole numbers.

use crate::frame::vectors;
use crate::simd::{MAX_LANES, Target, Vector};
use std::cell::Cell;

/// With more inputs than this, a sum could overflow 32 bits.
pub const MAX_INPUTS: usize = 1 << 16;
/// A row of equal numbers takes this range, whose inverse is finite.
const MIN_RANGE: f32 = 1e-30;
const BYTES_PER_LANE: usize = 4;

/// What a row's bytes stand for. The step is NaN unless all of its numbers were finite.
pub struct Grid {
    pub origin: f32,
    pub step: f32,
}

/// The numbers of scratch that the bytes of `inputs` take.
pub const fn stride(inputs: usize) -> usize {
    inputs.div_ceil(BYTES_PER_LANE).next_multiple_of(MAX_LANES)
}

/// Writes a byte for each of `len` numbers, and junk up to a whole vector.
#[inline(always)]
pub fn round<T: Target>(target: T, input: &[Cell<f32>], len: usize, bytes: &[Cell<f32>]) -> Grid {
    target.enter(
        #[inline(always)]
        move || write_bytes(target, input, len, bytes),
    )
}

#[inline(always)]
fn write_bytes<T: Target>(target: T, input: &[Cell<f32>], len: usize, bytes: &[Cell<f32>]) -> Grid {
    let last = (len - 1) / T::LANES * T::LANES;
    let input = &input[..last + T::LANES];
    let zero = target.splat(0.0);
    let end = target.first(len - last).choose(target.load(input, last), target.splat(input[0].get()));
    let mut lowest = end;
    let mut highest = end;
    // It stays 0 unless it meets an infinity or NaN, whose bits then stay in it.
    let mut poison = end * zero;
    for at in vectors::<T>(last) {
        let x = target.load(input, at);
        lowest = lowest.at_most(x);
        highest = highest.at_least(x);
        poison = poison | (x * zero);
    }
    let lowest = zero - (zero - lowest).peak();
    let range = (highest.peak() - lowest).at_least(target.splat(MIN_RANGE));
    let top = f32::from(T::TOP_BYTE);
    let bytes_per_unit = target.splat(top) / range;
    for at in vectors::<T>(len.div_ceil(BYTES_PER_LANE)) {
        let mut parts = [zero; BYTES_PER_LANE];
        for (index, part) in parts.iter_mut().enumerate() {
            let from = last.min(BYTES_PER_LANE * at + index * T::LANES);
            *part = (target.load(input, from) - lowest) * bytes_per_unit;
        }
        Vector::to_bytes(parts).store(bytes, at);
    }
    let step = range.lane(0) * (1.0 / top) + poison.sum();
    Grid { origin: lowest.lane(0) + f32::from(T::BYTE_OFFSET) * step, step }
}
