//! Attention inside a window for a single query, as a tick needs once the rest is done ahead.

use super::frame::{Frame, vectors};
use super::simd::{MAX_LANES, Target};
use attick_models::plan::{FullAttention, Span};
use std::f32::consts::LOG2_E;

/// The sums that are kept of one output, so that none waits for the last.
const CHAINS: usize = 4;

/// The query must see at least a vector of keys. Their weights go to the spare room.
#[inline(always)]
#[expect(clippy::needless_range_loop, reason = "plain loops over constants unroll into registers")]
pub fn attend<T: Target>(target: T, stage: &FullAttention, output: Span, frame: &Frame, row: usize) {
    let (scratch, seen, weights) = (frame.rows, stage.seen[row], frame.spare);
    let (key_width, value_width) = (stage.query.len / stage.heads, output.len / stage.heads);
    let (zero, nothing) = (target.splat(0.0), target.splat(f32::NEG_INFINITY));
    let padded_width = key_width.next_multiple_of(T::LANES);
    let used = target.first(key_width + T::LANES - padded_width);
    for head in 0..stage.heads {
        let key_head = head / (stage.heads / stage.key_heads);
        let query = &scratch.at(row, stage.query)[head * key_width..][..padded_width];
        let mut peak = nothing;
        for first in vectors::<T>(seen) {
            // The last vector of keys overlaps the one before it.
            let first = first.min(seen - T::LANES);
            let keys =
                scratch.from(stage.key).after(first, key_head * key_width).block(T::LANES, padded_width);
            let (last, mut sums) = (padded_width - T::LANES, [zero; MAX_LANES]);
            for lane in 0..T::LANES {
                sums[lane] = used & (target.load(query, last) * target.load(keys.row(lane), last));
            }
            for at in vectors::<T>(last) {
                for lane in 0..T::LANES {
                    sums[lane] = target.load(query, at).mul_add(target.load(keys.row(lane), at), sums[lane]);
                }
            }
            for level in 1..=T::LANES.ilog2() {
                for pair in 0..T::LANES >> level {
                    sums[pair] = sums[2 * pair].pair_sums(sums[2 * pair + 1]);
                }
            }
            let mut scores = sums[0] * target.splat(stage.scale);
            if let Some(bias) = stage.bias {
                let bias =
                    scratch.from(bias).after(head * stage.bias_head_rows + first, row).block(T::LANES, 1);
                scores = scores + target.lanes(|lane| bias.row(lane)[0].get());
            }
            scores.store(weights, first);
            peak = scores.at_least(peak);
        }
        let (peak, mut total) = (peak.peak(), zero);
        for at in vectors::<T>(seen) {
            let weight = ((target.load(weights, at) - peak) * target.splat(LOG2_E)).exp2_below_one();
            weight.store(weights, at);
            total = total + (target.first(seen - at) & weight);
        }
        let (share, weights) = (target.splat(1.0 / total.sum()), &weights[..seen]);
        for at in vectors::<T>(value_width) {
            let (values, mut sums) =
                (scratch.from(stage.value).after(0, key_head * value_width + at), [zero; CHAINS]);
            let values = values.block(seen, T::LANES);
            for round in 0..seen / CHAINS {
                for chain in 0..CHAINS {
                    let key = round * CHAINS + chain;
                    sums[chain] = target
                        .splat(weights[key].get())
                        .mul_add(target.load(values.row(key), 0), sums[chain]);
                }
            }
            for key in seen / CHAINS * CHAINS..seen {
                sums[0] = target.splat(weights[key].get()).mul_add(target.load(values.row(key), 0), sums[0]);
            }
            let column = head * value_width + at;
            let room = output.len.next_multiple_of(MAX_LANES) - column;
            (((sums[0] + sums[1]) + (sums[2] + sums[3])) * share).store_first(
                scratch.at(row, output),
                column,
                room,
            );
        }
    }
}
