//! The weights that each attention layer gives to each tick, for looking inside a model.

use super::evaluate::{evaluate_watching, ticks};
use super::sequence;
use crate::error::Error;
use crate::graph::{Graph, NodeId, Op};
use crate::tensor::Tensor;

const MAX_WEIGHTS: usize = 1 << 28;

/// One layer's weights. Those on a later tick, or on one outside the band, are exactly 0.
#[derive(Clone, Debug)]
pub struct AttentionWeights {
    /// The attention, or the softmax of one that is written out.
    pub node: NodeId,
    /// `[heads, queries, keys]`, oldest first.
    pub weights: Tensor<f64>,
}

/// Each attention layer's weights on `input`, which is as for [`evaluate`](super::evaluate).
///
/// A stream gives its last `queries` ticks, over the keys that any of them sees. A window gives all of its
/// own.
pub fn attention(graph: &Graph, input: &[f32], queries: usize) -> Result<Vec<AttentionWeights>, Error> {
    let is_layer = attention_layers(graph);
    let shapes = graph.shapes(ticks(graph, input)?)?;
    let mut layers = Vec::new();
    let mut count = 0usize;
    let mut places = vec![None; graph.nodes.len()];
    for (id, node) in graph.nodes.iter().enumerate() {
        let (heads, rows, keys) = match (&node.op, &shapes[id][..]) {
            (&Op::Attention { band: Some(band), .. }, &[ticks, heads, _]) => {
                let first = ticks.saturating_sub(queries);
                (heads, first..ticks, (first + 1).saturating_sub(band)..ticks)
            }
            (Op::Attention { .. }, &[rows, heads, _]) => (heads, 0..rows, 0..shapes[node.inputs[1]][0]),
            (_, &[ref heads @ .., rows, keys]) if is_layer[id] => (heads.iter().product(), 0..rows, 0..keys),
            _ => continue,
        };
        count = count.saturating_add(heads.saturating_mul(rows.len()).saturating_mul(keys.len()));
        places[id] = Some((heads, rows, keys));
    }
    if count > MAX_WEIGHTS {
        return Err(Error::Model(format!(
            "expected up to {MAX_WEIGHTS} attention weights, found {count}: ask for fewer ticks"
        )));
    }
    evaluate_watching(graph, input, |node, inputs: &[&Tensor<f64>], output| {
        let Some((heads, rows, keys)) = places[node].take() else { return };
        let mut weights = Tensor::from_fn([heads, rows.len(), keys.len()], |_| 0.0);
        if let Op::Attention { scale, band } = graph.nodes[node].op {
            for (at, row) in weights.data.chunks_mut(keys.len()).enumerate() {
                let head = at / rows.len();
                let now = rows.start + at % rows.len();
                let (seen, found) = sequence::attention_weights(inputs, scale, band, now, head);
                row[seen.start - keys.start..seen.end - keys.start].copy_from_slice(&found);
            }
        } else {
            weights.data.copy_from_slice(output);
        }
        layers.push(AttentionWeights { node, weights });
    })?;
    Ok(layers)
}

/// The entropy of one row of weights in nats: 0 if one tick has them all, and ln n if n share them evenly.
pub fn entropy(weights: impl IntoIterator<Item = f64>) -> f64 {
    weights.into_iter().filter(|&weight| weight != 0.0).fold(0.0, |sum, weight| sum - weight * weight.ln())
}

/// Marks each attention, and each softmax that weights a computed value: attention left in pieces.
pub fn attention_layers(graph: &Graph) -> Vec<bool> {
    let mut marks: Vec<_> = graph.nodes.iter().map(|node| matches!(node.op, Op::Attention { .. })).collect();
    for product in (0..graph.nodes.len()).filter(|&node| graph.is_product_of_computed(node)) {
        for mut source in graph.nodes[product].inputs.iter().copied() {
            while let Op::Reshape { .. } | Op::Permute { .. } = graph.nodes[source].op {
                source = graph.nodes[source].inputs[0];
            }
            marks[source] |= graph.nodes[source].op == Op::Softmax;
        }
    }
    marks
}
