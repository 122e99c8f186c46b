//! Turns lines of numbers into columns, a square of vectors at a time.
//!
//! Weaving vector i of a square with vector i + half, as many times over as the lane count has bits, moves
//! every number to its transposed place.

use super::frame::{Rows, vectors};
use super::simd::{MAX_LANES, Target};
use std::cell::Cell;

/// Row i of `output` gets number i of each line, times `factor`. If the lines are too few to fill a vector,
/// the rest of it is junk.
#[inline(always)]
pub fn transpose<'a, T: Target>(
    target: T,
    line: impl Fn(usize) -> &'a [Cell<f32>],
    [lines, len]: [usize; 2],
    factor: f32,
    output: Rows,
) {
    let output = output.block(len, lines.next_multiple_of(T::LANES));
    transpose_to(target, line, [lines, len], factor, |row| output.row(row));
}

/// The same, for rows of output that lie anywhere.
#[inline(always)]
#[expect(clippy::needless_range_loop, reason = "plain loops over constants unroll into registers")]
pub fn transpose_to<'a, 'b, T: Target>(
    target: T,
    line: impl Fn(usize) -> &'a [Cell<f32>],
    [lines, len]: [usize; 2],
    factor: f32,
    output: impl Fn(usize) -> &'b [Cell<f32>],
) {
    for first in vectors::<T>(lines) {
        // The last square overlaps the one before, and so ends with the last line.
        let first = first.min(lines.saturating_sub(T::LANES));
        let mut starts = [&[][..]; MAX_LANES];
        for index in 0..T::LANES {
            starts[index] = &line((first + index).min(lines - 1))[..len.next_multiple_of(T::LANES)];
        }
        for at in vectors::<T>(len) {
            let mut square = [target.splat(0.0); MAX_LANES];
            for index in 0..T::LANES {
                square[index] = target.load(starts[index], at) * target.splat(factor);
            }
            for _ in 0..T::LANES.ilog2() {
                let before = square;
                for pair in 0..T::LANES / 2 {
                    square[2 * pair] = before[pair].weave::<0>(before[pair + T::LANES / 2]);
                    square[2 * pair + 1] = before[pair].weave::<1>(before[pair + T::LANES / 2]);
                }
            }
            for index in 0..T::LANES {
                if at + index < len {
                    square[index].store(output(at + index), first);
                }
            }
        }
    }
}
