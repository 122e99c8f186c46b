//! Finds attention that is written out: a product, steps that scale and mask it, softmax, and a product.

use super::builder::Builder;
use crate::graph::{Binary, NodeId, Op};

/// The way from the product of queries and keys to the product with the values.
pub(super) struct Scores {
    pub first_product: NodeId,
    /// In the order in which they are taken.
    pub steps: Vec<Step>,
    pub last_product: NodeId,
}

pub(super) struct Step {
    pub node: NodeId,
    /// The permutation that makes the node `[heads..., queries, keys]`.
    pub axes: Vec<usize>,
    pub change: Change,
}

#[derive(Clone, Copy)]
pub(super) enum Change {
    /// A reshape, a permutation, or the softmax.
    None,
    Scale(f64),
    Shift {
        function: Binary,
        by: NodeId,
    },
    /// Puts `fill` in place of the scores where the truth of `condition` is `when`.
    Fill {
        condition: NodeId,
        when: bool,
        fill: f64,
    },
}

impl Scores {
    /// The scores whose weights `node` applies to values, if it does.
    pub fn behind(trace: &Builder, node: NodeId) -> Option<Self> {
        let [weights, _] = live_product(trace, node)?;
        let rank = trace.shapes[weights].len();
        let batch = |at: NodeId| trace.shapes[at].split_last().map(|x| x.1);
        if batch(weights) != batch(node) {
            return None;
        }
        let (first_product, steps) = walk(trace, weights, (0..rank).collect(), false)?;
        Some(Self { first_product, steps, last_product: node })
    }

    /// Those that hold a number for every query and key.
    pub fn nodes(&self) -> impl Iterator<Item = NodeId> {
        self.steps.iter().map(|step| step.node).chain([self.first_product])
    }
}

/// The operands of a product in which both depend on the input.
fn live_product(trace: &Builder, node: NodeId) -> Option<[NodeId; 2]> {
    let node = &trace.graph.nodes[node];
    let is_live = node.op == Op::Matmul && node.inputs.iter().all(|&at| trace.graph.constant(at).is_none());
    is_live.then(|| [node.inputs[0], node.inputs[1]])
}

/// The first product, and the steps from it up to `node`. `is_score` once the walk has passed the softmax.
fn walk(trace: &Builder, node: NodeId, axes: Vec<usize>, is_score: bool) -> Option<(NodeId, Vec<Step>)> {
    let op = &trace.graph.nodes[node].op;
    let inputs = &trace.graph.nodes[node].inputs;
    let shape = &trace.shapes[node];
    let from = |input: NodeId, inner_axes: Vec<usize>, change: Change| {
        let (product, mut steps) = walk(trace, input, inner_axes, is_score || *op == Op::Softmax)?;
        steps.push(Step { node, axes: axes.clone(), change });
        Some((product, steps))
    };
    let pointwise = |input: NodeId, change: Option<Change>| {
        from(input, axes.clone(), change.filter(|_| trace.shapes[input] == *shape)?)
    };
    match (op, &inputs[..]) {
        (Op::Permute { axes: order }, &[x]) => {
            from(x, axes.iter().map(|&at| order[at]).collect(), Change::None)
        }
        (Op::Reshape { .. }, &[x])
            if axes.is_sorted() && trace.shapes[x].ends_with(&shape[shape.len() - 2..]) =>
        {
            from(x, (0..trace.shapes[x].len()).collect(), Change::None)
        }
        (Op::Softmax, &[x]) if !is_score && axes.ends_with(&[shape.len() - 1]) => {
            pointwise(x, Some(Change::None))
        }
        _ if !is_score => None,
        (Op::Matmul, _) if axes.is_sorted() => live_product(trace, node).map(|_| (node, vec![])),
        (&Op::Binary { function }, &[a, b]) => {
            let change = |by: NodeId| match function {
                Binary::Add | Binary::Sub => Some(Change::Shift { function, by }),
                Binary::Mul | Binary::Div => {
                    let scale =
                        trace.uniform(by).map(|x| if function == Binary::Div { x.recip() } else { x });
                    scale.filter(|&scale| scale > 0.0 && scale.is_finite()).map(Change::Scale)
                }
                _ => None,
            };
            let commutes = matches!(function, Binary::Add | Binary::Mul);
            pointwise(a, change(b)).or_else(|| pointwise(b, change(a).filter(|_| commutes)))
        }
        (Op::Where, &[condition, chosen, otherwise]) => {
            let fill = |fill, when| Some(Change::Fill { condition, when, fill: trace.uniform(fill)? });
            pointwise(otherwise, fill(chosen, true)).or_else(|| pointwise(chosen, fill(otherwise, false)))
        }
        _ => None,
    }
}
