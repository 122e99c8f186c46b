//! Runs a whole graph.

use super::loops::tick_by_tick;
use super::operations::apply;
use crate::error::Error;
use crate::graph::{Graph, Node, NodeId, Op};
use crate::tensor::Tensor;

/// A row for each tick of `input` that has an answer: all but the first [`Graph::unanswered`].
pub fn answers(graph: &Graph, input: &[f32]) -> Result<Vec<f64>, Error> {
    let Some(window) = graph.window() else { return Ok(evaluate(graph, input)?.data) };
    let row_len = graph.inputs();
    let mut answers = Vec::new();
    for end in window..=ticks(graph, input)? {
        answers.extend(evaluate(graph, &input[(end - window) * row_len..end * row_len])?.data);
    }
    Ok(answers)
}

pub(super) fn ticks(graph: &Graph, input: &[f32]) -> Result<usize, Error> {
    let row_len = graph.inputs();
    if row_len == 0 || !input.len().is_multiple_of(row_len) {
        return Err(Error::Model(format!(
            "expected rows of {row_len} numbers, found {} in all",
            input.len()
        )));
    }
    Ok(input.len() / row_len)
}

/// Runs `graph` once on `input`: any number of ticks for a stream, exactly its own for a window.
pub fn evaluate(graph: &Graph, input: &[f32]) -> Result<Tensor<f64>, Error> {
    evaluate_watching(graph, input, |_, _, _| {})
}

/// Shows `watch` the inputs and the result of each operation that is on no loop.
pub(super) fn evaluate_watching(
    graph: &Graph,
    input: &[f32],
    mut watch: impl FnMut(NodeId, &[&Tensor<f64>], &[f64]),
) -> Result<Tensor<f64>, Error> {
    let ticks = ticks(graph, input)?;
    let shapes = graph.shapes(ticks)?;
    let mut readers_left = vec![0; graph.nodes.len()];
    graph.nodes.iter().flat_map(Node::sources).for_each(|source| readers_left[source] += 1);
    let output = graph.nodes.len() - 1;
    let mut values: Vec<_> =
        shapes.iter().map(|shape| Tensor { shape: shape.clone(), data: Vec::new() }).collect();
    for group in graph.groups() {
        let id = group[0];
        let node = &graph.nodes[id];
        match &node.op {
            Op::Input { .. } => values[id].data = input.iter().map(|&x| x.into()).collect(),
            Op::Constant { name } => values[id] = graph.constants[name].values(),
            // The first node of a loop is a state, since no other reads a later one.
            Op::State { .. } => tick_by_tick(graph, &group, ticks, &mut values)?,
            op => {
                let inputs: Vec<_> = node.inputs.iter().map(|&input| &values[input]).collect();
                let result = apply(op, &inputs, &shapes[id]);
                watch(id, &inputs, &result);
                values[id].data = result;
            }
        }
        for source in group.iter().flat_map(|&id| graph.nodes[id].sources()) {
            readers_left[source] -= 1;
            if readers_left[source] == 0 && source != output {
                values[source].data = Vec::new();
            }
        }
    }
    Ok(values.swap_remove(output))
}
