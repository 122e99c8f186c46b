//! Attention inside a window, a block of queries and a head at a time.
//!
//! The queries lie across the lanes. So softmax needs no sums across lanes, any head width fills the
//! vectors, and keys and values are read where they are.

use super::few_queries;
use super::frame::{Frame, Kernel, Rows, even_runs, widest, with_vectors};
use super::matmul::Factors;
use super::simd::{Target, Vector};
use super::transpose::transpose;
use attick_models::plan::{self, Span};
use std::f32::consts::LOG2_E;
use std::ops::Range;

pub struct FullAttention {
    pub stage: plan::FullAttention,
    pub output: Span,
}

impl FullAttention {
    /// A block's queries and outputs, transposed, and its scores in one head.
    pub fn spare_len<T: Target>(stage: &plan::FullAttention) -> usize {
        let seen = stage.seen.iter().max().unwrap_or(&0);
        let outputs = stage.value.len / stage.key_heads * stage.heads;
        let lanes = widest::<T>().min(stage.seen.len().div_ceil(T::LANES)) * T::LANES;
        ((stage.query.len + outputs + seen) * lanes).max(few_queries::spare_len::<T>(stage, *seen))
    }

    #[inline(always)]
    fn block<T: Target, const VECTORS: usize>(&self, target: T, frame: &Frame, rows: Range<usize>) {
        let stage = &self.stage;
        let scratch = frame.rows;
        let seen = stage.seen[rows.clone()].iter().copied().max().unwrap_or(1);
        let key_width = stage.query.len / stage.heads;
        let value_width = self.output.len / stage.heads;
        let queries = Rows { cells: frame.spare, stride: VECTORS * T::LANES };
        let outputs = queries.after(stage.query.len, 0);
        let scores = outputs.after(self.output.len, 0);
        let query = |row: usize| scratch.at(rows.start + row, stage.query);
        transpose(target, query, [rows.len(), stage.query.len], stage.scale, queries);
        for head in 0..stage.heads {
            let key_head = head / (stage.heads / stage.key_heads);
            let left = scratch.from(stage.key).after(0, key_head * key_width);
            let right = queries.after(head * key_width, 0);
            Factors { left, left_step: 1, inner: key_width, right, output: scores }
                .multiply(target, seen, VECTORS);
            let bias =
                stage.bias.map(|bias| scratch.from(bias).after(head * stage.bias_head_rows, rows.start));
            let shares = weigh::<T, VECTORS>(target, scores, bias, seen);
            let left = Rows { cells: &scratch.at(0, stage.value)[key_head * value_width..], stride: 1 };
            let output = outputs.after(head * value_width, 0);
            Factors { left, left_step: stage.value.stride, inner: seen, right: scores, output }.multiply(
                target,
                value_width,
                VECTORS,
            );
            for column in 0..value_width {
                for (vector, share) in shares.iter().enumerate() {
                    let at = column * output.stride + vector * T::LANES;
                    (target.load(output.cells, at) * *share).store(output.cells, at);
                }
            }
        }
        let output = scratch.from(self.output.after(rows.start));
        transpose(target, |column| outputs.row(column), [self.output.len, rows.len()], 1.0, output);
    }
}

/// Turns each query's scores into weights, and returns the factor that makes them sum to 1.
#[inline(always)]
#[expect(clippy::needless_range_loop, reason = "plain loops over constants unroll into registers")]
fn weigh<T: Target, const VECTORS: usize>(
    target: T,
    scores: Rows,
    bias: Option<Rows>,
    keys: usize,
) -> [Vector<T>; VECTORS] {
    let len = VECTORS * T::LANES;
    let lines = scores.cells[..keys * len].chunks_exact(len);
    let mut peaks = [target.splat(f32::NEG_INFINITY); VECTORS];
    for (key, line) in lines.clone().enumerate() {
        for vector in 0..VECTORS {
            let mut score = target.load(line, vector * T::LANES);
            if let Some(bias) = bias {
                score = score + target.load(&bias.row(key)[..len], vector * T::LANES);
                score.store(line, vector * T::LANES);
            }
            peaks[vector] = score.at_least(peaks[vector]);
        }
    }
    let mut totals = [target.splat(0.0); VECTORS];
    for line in lines {
        for vector in 0..VECTORS {
            let below_peak = target.load(line, vector * T::LANES) - peaks[vector];
            let weight = (below_peak * target.splat(LOG2_E)).exp2_below_one();
            weight.store(line, vector * T::LANES);
            totals[vector] = totals[vector] + weight;
        }
    }
    for vector in 0..VECTORS {
        totals[vector] = target.splat(1.0) / totals[vector];
    }
    totals
}

impl<T: Target> Kernel<T> for FullAttention {
    fn run(&self, target: T, frame: &mut Frame) {
        // A few queries would leave their vector mostly empty.
        let rest = frame.count % T::LANES;
        let is_few = if rest == frame.count {
            rest <= few_queries::most_queries::<T>()
        } else {
            rest <= T::LANES / 4 && frame.count > 3 * T::LANES
        };
        let few = if is_few { rest } else { 0 };
        let together = frame.count - few;
        for run in even_runs(together.div_ceil(T::LANES), widest::<T>()) {
            let rows = run.start * T::LANES..together.min(run.end * T::LANES);
            with_vectors!(target, run.len(), [1 2 3 4] up to widest::<T>(), |VECTORS| {
                self.block::<T, VECTORS>(target, frame, rows)
            });
        }
        if few > 0 {
            target.enter(
                #[inline(always)]
                || few_queries::attend(target, &self.stage, self.output, frame, together..frame.count),
            );
        }
    }
}
