//! Runs a whole graph.

use super::operations::apply;
use crate::error::Error;
use crate::graph::{Graph, NodeId, Op};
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

/// Shows `watch` each operation's inputs and result.
pub(super) fn evaluate_watching(
    graph: &Graph,
    input: &[f32],
    mut watch: impl FnMut(NodeId, &[&Tensor<f64>], &[f64]),
) -> Result<Tensor<f64>, Error> {
    let shapes = graph.shapes(ticks(graph, input)?)?;
    let mut last_reader = vec![0; graph.nodes.len()];
    for (id, node) in graph.nodes.iter().enumerate() {
        node.inputs.iter().for_each(|&input| last_reader[input] = id);
    }
    let mut values: Vec<Tensor<f64>> = Vec::new();
    for (id, (node, shape)) in graph.nodes.iter().zip(shapes).enumerate() {
        let value = match &node.op {
            Op::Input { .. } => Tensor::from_fn(shape, |at| input[at].into()),
            Op::Constant { name } => graph.constants[name].values(),
            op => {
                let inputs: Vec<_> = node.inputs.iter().map(|&input| &values[input]).collect();
                let result = apply(op, &inputs, &shape);
                watch(id, &inputs, &result);
                Tensor::new(shape, result)
            }
        };
        values.push(value);
        for &input in node.inputs.iter().filter(|&&input| last_reader[input] == id) {
            values[input].data = Vec::new();
        }
    }
    Ok(values.swap_remove(values.len() - 1))
}
