//! Random stream graphs.

use super::builder::Builder;
use super::transformer::{Positions, Transformer};
use crate::graph::{Binary, Cell, KernelAxis, NodeId, Op, Reduce, Unary};
use crate::{Constant, Graph, Precision, Tensor};
use rand::Rng;

/// Functions that are smooth and finite everywhere, so that rounding cannot flip a result.
const ACTIVATIONS: [Unary; 13] = [
    Unary::Relu,
    Unary::LeakyRelu(0.1),
    Unary::Elu,
    Unary::Gelu,
    Unary::GeluTanh,
    Unary::Silu,
    Unary::Softplus,
    Unary::Tanh,
    Unary::Sigmoid,
    Unary::Erf,
    Unary::Sin,
    Unary::Cos,
    Unary::Abs,
];

/// A small stream graph of awkward sizes. Over a few dozen seeds every kind of stage appears.
pub fn random_graph(seed: u64) -> Graph {
    let inputs = 2 + (seed % 19) as usize;
    let has_time = seed % 5 == 2;
    let mut b = Builder::new(seed, if has_time { inputs + 3 } else { inputs });
    b.precision =
        b.one_of(&[Precision::F32, Precision::F32, Precision::F32, Precision::F16, Precision::Bf16]);
    let mut x = if has_time { b.columns(0, 0, inputs) } else { 0 };
    if b.random.random_bool(0.25) {
        let table = b.constant(&[7, 5], 0.0, 1.0);
        let category = b.columns(0, 0, 1);
        let looked_up = b.graph.push(Op::Gather { axis: 0 }, &[table, category]);
        let parts = [b.flatten(looked_up), b.columns(0, 1, inputs - 1)];
        x = b.graph.push(Op::Concat { axis: 1 }, &parts);
    }
    for _ in 0..b.random.random_range(1..4) {
        let layers = [transformer, transformer, transformer, conv, rnn, shuffle, arithmetic, groups];
        let layer = b.one_of(&layers);
        x = layer(&mut b, x);
    }
    if has_time {
        x = blocks(&mut b, x, |whole, pairs| vec![Positions::Time(whole), Positions::Time(pairs)]);
    }
    if seed % 4 == 1 {
        x = history(&mut b, x);
    }
    let outputs = b.size(5);
    b.linear(x, outputs);
    b.graph
}

fn transformer(b: &mut Builder, x: NodeId) -> NodeId {
    blocks(b, x, |whole, pairs| {
        vec![Positions::None, Positions::Rope(whole), Positions::Rope(pairs), Positions::Bias]
    })
}

/// `positions` gives the choices, from the pairs in a whole head and in a part of one.
fn blocks(b: &mut Builder, x: NodeId, positions: fn(usize, usize) -> Vec<Positions>) -> NodeId {
    let key_heads = b.size(4);
    let head_width = b.one_of(&[2, 4, 5, 8, 15, 16, 20, 32]);
    let pairs = b.size(head_width / 2);
    let shape = Transformer {
        heads: key_heads * b.one_of(&[1, 1, 2, 3]),
        key_heads,
        head_width,
        positions: b.one_of(&positions(head_width / 2, pairs)),
        pre_norm: b.random.random(),
        activation: b.one_of(&ACTIVATIONS),
        gated: b.random.random(),
        ..Transformer::new(7 + b.size(64), 1, b.size(2), b.size(150), b.one_of(&[1, 2, 7, 8, 16, 17, 33, 50]))
    };
    let embedded = b.linear(x, shape.width);
    shape.blocks(b, embedded)
}

fn conv(b: &mut Builder, x: NodeId) -> NodeId {
    let (groups, reads) = b.one_of(&[(1, 11), (1, 32), (3, 4), (21, 1)]);
    let taps = b.size(4);
    let dilation = b.size(5);
    let writes = b.size(24usize.div_ceil(groups));
    let inputs = [b.linear(x, groups * reads), b.weights(&[taps, reads, groups * writes])];
    let convolved =
        b.graph.push(Op::Conv { axes: vec![KernelAxis::causal(taps, dilation)], groups }, &inputs);
    let shifted = b.with_constant(Binary::Sub, convolved, 0.0, 0.5);
    let scaled = b.with_constant(Binary::Div, shifted, 1.0, 0.3);
    let activation = b.one_of(&ACTIVATIONS);
    b.unary(activation, scaled)
}

