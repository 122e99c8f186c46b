//! Follows attention that is written out, from its product with the values back to that of queries and keys.

use crate::graph::{NodeId, Op};
use crate::import::builder::GraphBuilder;
use crate::import::score_step::{ScoreStep, scale_factor};

/// The way from one product to the other, through steps that one attention can take.
pub(super) struct ScorePath {
    pub first_product: NodeId,
    /// In the order in which they are taken.
    pub stops: Vec<Stop>,
    pub last_product: NodeId,
}

pub(super) struct Stop {
    pub node: NodeId,
    /// The permutation that makes the node `[heads..., queries, keys]`.
    pub axes: Vec<usize>,
    /// `None` for a reshape or a permutation.
    pub step: Option<ScoreStep>,
}

impl ScorePath {
    /// The scores whose weights `node` applies to values, if it does.
    pub fn behind(trace: &GraphBuilder, node: NodeId) -> Option<Self> {
        if !trace.graph.is_product_of_computed(node) {
            return None;
        }
        let weights = trace.graph.nodes[node].inputs[0];
        let all_but_last = |at: NodeId| trace.shapes[at].split_last().map(|(_, rest)| rest);
        if all_but_last(weights) != all_but_last(node) {
            return None;
        }
        let axes = (0..trace.shapes[weights].len()).collect();
        let (first_product, stops) = walk(trace, weights, axes, false)?;
        Some(Self { first_product, stops, last_product: node })
    }

    /// Those that hold a number for every query and key.
    pub fn nodes(&self) -> impl Iterator<Item = NodeId> {
        self.stops.iter().map(|stop| stop.node).chain([self.first_product])
    }
}

/// The factor of a scale, if it is one positive number for all scores, as attention's own is.
pub(super) fn plain_factor(trace: &GraphBuilder, step: ScoreStep) -> Option<f64> {
    let ScoreStep::Scale { function, by } = step else { return None };
    Some(scale_factor(function, trace.uniform(by)?)).filter(|&factor| factor > 0.0 && factor.is_finite())
}

/// The first product, and the stops from it up to `node`. `is_score` once the walk has passed the softmax.
fn walk(trace: &GraphBuilder, node: NodeId, axes: Vec<usize>, is_score: bool) -> Option<(NodeId, Vec<Stop>)> {
    let inputs = &trace.graph.nodes[node].inputs;
    let shape = &trace.shapes[node];
    let from = |input: NodeId, inner_axes: Vec<usize>, step: Option<ScoreStep>| {
        let (product, mut stops) = walk(trace, input, inner_axes, is_score || step.is_some())?;
        stops.push(Stop { node, axes: axes.clone(), step });
        Some((product, stops))
    };
    let through_step = |(place, &input): (usize, &NodeId)| {
        let step = ScoreStep::read(trace, node, place)?;
        let fits = match step {
            ScoreStep::Softmax => !is_score && axes.ends_with(&[shape.len() - 1]),
            ScoreStep::Scale { .. } => is_score && plain_factor(trace, step).is_some(),
            ScoreStep::Shift { .. } | ScoreStep::Fill { .. } => is_score,
            ScoreStep::Apply(_) => false,
        };
        (fits && trace.shapes[input] == *shape).then(|| from(input, axes.clone(), Some(step)))?
    };
    match &trace.graph.nodes[node].op {
        Op::Permute { axes: order } => from(inputs[0], axes.iter().map(|&at| order[at]).collect(), None),
        Op::Reshape { .. } => {
            let before = &trace.shapes[inputs[0]];
            let keeps_pairs = axes.is_sorted() && before.ends_with(&shape[shape.len() - 2..]);
            keeps_pairs.then(|| from(inputs[0], (0..before.len()).collect(), None))?
        }
        Op::Matmul => (is_score && axes.is_sorted() && trace.graph.is_product_of_computed(node))
            .then(|| (node, Vec::new())),
        _ => inputs.iter().enumerate().find_map(through_step),
    }
}
