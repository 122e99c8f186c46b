//! Step cells: recurrences of each shape that the planner treats differently.

use super::builder::Builder;
use crate::graph::{Binary, Graph, NodeId, Op, Reduce, Unary};
use rand::Rng;

pub(super) type Layer = fn(&mut Builder, NodeId) -> NodeId;

/// Each takes `[T, columns]` and gives the same rank.
pub(super) const CELLS: [Layer; 11] = [
    moving_mean,
    dense_recurrence,
    joined_recurrence,
    random_mamba,
    rotation,
    linear_attention,
    delta_rule,
    running_maximum,
    kept_ticks,
    exchange_of_parts,
    stacked_layers,
];

/// A small stream graph of one to three cells. The kinds take turns as the first cell.
pub fn random_cells(seed: u64) -> Graph {
    let mut b = Builder::new(seed, 2 + (seed % 7) as usize);
    let mut x = CELLS[seed as usize % CELLS.len()](&mut b, 0);
    for _ in 0..b.random.random_range(0..3) {
        x = CELLS[b.random.random_range(0..CELLS.len())](&mut b, x);
    }
    let outputs = b.size(5);
    b.linear(x, outputs);
    b.graph
}

/// The benchmark's `mamba`: 40 inputs, 4 layers of width 128 and 16 states, and 3 outputs.
pub fn mamba(seed: u64) -> Graph {
    let mut b = Builder::new(seed, 40);
    let mut x = b.linear(0, 128);
    for _ in 0..4 {
        x = mamba_block(&mut b, x, 256, 16);
    }
    let normed = b.norm(x, false);
    b.linear(normed, 3);
    b.graph
}

impl Builder {
    /// A state whose ticks have `shape`, and which does not start from zeros. [`Self::keep`] completes it.
    pub fn state(&mut self, shape: &[usize]) -> NodeId {
        let first = self.constant(shape, 0.0, 0.5);
        self.graph.push(Op::State { next: self.graph.nodes.len() }, &[first])
    }

    /// Makes `next` the value of `state` at the next tick, and returns it.
    pub fn keep(&mut self, state: NodeId, next: NodeId) -> NodeId {
        self.graph.nodes[state].op = Op::State { next };
        next
    }

    fn times(&mut self, a: NodeId, b: NodeId) -> NodeId {
        self.binary(Binary::Mul, a, b)
    }

    /// `a * b + c * d`.
    fn mix(&mut self, [a, b]: [NodeId; 2], [c, d]: [NodeId; 2]) -> NodeId {
        let left = self.times(a, b);
        let right = self.times(c, d);
        self.binary(Binary::Add, left, right)
    }

    /// A function of a linear layer, with each tick in `shape`.
    fn gate(&mut self, function: Unary, x: NodeId, shape: &[usize]) -> NodeId {
        let projected = self.linear(x, shape.iter().product());
        let squashed = self.unary(function, projected);
        self.reshape(squashed, shape)
    }

    fn sum(&mut self, x: NodeId, axis: usize) -> NodeId {
        self.graph.push(Op::Reduce { function: Reduce::Sum, axis }, &[x])
    }

    fn slice(&mut self, x: NodeId, axis: usize, start: usize, end: usize) -> NodeId {
        self.graph.push(Op::Slice { axis, start, end, step: 1 }, &[x])
    }
}

fn moving_mean(b: &mut Builder, x: NodeId) -> NodeId {
    let width = b.width(x);
    let mean = b.state(&[width]);
    let decay = b.constant(&[width], 0.8, 0.15);
    let share = b.constant(&[1], 0.3, 0.1);
    let next = b.mix([decay, mean], [x, share]);
    b.keep(mean, next)
}

/// `h = tanh(x W + h U)`, which is a loop of several stages.
fn dense_recurrence(b: &mut Builder, x: NodeId) -> NodeId {
    let width = b.size(50);
    let hidden = b.state(&[width]);
    let damped = b.with_constant(Binary::Mul, hidden, 0.5, 0.1);
    let own = b.linear(damped, width);
    let given = b.linear(x, width);
    let sum = b.binary(Binary::Add, given, own);
    let next = b.unary(Unary::Tanh, sum);
    b.keep(hidden, next)
}

