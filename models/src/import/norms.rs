//! Recognises LayerNorm and RMSNorm written out as arithmetic. One that is missed still runs, but slower.

use super::builder::GraphBuilder;
use crate::graph::{Binary, NodeId, Op, Reduce, Unary};

/// The parts of `sqrt(mean(x * x) + epsilon)`.
struct RootMeanSquare {
    x: NodeId,
    mean: NodeId,
    epsilon: f64,
}

/// Adds a norm in place of `op`, if that is `x / sqrt(mean(x * x) + epsilon)`, with or without a gain.
pub(super) fn written_out_norm(nodes: &mut GraphBuilder, op: &Op, inputs: &[NodeId]) -> Option<NodeId> {
    let (numerator, RootMeanSquare { x, mean, epsilon }) = match (op, inputs) {
        (Op::Binary { function: Binary::Div }, &[numerator, root]) => {
            (numerator, root_mean_square(nodes, root, Unary::Sqrt)?)
        }
        (Op::Binary { function: Binary::Mul }, &[a, b]) => either_way([a, b], |numerator, root| {
            Some((numerator, root_mean_square(nodes, root, Unary::Rsqrt)?))
        })?,
        _ => return None,
    };
    let source = uncentered(nodes, x);
    let is_x = |node: NodeId| node == x || (source.is_some() && uncentered(nodes, node) == source);
    let gain = if is_x(numerator) {
        None
    } else {
        Some(either_way(operands(nodes, numerator, Binary::Mul)?, |scaled, gain| {
            (is_x(scaled) && nodes.graph.constant(gain).is_some()).then_some(gain)
        })?)
    };
    // The mean is what a user has to change if the norm turns out to run along time.
    let own_origin = std::mem::replace(&mut nodes.origin, nodes.origins[mean]);
    let normed = nodes.push(Op::Norm { centered: source.is_some(), epsilon }, &[source.unwrap_or(x)]);
    nodes.origin = own_origin;
    Some(gain.map_or(normed, |gain| nodes.binary(Binary::Mul, normed, gain)))
}

fn root_mean_square(nodes: &GraphBuilder, node: NodeId, root: Unary) -> Option<RootMeanSquare> {
    let node = &nodes.graph.nodes[node];
    let sum = (node.op == Op::Unary { function: root }).then(|| node.inputs[0])?;
    either_way(operands(nodes, sum, Binary::Add)?, |mean, epsilon| {
        let [x, same] = operands(nodes, mean_of(nodes, mean)?, Binary::Mul)?;
        let epsilon = nodes.graph.constant(epsilon).filter(|epsilon| epsilon.shape().is_empty())?.get(0);
        (x == same && epsilon >= 0.0).then_some(RootMeanSquare { x, mean, epsilon })
    })
}

/// `x`, if `node` is `x - mean(x)`. A variance first takes one element from all, which changes nothing.
fn uncentered(nodes: &GraphBuilder, node: NodeId) -> Option<NodeId> {
    let [x, _] = operands(nodes, node, Binary::Sub).filter(|&[x, mean]| mean_of(nodes, mean) == Some(x))?;
    let first_element = Op::Slice { axis: nodes.shapes[x].len() - 1, start: 0, end: 1, step: 1 };
    let unshifted = operands(nodes, x, Binary::Sub).filter(|&[whole, first]| {
        let first = &nodes.graph.nodes[first];
        first.op == first_element && first.inputs == [whole]
    });
    Some(unshifted.map_or(x, |[whole, _]| whole))
}

/// `x`, if `node` is its mean along the last axis.
fn mean_of(nodes: &GraphBuilder, node: NodeId) -> Option<NodeId> {
    let last = nodes.shapes[node].len().checked_sub(1)?;
    let node = &nodes.graph.nodes[node];
    (node.op == Op::Reduce { function: Reduce::Mean, axis: last }).then(|| node.inputs[0])
}

fn operands(nodes: &GraphBuilder, node: NodeId, function: Binary) -> Option<[NodeId; 2]> {
    let node = &nodes.graph.nodes[node];
    (node.op == Op::Binary { function }).then(|| [node.inputs[0], node.inputs[1]])
}

fn either_way<T>([a, b]: [NodeId; 2], matches: impl Fn(NodeId, NodeId) -> Option<T>) -> Option<T> {
    matches(a, b).or_else(|| matches(b, a))
}
