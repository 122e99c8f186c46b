//! Attention in a window, and the keys that its mask lets each query do without.

use super::layout::Layout;
use super::lower::{Cells, Lowering, Value};
use super::tables::{Cell, require_room};
use crate::Tensor;
use crate::plan::{FullAttention, Kind};

impl Lowering {
    pub fn attention(
        &mut self,
        inputs: &[&Value],
        scale: f64,
        band: Option<usize>,
    ) -> Result<Vec<Cell>, String> {
        let [queries, heads, keys, key_heads] =
            [(0, 0), (0, 1), (1, 0), (1, 1)].map(|(input, axis)| inputs[input].shape()[axis]);
        let mut rows = |input: usize| {
            let x = inputs[input].cells();
            self.tables.operand(&x.data, x.shape[1] * x.shape[2])
        };
        let (query, key, value) = (rows(0)?, rows(1)?, rows(2)?);
        let (seen, scale) = (vec![keys; queries], scale as f32);
        let mut stage = FullAttention {
            query,
            key,
            value,
            heads,
            key_heads,
            scale,
            seen,
            bias: None,
            bias_head_rows: 0,
            is_only_masked: true,
        };
        if let Some(bias) =
            dense_bias(inputs.get(3).map(|bias| bias.cells()).as_deref(), band, queries, keys)?
        {
            let masked = Cell::of(f64::NEG_INFINITY);
            let seen =
                |row: &[Cell]| row.iter().rposition(|&cell| cell != masked).map_or(keys, |last| last + 1);
            stage.seen.fill(1);
            for (at, row) in bias.rows().enumerate() {
                stage.seen[at % queries] = stage.seen[at % queries].max(seen(row));
            }
            let is_zero = |cell: &Cell| cell.number() == Some(0.0);
            stage.is_only_masked = bias
                .rows()
                .zip(stage.seen.iter().cycle())
                .all(|(row, &seen)| row[..seen].iter().all(is_zero));
            if !bias.data.iter().all(is_zero) {
                stage.bias = Some(self.tables.operand(&bias.permute(&[0, 2, 1]).data, queries)?);
                stage.bias_head_rows = if bias.shape[0] > 1 { keys } else { 0 };
            }
        }
        let width = heads * value.len / key_heads;
        Ok(Layout::in_order(queries, width).cells(self.tables.compute(
            queries,
            width,
            Kind::FullAttention(stage),
        )?))
    }
}

/// `[heads or 1, queries, keys]`, with a band written out as a mask.
fn dense_bias(
    bias: Option<&Cells>,
    band: Option<usize>,
    queries: usize,
    keys: usize,
) -> Result<Option<Cells>, String> {
    let head_axis = |bias: &Cells| bias.shape.len().checked_sub(if band.is_some() { 2 } else { 3 });
    let heads = bias.and_then(|bias| Some(bias.shape[head_axis(bias)?])).unwrap_or(1);
    if bias.is_some() || band.is_some() {
        require_room(heads * queries * keys)?;
    }
    let Some(band) = band else { return Ok(bias.map(|bias| bias.broadcast(&[heads, queries, keys]))) };
    Ok(Some(Tensor::from_fn([heads, queries, keys], |at| {
        match (at / keys % queries).checked_sub(at % keys).filter(|&age| age < band) {
            Some(age) => bias.map_or(Cell::of(0.0), |bias| bias.data[at / (queries * keys) * band + age]),
            None => Cell::of(f64::NEG_INFINITY),
        }
    })))
}