fn rnn(b: &mut Builder, x: NodeId) -> NodeId {
    let cell = b.one_of(&[Cell::Lstm, Cell::Gru]);
    let width = b.size(40);
    let gates = cell.gates() * width;
    let inputs = [b.linear(x, gates), b.weights(&[width, gates]), b.constant(&[gates], 0.5, 0.5)];
    b.graph.push(Op::Rnn { cell }, &inputs)
}

/// The last few ticks of `x`, beside rounded and curved forms of an input column, which is exact everywhere.
fn history(b: &mut Builder, x: NodeId) -> NodeId {
    let taps = b.size(6);
    let recent = b.graph.push(Op::History { taps }, &[x]);
    let column = b.columns(0, 1, 1);
    let magnitude = b.unary(Unary::Abs, column);
    let positive = b.with_constant(Binary::Add, magnitude, 1.0, 0.5);
    let mut parts = vec![b.flatten(recent), b.with_constant(Binary::Fmod, column, 0.5, 0.25)];
    parts.extend([Unary::Round, Unary::Atan, Unary::Asinh].map(|function| b.unary(function, column)));
    parts.extend([Unary::Log2, Unary::Log10].map(|function| b.unary(function, positive)));
    b.graph.push(Op::Concat { axis: 1 }, &parts)
}

/// Layout operations, and a product over the last of two axes.
fn shuffle(b: &mut Builder, x: NodeId) -> NodeId {
    let wide = b.linear(x, 24);
    let grid = b.reshape(wide, &[4, 6]);
    let turned = b.graph.push(Op::Permute { axes: vec![0, 2, 1] }, &[grid]);
    let stepped = b.graph.push(Op::Slice { axis: 1, start: 1, end: 6, step: 2 }, &[turned]);
    let indices = Tensor::from_fn([5], |_| b.random.random_range(0..4).into());
    let indices = b.graph.push_constant(Constant::new(&indices, Precision::F32));
    let inputs = [b.graph.push(Op::Gather { axis: 2 }, &[stepped, indices]), b.weights(&[5, 3])];
    let product = b.graph.push(Op::Matmul, &inputs);
    let parts = [b.flatten(product), x];
    b.graph.push(Op::Concat { axis: 1 }, &parts)
}

fn arithmetic(b: &mut Builder, x: NodeId) -> NodeId {
    let width = b.size(40);
    let left = b.linear(x, width);
    let right = b.linear(x, width);
    let gate = b.unary(Unary::Sigmoid, right);
    let positive = b.with_constant(Binary::Add, gate, 1.0, 0.5);
    let curve = b.one_of(&[Unary::Sqrt, Unary::Rsqrt, Unary::Exp, Unary::Log, Unary::Log1p, Unary::Sign]);
    let curved = b.unary(curve, positive);
    let function = b.one_of(&[Binary::Add, Binary::Sub, Binary::Mul, Binary::Min, Binary::Max]);
    let mixed = b.binary(function, left, curved);
    let function = b.one_of(&[Binary::Div, Binary::Pow]);
    let other = b.binary(function, gate, positive);
    // The input is exact on every device, so a test on it always agrees.
    let column = b.columns(0, 1, 1);
    let floored = b.unary(Unary::Floor, column);
    let test = b.one_of(&[Binary::Less, Binary::LessEqual, Binary::Equal]);
    let condition = b.with_constant(test, floored, 0.0, 0.0);
    b.graph.push(Op::Where, &[condition, mixed, other])
}

/// Norms, softmaxes and reductions over parts of a row.
fn groups(b: &mut Builder, x: NodeId) -> NodeId {
    let sizes = [b.size(5), 5 + b.size(20)];
    let wide = b.linear(x, sizes[0] * sizes[1]);
    let grid = b.reshape(wide, &sizes);
    let centered = b.random.random();
    let normed = b.graph.push(Op::Norm { centered, epsilon: 1e-3 }, &[grid]);
    let weights = b.graph.push(Op::Softmax, &[normed]);
    let function = b.one_of(&[Reduce::Sum, Reduce::Mean, Reduce::Max, Reduce::Min]);
    let axis = b.size(2);
    let reduced = b.graph.push(Op::Reduce { function, axis }, &[grid]);
    let weighted = b.binary(Binary::Mul, weights, reduced);
    b.flatten(weighted)
}
