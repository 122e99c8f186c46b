//! Banded transformers of any shape.

use super::builder::Builder;
use crate::graph::{Binary, NodeId, Op, Unary};
use crate::{Constant, Graph, Precision, Tensor};

/// How attention tells ticks apart.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Positions {
    /// It does not.
    None,
    /// Turns this many pairs of each head.
    Rope(usize),
    /// Turns this many pairs of each head by the time, which is the input's last three columns.
    Time(usize),
    /// A bias by age, which also hides some ages.
    Bias,
}

/// The shape of a banded transformer.
#[derive(Clone, Copy, Debug)]
pub struct Transformer {
    /// The numbers in a tick.
    pub inputs: usize,
    /// The numbers in an answer.
    pub outputs: usize,
    /// The numbers that pass from layer to layer.
    pub width: usize,
    /// The heads of queries.
    pub heads: usize,
    /// The heads of keys and values, which neighbouring queries share.
    pub key_heads: usize,
    /// The numbers in one head.
    pub head_width: usize,
    /// Each is an attention and a feed-forward branch.
    pub layers: usize,
    /// The width inside a feed-forward branch.
    pub hidden: usize,
    /// The ticks that each attention sees, counting the current one.
    pub band: usize,
    /// How attention tells ticks apart.
    pub positions: Positions,
    /// RMSNorm before each branch, in place of LayerNorm after it.
    pub pre_norm: bool,
    /// The feed-forward branch's.
    pub activation: Unary,
    /// Whether a second product multiplies the activation's result, as in SwiGLU.
    pub gated: bool,
}

impl Transformer {
    /// The benchmarks' `small`.
    pub const SMALL: Self = Self::new(32, 4, 2, 64, 64);
    /// The benchmarks' `medium`.
    pub const MEDIUM: Self = Self::new(128, 8, 4, 256, 128);
    /// The benchmarks' `large`.
    pub const LARGE: Self = Self::new(256, 8, 6, 1024, 512);

    /// The form of the benchmark models: 40 inputs, 3 outputs, RoPE, LayerNorm and ReLU.
    pub const fn new(width: usize, heads: usize, layers: usize, hidden: usize, band: usize) -> Self {
        let head_width = width / heads;
        Self {
            inputs: 40,
            outputs: 3,
            width,
            heads,
            key_heads: heads,
            head_width,
            layers,
            hidden,
            band,
            positions: Positions::Rope(head_width / 2),
            pre_norm: false,
            activation: Unary::Relu,
            gated: false,
        }
    }

    /// The stream graph, with the weights that `seed` gives.
    pub fn graph(&self, seed: u64) -> Graph {
        let mut builder = Builder::new(seed, self.inputs);
        let embedded = builder.linear(0, self.width);
        let encoded = self.blocks(&mut builder, embedded);
        builder.linear(encoded, self.outputs);
        builder.graph
    }

    pub(super) fn blocks(&self, builder: &mut Builder, mut x: NodeId) -> NodeId {
        for _ in 0..self.layers {
            for branch in [Self::attention, Self::feed_forward] {
                let input = if self.pre_norm { builder.norm(x, false) } else { x };
                let inner = branch(self, builder, input);
                let change = builder.linear(inner, self.width);
                x = builder.binary(Binary::Add, x, change);
                if !self.pre_norm {
                    x = builder.norm(x, true);
                }
            }
        }
        x
    }

    fn attention(&self, builder: &mut Builder, x: NodeId) -> NodeId {
        let mut inputs = [self.heads, self.key_heads, self.key_heads]
            .map(|heads| {
                let projected = builder.linear(x, heads * self.head_width);
                builder.reshape(projected, &[heads, self.head_width])
            })
            .to_vec();
        match self.positions {
            Positions::None => {}
            Positions::Rope(pairs) => {
                let rates: Vec<_> =
                    (0..pairs).map(|pair| 1e4f64.powf(-(pair as f64) / pairs as f64)).collect();
                for input in &mut inputs[..2] {
                    *input = builder.graph.push(Op::Rope { rates: rates.clone() }, &[*input]);
                }
            }
            Positions::Time(pairs) => {
                // Periods from a microsecond up.
                let steps: Vec<_> = (0..pairs).map(|pair| (u64::MAX / 1000) >> (24 * pair / pairs)).collect();
                let time = builder.columns(0, builder.width(0) - 3, 3);
                for input in &mut inputs[..2] {
                    *input = builder.graph.push(Op::TimeRope { steps: steps.clone() }, &[*input, time]);
                }
            }
            Positions::Bias => {
                let by_age =
                    |at: usize| if at % self.band % 5 == 3 { f64::NEG_INFINITY } else { (at as f64).sin() };
                let bias = Constant::new(&Tensor::from_fn([self.heads, self.band], by_age), Precision::F32);
                inputs.push(builder.graph.push_constant(bias));
            }
        }
        // Twice the usual scale makes attention sharp, so that a wrong cache row shows.
        let scale = 2.0 / (self.head_width as f64).sqrt();
        let attended = builder.graph.push(Op::Attention { scale, band: Some(self.band) }, &inputs);
        builder.flatten(attended)
    }

    fn feed_forward(&self, builder: &mut Builder, x: NodeId) -> NodeId {
        let up = builder.linear(x, self.hidden);
        let hidden = builder.unary(self.activation, up);
        if !self.gated {
            return hidden;
        }
        let gate = builder.linear(x, self.hidden);
        builder.binary(Binary::Mul, gate, hidden)
    }
}
