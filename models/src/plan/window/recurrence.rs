//! An LSTM or a GRU over a window, which starts from zeros at the window's first tick.

use super::layout::Layout;
use super::origin::{Lowered, Origin};
use super::tables::Tables;
use crate::Precision;
use crate::graph::Cell;
use crate::plan::matrix::Matrix;
use crate::plan::ring::{Owner, Ring};
use crate::plan::stage::{Kind, Rnn, Shards};

/// Takes the gates' share from the input, the weights and the bias. It adds a ring, which carries the state
/// from the rows that are computed ahead to those that wait for the tick.
pub fn recur(
    tables: &mut Tables,
    rings: &mut Vec<Ring>,
    cell: Cell,
    inputs: &[&Lowered],
) -> Result<Vec<Origin>, String> {
    let gates = inputs[0].origins();
    let weights = Matrix::whole(inputs[1].constant("the weights")?);
    let bias = inputs[2].constant("the bias")?.values().data.iter().map(|&bias| bias as f32).collect();
    let rows = gates.shape[0];
    let width = weights.rows();
    let remembered = if cell == Cell::Lstm { 2 * width } else { width };
    let ring = rings.len();
    rings.push(Ring {
        rows: 1,
        precision: Precision::F32,
        workers: 1,
        columns: Shards::shared((0..remembered).collect()),
        owner: Owner { node: ring, part: 0, rows: 1, width: remembered },
    });
    let gates = tables.operand(&gates.data, weights.columns())?;
    let rnn = Kind::Rnn(Rnn { restarts: true, cell, gates, weights, bias, ring });
    Ok(Layout::in_order(rows, width).origins(tables.compute(rows, width, rnn)?))
}
