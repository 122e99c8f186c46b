//! Attention in a window, and the keys that its mask lets each query do without.

use super::layout::Layout;
use super::origin::{Lowered, Origin, Origins};
use super::tables::{Tables, require_room};
use crate::Tensor;
use crate::plan::stage::{FullAttention, Kind};

/// Takes the queries, keys and values, each `[ticks, heads, width]`, and perhaps a bias.
pub fn attention(
    tables: &mut Tables,
    inputs: &[&Lowered],
    scale: f64,
    band: Option<usize>,
) -> Result<Vec<Origin>, String> {
    let &[queries, heads, _] = inputs[0].shape() else { unreachable!("queries have three axes") };
    let &[keys, key_heads, _] = inputs[1].shape() else { unreachable!("keys have three axes") };
    let mut rows = |input: usize| {
        let x = inputs[input].origins();
        tables.operand(&x.data, x.shape[1] * x.shape[2])
    };
    let mut stage = FullAttention {
        query: rows(0)?,
        key: rows(1)?,
        value: rows(2)?,
        heads,
        key_heads,
        scale: scale as f32,
        seen: vec![keys; queries],
        bias: None,
        bias_head_rows: 0,
        is_only_masked: true,
    };
    let given_bias = inputs.get(3).map(|bias| bias.origins());
    if let Some(bias) = dense_bias(given_bias.as_deref(), band, queries, keys)? {
        let is_zero = |origin: &Origin| origin.number() == Some(0.0);
        stage.seen = keys_seen(&bias);
        let mut rows = bias.rows().zip(stage.seen.iter().cycle());
        stage.is_only_masked = rows.all(|(row, &seen)| row[..seen].iter().all(is_zero));
        if !bias.data.iter().all(is_zero) {
            stage.bias = Some(tables.operand(&bias.permute(&[0, 2, 1]).data, queries)?);
            stage.bias_head_rows = if bias.shape[0] > 1 { keys } else { 0 };
        }
    }
    let width = heads * stage.value.len / key_heads;
    let span = tables.compute(queries, width, Kind::FullAttention(stage))?;
    Ok(Layout::in_order(queries, width).origins(span))
}

/// For each query, the keys up to the last that any head does not mask.
fn keys_seen(bias: &Origins) -> Vec<usize> {
    let masked = Origin::of(f64::NEG_INFINITY);
    let queries = bias.shape[1];
    let mut seen = vec![1; queries];
    for (at, row) in bias.rows().enumerate() {
        let own = row.iter().rposition(|&origin| origin != masked).map_or(row.len(), |last| last + 1);
        seen[at % queries] = seen[at % queries].max(own);
    }
    seen
}

/// `[heads or 1, queries, keys]`, with a band written out as a mask.
fn dense_bias(
    bias: Option<&Origins>,
    band: Option<usize>,
    queries: usize,
    keys: usize,
) -> Result<Option<Origins>, String> {
    let head_axis = |bias: &Origins| bias.shape.len().checked_sub(if band.is_some() { 2 } else { 3 });
    let heads = bias.and_then(|bias| Some(bias.shape[head_axis(bias)?])).unwrap_or(1);
    if bias.is_some() || band.is_some() {
        require_room(heads * queries * keys)?;
    }
    let Some(band) = band else { return Ok(bias.map(|bias| bias.broadcast(&[heads, queries, keys]))) };
    Ok(Some(Tensor::from_fn([heads, queries, keys], |at| {
        match (at / keys % queries).checked_sub(at % keys).filter(|&age| age < band) {
            Some(age) => bias.map_or(Origin::of(0.0), |bias| bias.data[at / (queries * keys) * band + age]),
            None => Origin::of(f64::NEG_INFINITY),
        }
    })))
}
