//! The meaning of each operation.

use super::scalar::{self, binary, row_times_matrix, unary};
use super::{convolution, sequence};
use crate::constant::{Constant, Precision};
use crate::graph::{Binary, Op, Unary};
use crate::tensor::Tensor;
use std::borrow::Cow;

/// The result of an operation on constants; `None` for one that has no inputs, and for a state.
///
/// Folding never rounds: numbers that are only moved keep their precision, and arithmetic gives float64.
pub(crate) fn fold(op: &Op, operands: &[&Constant], shape: &[usize]) -> Option<Constant> {
    let first = operands.first()?;
    let precision = match op {
        Op::Reshape { .. } | Op::Permute { .. } | Op::Slice { .. } | Op::Gather { .. } => first.precision(),
        Op::State { .. } => return None,
        _ => Precision::F64,
    };
    let values: Vec<_> = operands.iter().map(|operand| operand.values()).collect();
    let result = apply(op, &values.iter().collect::<Vec<_>>(), shape);
    Some(Constant::new(&Tensor::new(shape, result), precision))
}

/// The elements of one operation's result, whose `shape` is known.
pub(crate) fn apply(op: &Op, inputs: &[&Tensor<f64>], shape: &[usize]) -> Vec<f64> {
    let x = inputs[0];
    let stretched = |input: usize| match inputs[input] {
        x if x.shape == shape => Cow::Borrowed(&x.data),
        x => Cow::Owned(x.broadcast(shape).data),
    };
    match op {
        Op::Input { .. } | Op::Constant { .. } | Op::State { .. } => unreachable!("they are not computed"),
        Op::Reshape { .. } => x.data.clone(),
        Op::Permute { axes } => x.permute(axes).data,
        &Op::Slice { axis, start, end, step } => x.slice(axis, start, end, step).data,
        &Op::Concat { axis } => Tensor::concat(inputs, axis).data,
        &Op::Gather { axis } => gather(x, axis, inputs[1]),
        &Op::Unary { function } => each(function, &x.data),
        &Op::Binary { function } => each_pair(function, &stretched(0), &stretched(1)),
        Op::Where => {
            let [condition, chosen, otherwise] = [0, 1, 2].map(stretched);
            (0..condition.len())
                .map(|at| if condition[at] != 0.0 { chosen[at] } else { otherwise[at] })
                .collect()
        }
        &Op::Reduce { function, axis } => {
            let axis_last: Vec<_> = (0..shape.len()).filter(|&other| other != axis).chain([axis]).collect();
            x.permute(&axis_last).rows().map(|row| scalar::reduce(function, row)).collect()
        }
        Op::Matmul => matmul(x, inputs[1], shape),
        Op::Conv { axes, groups } => convolution::conv(x, inputs[1], axes, *groups, shape),
        Op::Pool { function, kernel, axes } => convolution::pool(x, *function, kernel, axes, shape),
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

/// The commonest functions are named, so that their loops have no choice to make and can use vectors.
fn each_pair(function: Binary, a: &[f64], b: &[f64]) -> Vec<f64> {
    let pairs = a.iter().zip(b);
    match function {
        Binary::Add => pairs.map(|(&a, &b)| binary(Binary::Add, a, b)).collect(),
        Binary::Mul => pairs.map(|(&a, &b)| binary(Binary::Mul, a, b)).collect(),
        _ => pairs.map(|(&a, &b)| binary(function, a, b)).collect(),
    }
}

/// As in [`each_pair`]. In vectors a rectifier has no branch on the sign, which nothing could predict.
fn each(function: Unary, x: &[f64]) -> Vec<f64> {
    match function {
        Unary::Relu => x.iter().map(|&x| unary(Unary::Relu, x)).collect(),
        Unary::LeakyRelu(slope) => x.iter().map(|&x| unary(Unary::LeakyRelu(slope), x)).collect(),
        _ => x.iter().map(|&x| unary(function, x)).collect(),
    }
}

fn gather(table: &Tensor<f64>, axis: usize, indices: &Tensor<f64>) -> Vec<f64> {
    let entries = table.shape[axis];
    let missing = table.slice(axis, 0, 1, 1).map(|_| f64::NAN);
    let indices = indices.map(|&index| if index > -1.0 { (index as usize).min(entries) } else { entries });
    Tensor::concat(&[table, &missing], axis).gather(axis, &indices).data
}

fn matmul(a: &Tensor<f64>, b: &Tensor<f64>, shape: &[usize]) -> Vec<f64> {
    let &[ref batch @ .., rows, columns] = shape else { unreachable!("a product has two axes or more") };
    let inner = a.shape[a.shape.len() - 1];
    // Which matrix of an operand each matrix of the result reads.
    let sources =
        |x: &Tensor<f64>| Tensor::from_fn(&x.shape[..x.shape.len() - 2], |at| at).broadcast(batch).data;
    let mut product = Vec::new();
    for (left, right) in sources(a).into_iter().zip(sources(b)) {
        for row in a.rows().skip(left * rows).take(rows) {
            product.extend(row_times_matrix(row, &b.data[right * inner * columns..][..inner * columns]));
        }
    }
    product
}
