//! Writes graphs by hand.

use crate::graph::{Binary, NodeId, Op, Unary};
use crate::{Constant, Graph, Precision, Tensor};
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;

/// Writes a stream graph layer by layer, with weights far enough from the usual that mistakes show.
pub struct Builder {
    /// The graph so far.
    pub graph: Graph,
    /// The source of its weights.
    pub random: Pcg64Mcg,
    /// How matrices are stored.
    pub precision: Precision,
}

impl Builder {
    /// The input is node 0.
    pub fn new(seed: u64, inputs: usize) -> Self {
        let mut graph = Graph::default();
        graph.push(Op::Input { shape: vec![1, inputs], time_axis: 0 }, &[]);
        Self { graph, random: Pcg64Mcg::seed_from_u64(seed), precision: Precision::F32 }
    }

    pub(super) fn one_of<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.random_range(0..choices.len())]
    }

    pub(super) fn size(&mut self, most: usize) -> usize {
        self.random.random_range(1..=most)
    }

    /// The numbers in one tick of a node.
    pub fn width(&self, x: NodeId) -> usize {
        self.graph.shapes(1).expect("a valid graph")[x].iter().product()
    }

    /// Uniform numbers within `spread` of `centre`.
    pub fn constant(&mut self, shape: &[usize], centre: f64, spread: f64) -> NodeId {
        let values = Tensor::from_fn(shape, |_| centre + spread * self.random.random_range(-1.0..1.0));
        self.graph.push_constant(Constant::new(
            &values,
            if shape.len() > 1 { self.precision } else { Precision::F32 },
        ))
    }

    /// Weights that keep the variance of their input. The last axis is the outputs.
    pub fn weights(&mut self, shape: &[usize]) -> NodeId {
        let inputs: usize = shape[..shape.len() - 1].iter().product();
        self.constant(shape, 0.0, (3.0 / inputs as f64).sqrt())
    }

    /// Applies `function` to each number.
    pub fn unary(&mut self, function: Unary, x: NodeId) -> NodeId {
        self.graph.push(Op::Unary { function }, &[x])
    }

    /// Applies `function` to each pair of numbers, with broadcasting.
    pub fn binary(&mut self, function: Binary, a: NodeId, b: NodeId) -> NodeId {
        self.graph.push(Op::Binary { function }, &[a, b])
    }

    /// Applies `function` with a random constant for each column.
    pub fn with_constant(&mut self, function: Binary, x: NodeId, centre: f64, spread: f64) -> NodeId {
        let constant = self.constant(&[self.width(x)], centre, spread);
        self.binary(function, x, constant)
    }

    /// A product with random weights, and a random bias.
    pub fn linear(&mut self, x: NodeId, outputs: usize) -> NodeId {
        let weights = self.weights(&[self.width(x), outputs]);
        let product = self.graph.push(Op::Matmul, &[x, weights]);
        self.with_constant(Binary::Add, product, 0.0, 0.3)
    }

    /// A LayerNorm if `centered`, or else an RMSNorm, with a random gain and, for the first, a shift.
    pub fn norm(&mut self, x: NodeId, centered: bool) -> NodeId {
        let normed = self.graph.push(Op::Norm { centered, epsilon: 1e-5 }, &[x]);
        let scaled = self.with_constant(Binary::Mul, normed, 1.0, 0.4);
        if centered { self.with_constant(Binary::Add, scaled, 0.0, 0.3) } else { scaled }
    }

    /// To `[T, sizes...]`.
    pub fn reshape(&mut self, x: NodeId, sizes: &[usize]) -> NodeId {
        let shape = [-1].into_iter().chain(sizes.iter().map(|&size| size as i64)).collect();
        self.graph.push(Op::Reshape { shape }, &[x])
    }

    /// Makes each tick one row.
    pub fn flatten(&mut self, x: NodeId) -> NodeId {
        self.reshape(x, &[self.width(x)])
    }

    /// Takes `len` columns from `start` on.
    pub fn columns(&mut self, x: NodeId, start: usize, len: usize) -> NodeId {
        self.graph.push(Op::Slice { axis: 1, start, end: start + len, step: 1 }, &[x])
    }
}
