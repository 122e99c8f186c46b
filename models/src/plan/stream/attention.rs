//! Lowers attention, for just the heads that each worker is asked for.

use super::lower::{Demand, Lowering};
use super::values::{self, Value};
use crate::plan::stage::{Attention, Kind, Shards};

impl Lowering<'_> {
    /// `None` unless each worker wants whole heads, with those that share keys side by side.
    pub fn attention(
        &mut self,
        value: &Value,
        attention: &values::Attention,
        demand: &Demand,
    ) -> Option<Kind> {
        let value_width = value.width / attention.heads;
        let group = attention.heads / attention.key_heads;
        let head_width = attention.keys.width / attention.key_heads;
        let band = attention.keys.rows;
        let spread = |heads: &Shards<Vec<usize>>, width: usize| -> Shards<Vec<usize>> {
            heads.map(|heads| heads.iter().flat_map(|head| head * width..(head + 1) * width).collect())
        };
        let heads = demand.map(|wanted| {
            wanted.iter().step_by(value_width).map(|each| each.column / value_width).collect::<Vec<_>>()
        });
        let run = group.min(heads.of(0).len());
        let key_heads = heads.map(|heads| heads.chunks(run).map(|run| run[0] / group).collect::<Vec<_>>());
        let shares_keys =
            |heads: &[usize]| heads.len() == run && heads.iter().all(|head| head / group == heads[0] / group);
        let is_whole_heads = spread(&heads, value_width)
            == demand.map(|wanted| wanted.iter().map(|each| each.column).collect());
        if !is_whole_heads || !heads.0.iter().all(|heads| heads.chunks(run).all(shares_keys)) {
            return None;
        }
        let columns =
            [spread(&heads, head_width), spread(&key_heads, head_width), spread(&key_heads, value_width)];
        let inputs = [0, 1, 2].map(|side| {
            columns[side].map(|columns| columns.iter().map(|&at| value.inputs[side][at]).collect())
        });
        let [query, key, value] = self.place_together(inputs.each_ref());
        let [_, key_columns, value_columns] = columns;
        let bias = |bias: &crate::Constant| {
            spread(&heads, band).map(|ages| ages.iter().map(|&at| bias.get(at) as f32).collect())
        };
        Some(Kind::Attention(Attention {
            query,
            key,
            value,
            heads: heads.of(0).len(),
            key_heads: key_heads.of(0).len(),
            band,
            scale: attention.scale as f32,
            rope: attention.turn.steps.clone(),
            time: attention.turn.time.clone().map(|wanted| self.place(&Shards::shared(wanted))),
            bias: attention.bias.as_ref().map(bias),
            key_ring: self.ring(attention.keys, key_columns),
            value_ring: self.ring(attention.values, value_columns),
        }))
    }
}
