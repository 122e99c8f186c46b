//! What a graph means: its value over a whole sequence in float64, in the plainest code possible.
//!
//! Nothing here is cached between ticks or shared with a device's kernels.

mod convolution;
mod scalar;
mod sequence;
mod weights;

pub use scalar::{binary, unary};
pub use weights::{AttentionWeights, attention, attention_layers, entropy};

use crate::graph::{NodeId, Op};
use crate::{Error, Graph, Tensor};

type Values = Tensor<f64>;

/// A row for each tick of `input` that has an answer: all but the first [`Graph::unanswered`].
pub fn answers(graph: &Graph, input: &[f32]) -> Result<Vec<f64>, Error> {
    let Some(window) = graph.window() else { return Ok(evaluate(graph, input)?.data) };
    let (row_len, mut answers) = (graph.inputs(), Vec::new());
    for end in window..=ticks(graph, input)? {
        answers.extend(evaluate(graph, &input[(end - window) * row_len..end * row_len])?.data);
    }
    Ok(answers)
}

fn ticks(graph: &Graph, input: &[f32]) -> Result<usize, Error> {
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
pub fn evaluate(graph: &Graph, input: &[f32]) -> Result<Values, Error> {
    evaluate_watching(graph, input, |_, _, _| {})
}

/// Shows `watch` each operation's inputs and result.
fn evaluate_watching(
    graph: &Graph,
    input: &[f32],
    mut watch: impl FnMut(NodeId, &[&Values], &[f64]),
) -> Result<Values, Error> {
    let shapes = graph.shapes(ticks(graph, input)?)?;
    let mut last_reader = vec![0; graph.nodes.len()];
    for (id, node) in graph.nodes.iter().enumerate() {
        node.inputs.iter().for_each(|&input| last_reader[input] = id);
    }
    let mut values: Vec<Values> = Vec::new();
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

/// The elements of one operation's result, whose `shape` is known.
pub(crate) fn apply(op: &Op, inputs: &[&Values], shape: &[usize]) -> Vec<f64> {
    let x = inputs[0];
    let stretched = |input: usize| inputs[input].broadcast(shape).data.into_iter();
    match op {
        Op::Input { .. } | Op::Constant { .. } => unreachable!("they have no inputs"),
        Op::Reshape { .. } => x.data.clone(),
        Op::Permute { axes } => x.permute(axes).data,
        &Op::Slice { axis, start, end, step } => x.slice(axis, start, end, step).data,
        &Op::Concat { axis } => Tensor::concat(inputs, axis).data,
        &Op::Gather { axis } => gather(x, axis, inputs[1]),
        &Op::Unary { function } => x.data.iter().map(|&x| unary(function, x)).collect(),
        &Op::Binary { function } => {
            stretched(0).zip(stretched(1)).map(|(a, b)| binary(function, a, b)).collect()
        }
        Op::Where => {
            let choices = stretched(1).zip(stretched(2));
            stretched(0)
                .zip(choices)
                .map(|(condition, (a, b))| if condition != 0.0 { a } else { b })
                .collect()
        }
        &Op::Reduce { function, axis } => {
            let axis_last: Vec<_> = (0..shape.len()).filter(|&other| other != axis).chain([axis]).collect();
            x.permute(&axis_last).rows().map(|row| scalar::reduce(function, row)).collect()
        }
        Op::Matmul => matmul(x, inputs[1], shape),
        Op::Conv { sweeps, groups } => convolution::conv(x, inputs[1], sweeps, *groups, shape),
        Op::Pool { function, kernel, sweeps } => convolution::pool(x, *function, kernel, sweeps, shape),
        &Op::History { taps } => sequence::history(x, taps),
        Op::Softmax => x.rows().flat_map(scalar::softmax).collect(),
        &Op::Norm { centered, epsilon } => {
            x.rows().flat_map(|row| scalar::norm(row, centered, epsilon)).collect()
        }
        &Op::Attention { scale, band } => sequence::attention(inputs, scale, band),
        &Op::Rnn { cell } => sequence::rnn(cell, x, inputs[1], inputs[2]),
        Op::Rope { rates } => sequence::rope(x, rates),
        Op::TimeRope { steps } => sequence::time_rope(x, inputs[1], steps),
    }
}

fn gather(table: &Values, axis: usize, indices: &Values) -> Vec<f64> {
    let entries = table.shape[axis];
    let missing = table.slice(axis, 0, 1, 1).map(|_| f64::NAN);
    let indices = indices.map(|&index| if index > -1.0 { (index as usize).min(entries) } else { entries });
    Tensor::concat(&[table, &missing], axis).gather(axis, &indices).data
}

fn matmul(a: &Values, b: &Values, shape: &[usize]) -> Vec<f64> {
    let &[ref batch @ .., rows, columns] = shape else { unreachable!("a product has two axes or more") };
    let inner = a.shape[a.shape.len() - 1];
    // Which matrix of an operand each matrix of the result reads.
    let sources = |x: &Values| Tensor::from_fn(&x.shape[..x.shape.len() - 2], |at| at).broadcast(batch).data;
    let mut product = Vec::new();
    for (left, right) in sources(a).into_iter().zip(sources(b)) {
        for row in a.rows().skip(left * rows).take(rows) {
            product.extend(row_times_matrix(row, &b.data[right * inner * columns..][..inner * columns]));
        }
    }
    product
}

pub(crate) fn row_times_matrix(row: &[f64], matrix: &[f64]) -> Vec<f64> {
    let mut sums = vec![0.0; matrix.len() / row.len()];
    for (x, weights) in row.iter().zip(matrix.chunks(sums.len())) {
        sums.iter_mut().zip(weights).for_each(|(sum, weight)| *sum += x * weight);
    }
    sums
}
