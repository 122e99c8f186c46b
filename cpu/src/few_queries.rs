//! Attention inside a window for a few queries, as a tick needs once the rest is done ahead.
//!
//! The keys lie across the lanes, transposed a vector of them at a time.

use super::frame::{Frame, Rows, vectors};
use super::simd::{Element, MAX_LANES, Target, Vector};
use super::transpose::transpose;
use attick_models::plan::{FullAttention, Span};
use std::cell::Cell;
use std::f32::consts::LOG2_E;
use std::ops::Range;

pub const fn most_queries<T: Target>() -> usize {
    T::LANES / 2
}

/// A vector of keys, transposed, and each query's weights in each head.
pub fn spare_len<T: Target>(stage: &FullAttention, seen: usize) -> usize {
    stage.key.len * T::LANES + most_queries::<T>() * stage.heads * seen.next_multiple_of(T::LANES)
}

#[inline(always)]
pub fn attend<T: Target>(target: T, stage: &FullAttention, output: Span, frame: &Frame, rows: Range<usize>) {
    let scratch = frame.rows;
    let group = stage.heads / stage.key_heads;
    let key_width = stage.query.len / stage.heads;
    let value_width = output.len / stage.heads;
    let most_seen = stage.seen[rows.clone()].iter().copied().max().unwrap_or(1);
    let keys = Rows { cells: frame.spare, stride: T::LANES };
    let weights = Rows { cells: keys.row(stage.key.len), stride: most_seen.next_multiple_of(T::LANES) };
    for first in vectors::<T>(most_seen) {
        let key = |lane: usize| scratch.at(first + lane, stage.key);
        transpose(target, key, [T::LANES.min(most_seen - first), stage.key.len], stage.scale, keys);
        for head in 0..stage.heads {
            let keys = keys.after(head / group * key_width, 0).cells;
            for (index, row) in rows.clone().enumerate() {
                let query = &scratch.at(row, stage.query)[head * key_width..][..key_width];
                weighted_sum(target, query, Rows { cells: keys, stride: T::LANES })
                    .store(weights.row(head * rows.len() + index), first);
            }
        }
    }
    for head in 0..stage.heads {
        for (index, row) in rows.clone().enumerate() {
            let seen = stage.seen[row];
            let weights = weights.row(head * rows.len() + index);
            if let Some(bias) = stage.bias.filter(|_| !stage.is_only_masked) {
                let bias = scratch.from(bias).after(head * stage.bias_head_rows, row).block(seen, 1);
                (0..seen).for_each(|key| weights[key].set(weights[key].get() + bias.row(key)[0].get()));
            }
            let share = target.splat(1.0 / weigh(target, weights, seen));
            for at in vectors::<T>(value_width) {
                let values = scratch.from(stage.value).after(0, head / group * value_width + at);
                let column = head * value_width + at;
                let room = output.len.next_multiple_of(MAX_LANES) - column;
                (weighted_sum(target, &weights[..seen], values) * share).store_first(
                    scratch.at(row, output),
                    column,
                    room,
                );
            }
        }
    }
}

/// Turns scores into weights, and returns their sum.
#[inline(always)]
fn weigh<T: Target>(target: T, scores: &[Cell<f32>], len: usize) -> f32 {
    let mut peak = target.splat(f32::NEG_INFINITY);
    let mut total = target.splat(0.0);
    for at in vectors::<T>(len) {
        peak = target.first(len - at).choose(target.load(scores, at), peak).at_least(peak);
    }
    let peak = peak.peak();
    for at in vectors::<T>(len) {
        let weight = ((target.load(scores, at) - peak) * target.splat(LOG2_E)).exp2_below_one();
        weight.store(scores, at);
        total = total + (target.first(len - at) & weight);
    }
    total.sum()
}

/// The first vector of each row times its weight, added up.
#[inline(always)]
fn weighted_sum<T: Target>(target: T, weights: &[Cell<f32>], rows: Rows) -> Vector<T> {
    // Several sums, so that none waits for the last.
    const CHAINS: usize = 4;
    let (mut sums, (rounds, rest)) = ([target.splat(0.0); CHAINS], weights.as_chunks::<CHAINS>());
    let mut next = rows.cells[..(weights.len() - 1) * rows.stride + T::LANES].as_ptr();
    macro_rules! add {
        ($weights:expr) => {
            for (sum, weight) in sums.iter_mut().zip($weights) {
                // SAFETY: the slice above holds a vector for each weight.
                *sum = target.splat(weight.get()).mul_add(unsafe { Cell::read(target, next) }, *sum);
                next = next.wrapping_add(rows.stride);
            }
        };
    }
    for weights in rounds {
        add!(weights);
    }
    add!(rest);
    (sums[0] + sums[1]) + (sums[2] + sums[3])
}