/// Two layers on the tick and the state side by side, and an answer from the state before.
fn joined_recurrence(b: &mut Builder, x: NodeId) -> NodeId {
    let width = b.size(40);
    let hidden = b.state(&[width]);
    let both = b.graph.push(Op::Concat { axis: 1 }, &[x, hidden]);
    let inner = b.gate(Unary::Sigmoid, both, &[70]);
    let next = b.linear(inner, width);
    b.keep(hidden, next);
    b.binary(Binary::Sub, next, hidden)
}

fn random_mamba(b: &mut Builder, x: NodeId) -> NodeId {
    let channels = b.one_of(&[3, 8, 21, 32, 70]);
    let states = b.one_of(&[1, 4, 5, 16]);
    mamba_block(b, x, channels, states)
}

fn mamba_block(b: &mut Builder, x: NodeId, channels: usize, states: usize) -> NodeId {
    let width = b.width(x);
    let normed = b.norm(x, false);
    let projected = b.linear(normed, 2 * channels);
    let [inner, gate] = [0, channels].map(|start| b.columns(projected, start, channels));
    let convolved = convolution(b, inner, 4);
    let inner = b.unary(Unary::Silu, convolved);
    let rank = width.div_ceil(16);
    let selected = b.linear(inner, rank + 2 * states);
    let low_rank = b.columns(selected, 0, rank);
    let step = b.gate(Unary::Softplus, low_rank, &[channels, 1]);
    let [write, read] = [rank, rank + states].map(|start| {
        let columns = b.columns(selected, start, states);
        b.reshape(columns, &[1, states])
    });
    let hidden = b.state(&[channels, states]);
    let rates = b.constant(&[channels, states], -1.0, 0.9);
    let exponent = b.times(step, rates);
    let decay = b.unary(Unary::Exp, exponent);
    let write = b.times(step, write);
    let column = b.reshape(inner, &[channels, 1]);
    let next = b.mix([hidden, decay], [write, column]);
    b.keep(hidden, next);
    let terms = b.times(next, read);
    let sums = b.sum(terms, 2);
    let sums = b.flatten(sums);
    let skipped = b.with_constant(Binary::Mul, inner, 1.0, 0.2);
    let y = b.binary(Binary::Add, sums, skipped);
    let gate = b.unary(Unary::Silu, gate);
    let gated = b.times(y, gate);
    let out = b.linear(gated, width);
    b.binary(Binary::Add, x, out)
}

/// A convolution of each column over ticks that are kept in a state.
fn convolution(b: &mut Builder, x: NodeId, taps: usize) -> NodeId {
    let width = b.width(x);
    let kept = b.state(&[width, taps - 1]);
    let newest = b.reshape(x, &[width, 1]);
    let window = b.graph.push(Op::Concat { axis: 2 }, &[kept, newest]);
    let next = b.slice(window, 2, 1, taps);
    b.keep(kept, next);
    let weights = b.constant(&[width, taps], 0.0, 0.8);
    let terms = b.times(window, weights);
    let sums = b.sum(terms, 2);
    let sums = b.flatten(sums);
    b.with_constant(Binary::Add, sums, 0.0, 0.3)
}

fn kept_ticks(b: &mut Builder, x: NodeId) -> NodeId {
    let taps = b.one_of(&[2, 3, 5, 20]);
    convolution(b, x, taps)
}

/// A complex state, as pairs.
fn rotation(b: &mut Builder, x: NodeId) -> NodeId {
    let count = b.size(30);
    let pairs = b.state(&[count, 2]);
    let [real, imaginary] = [0, 1].map(|part| b.slice(pairs, 2, part, part + 1));
    let [cos, sin, minus_sin] = [0.6, 0.5, -0.5].map(|centre| b.constant(&[count, 1], centre, 0.05));
    let parts = [b.mix([real, cos], [imaginary, minus_sin]), b.mix([real, sin], [imaginary, cos])];
    let given = b.gate(Unary::Tanh, x, &[count, 1]);
    let parts = [b.binary(Binary::Add, parts[0], given), parts[1]];
    let next = b.graph.push(Op::Concat { axis: 2 }, &parts);
    b.keep(pairs, next);
    b.flatten(next)
}

