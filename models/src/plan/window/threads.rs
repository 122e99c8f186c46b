//! Shares a large window's stages among threads.
//!
//! Each large stage becomes a part for each thread, and the threads meet before and after it. Most stages are
//! cut by rows, always at the same places, so that a thread finds its operands in its own cache. A large
//! matrix under few rows is cut by columns, so that each thread reads only its share of the weights.

use super::cost::{cost, row_cost};
use super::gather::Piece;
use super::rows::of_rows;
use crate::plan::dependence::Dependence;
use crate::plan::matrix::Matrix;
use crate::plan::program::{ALIGN, Plan};
use crate::plan::stage::{General, Kind, Linear, Shards, Stage};
use std::ops::Range;

/// A smaller part, in multiply-adds, takes less time than the threads take to meet.
const SMALLEST_PART: usize = 1 << 14;
/// A smaller share of a whole tick, which is about 25 µs, saves less than passing rows between cores takes.
const SMALLEST_SHARE: usize = 1 << 20;
/// With fewer rows than this for each thread, reading a matrix takes a large share of a product's time.
const FEW_ROWS: usize = 32;
/// A matrix of more bytes than this does not stay in a core's own cache beside its operands.
const LARGE_MATRIX_BYTES: usize = 1 << 17;

impl Plan {
    /// The same window plan for up to `threads` threads that share its scratch. Its matrices must not have
    /// been given another [accuracy](Self::with_accuracy) yet. A stream plan stays as it is.
    pub fn on_threads(mut self, threads: usize) -> Self {
        self.window.iter_mut().for_each(|window| window.offered_threads = threads);
        let total: usize = self.stages.iter().filter(|stage| can_be_cut(stage)).map(cost).sum();
        self.cut_for(threads.min(total / SMALLEST_SHARE))
    }

    /// As [`Self::on_threads`], whether or not the whole tick is worth that many.
    pub fn cut_for(mut self, threads: usize) -> Self {
        let Some(window) = self.window.as_mut().filter(|_| threads > 1) else { return self };
        let ahead = std::mem::take(&mut window.ahead);
        window.threads.clear();
        for (index, stage) in std::mem::take(&mut self.stages).into_iter().enumerate() {
            let count = if can_be_cut(&stage) { threads.min(cost(&stage) / SMALLEST_PART) } else { 1 };
            for (thread, Piece { rows, output, kind }) in parts(&stage, count.max(1)).into_iter().enumerate()
            {
                self.stages.push(Stage { rows, output, kind, ..stage });
                window.threads.push(thread);
            }
            if index < ahead {
                window.ahead = self.stages.len();
            }
        }
        self
    }
}

fn can_be_cut(stage: &Stage) -> bool {
    // A shift's output overlaps its input.
    !matches!(stage.kind, Kind::General(General::Shift { .. }))
        && stage.kind.dependence() != Dependence::LastResult
}

fn parts(stage: &Stage, count: usize) -> Vec<Piece> {
    let Stage { rows, output, .. } = *stage;
    // Parts start at multiples of `unit`, and leave out the `padding` at the end of their last.
    let of_columns = |unit: usize, padding: usize, kind: &dyn Fn(Range<usize>) -> Kind| {
        let costs = vec![1; output.len.div_ceil(unit)];
        let columns = |units: Range<usize>| units.start * unit..output.len.min(units.end * unit - padding);
        let part = |columns: Range<usize>| Piece {
            rows,
            output: output.part(columns.start, columns.len()),
            kind: kind(columns),
        };
        even_shares(&costs, count).into_iter().map(columns).map(part).collect()
    };
    match &stage.kind {
        kind if count == 1 => vec![Piece { rows, output, kind: kind.clone() }],
        Kind::Linear(linear) if is_cut_by_columns(linear, rows, count) => {
            of_columns(ALIGN, 0, &|columns| Kind::Linear(linear_columns(linear, columns)))
        }
        // This is the long row of a gather that lists every number. It is cut where the table's rows start.
        Kind::General(General::Gather { inputs, sources }) if output.len > output.stride => {
            of_columns(output.stride, output.len.next_multiple_of(output.stride) - output.len, &|columns| {
                let sources = Shards::shared(sources.of(0)[columns].to_vec());
                Kind::General(General::Gather { inputs: inputs.clone(), sources })
            })
        }
        kind => {
            let costs: Vec<_> = (0..rows).map(|row| row_cost(stage, row)).collect();
            let part = |rows: Range<usize>| Piece {
                rows: rows.len(),
                output: output.after(rows.start),
                kind: of_rows(kind, rows),
            };
            even_shares(&costs, count).into_iter().map(part).collect()
        }
    }
}

fn is_cut_by_columns(linear: &Linear, rows: usize, count: usize) -> bool {
    let weights = linear.weights.of(0);
    let is_large = weights.bytes() >= LARGE_MATRIX_BYTES && weights.columns() >= 2 * ALIGN * count;
    rows < count || (is_large && rows < FEW_ROWS * count)
}

fn linear_columns(linear: &Linear, columns: Range<usize>) -> Linear {
    let weights = linear.weights.of(0);
    Linear {
        weights: Shards::shared(Matrix::new(
            weights.rows.to_vec(),
            weights.columns[columns.clone()].to_vec(),
        )),
        bias: Shards::shared(linear.bias.of(0)[columns.clone()].to_vec()),
        residual: linear.residual.map(|residual| residual.part(columns.start, columns.len())),
        ..*linear
    }
}

/// Up to `count` stretches of items, none of them empty, whose costs are as even as they can be.
fn even_shares(costs: &[usize], count: usize) -> Vec<Range<usize>> {
    let total: usize = costs.iter().sum();
    let mut shares = Vec::new();
    let mut start = 0;
    let mut so_far = 0;
    for (item, cost) in costs.iter().enumerate() {
        so_far += cost;
        if so_far * count >= total * (shares.len() + 1) {
            shares.push(start..item + 1);
            start = item + 1;
        }
    }
    shares
}