/// A matrix for each head, which is read either before it is written or after.
fn linear_attention(b: &mut Builder, x: NodeId) -> NodeId {
    let [heads, keys, values] = [3, 9, 20].map(|most| b.size(most));
    let matrix = b.state(&[heads, keys, values]);
    let [query, key] = [(); 2].map(|()| b.gate(Unary::Tanh, x, &[heads, keys, 1]));
    let value = b.gate(Unary::Sin, x, &[heads, 1, values]);
    let forget = b.gate(Unary::Sigmoid, x, &[heads, 1, 1]);
    let next = b.mix([forget, matrix], [key, value]);
    b.keep(matrix, next);
    let read = b.one_of(&[matrix, next]);
    let terms = b.times(query, read);
    let sums = b.sum(terms, 2);
    b.flatten(sums)
}

/// The new matrix depends on a sum over the old one, so it cannot be changed in one pass.
fn delta_rule(b: &mut Builder, x: NodeId) -> NodeId {
    let [keys, values] = [4, 24].map(|most| b.size(most));
    let matrix = b.state(&[keys, values]);
    let key = b.gate(Unary::Tanh, x, &[keys, 1]);
    let value = b.gate(Unary::Tanh, x, &[1, values]);
    let terms = b.times(key, matrix);
    let recalled = b.sum(terms, 1);
    let error = b.binary(Binary::Sub, value, recalled);
    let rate = b.constant(&[1], 0.2, 0.05);
    let step = b.times(key, rate);
    let decay = b.constant(&[keys, 1], 0.9, 0.05);
    let next = b.mix([matrix, decay], [step, error]);
    b.keep(matrix, next);
    let terms = b.times(next, key);
    let sums = b.sum(terms, 1);
    b.flatten(sums)
}

/// A weighted mean that is kept in range by a running maximum, as in RWKV and the xLSTMs. Two states read
/// that maximum both before and after the tick.
fn running_maximum(b: &mut Builder, x: NodeId) -> NodeId {
    let width = b.size(40);
    let [total, peak] = [(); 2].map(|()| b.state(&[width]));
    let [key, value] = [(); 2].map(|()| b.linear(x, width));
    let faded = b.with_constant(Binary::Sub, peak, 0.3, 0.2);
    let new_peak = b.binary(Binary::Max, faded, key);
    b.keep(peak, new_peak);
    let [old_share, new_share] = [faded, key].map(|exponent| {
        let relative = b.binary(Binary::Sub, exponent, new_peak);
        b.unary(Unary::Exp, relative)
    });
    let next = b.mix([old_share, total], [new_share, value]);
    b.keep(total, next);
    // The input is exact on every device, so a test on it always agrees.
    let column = b.columns(0, 1, 1);
    let is_low = b.with_constant(Binary::Less, column, 0.0, 0.5);
    let chosen = b.graph.push(Op::Where, &[is_low, total, next]);
    b.unary(Unary::Tanh, chosen)
}

/// Half of the state moves to the other half's place, in either direction, and comes back changed.
fn exchange_of_parts(b: &mut Builder, x: NodeId) -> NodeId {
    let width = b.size(20);
    let both = b.state(&[2 * width]);
    let halves = [0, width].map(|start| b.columns(both, start, width));
    let moved = b.one_of(&[0, 1]);
    let given = b.gate(Unary::Tanh, x, &[width]);
    let decay = b.constant(&[width], 0.7, 0.2);
    let mut next = [halves[moved]; 2];
    next[moved] = b.mix([halves[1 - moved], decay], [given, given]);
    let next = b.graph.push(Op::Concat { axis: 1 }, &next);
    b.keep(both, next)
}

/// Three layers whose states are rows of one tensor. The second is a loop.
fn stacked_layers(b: &mut Builder, mut x: NodeId) -> NodeId {
    let width = b.size(20);
    let all = b.state(&[3 * width]);
    let mut layers = Vec::new();
    for layer in 0..3 {
        let own = b.columns(all, layer * width, width);
        let given = b.gate(Unary::Tanh, x, &[width]);
        let decay = b.gate(Unary::Sigmoid, if layer == 1 { own } else { x }, &[width]);
        let share = b.constant(&[1], 0.4, 0.1);
        x = b.mix([decay, own], [given, share]);
        layers.push(x);
    }
    let next = b.graph.push(Op::Concat { axis: 1 }, &layers);
    b.keep(all, next);
    x
}
