//! Builds [`Op::Attention`] from written-out scores, with `-inf` in its bias wherever a place is hidden.
//!
//! A place counts as hidden if its bias is `hiding` or more below the best of its row. Scores that differ by
//! that much would bring it back, so a milder mask keeps its finite numbers.

use super::builder::Builder;
use super::scores::{Change, Scores};
use crate::Tensor;
use crate::graph::{Binary, NodeId, Op, Reduce};

/// Beside a bias of this size, float32 keeps a score to only 1e-3.
const COARSENING: f64 = 1e4;
/// A bias within this cannot bring a hidden place back.
const MODERATE: f64 = 1e3;
/// Float64 keeps a score to 1e-6 beside a bias up to this.
const ABSORBING: f64 = 1e10;

impl Builder {
    /// The value of `scores.last_product`, if one attention computes exactly that.
    pub fn fuse(&mut self, scores: &Scores, trace: &Self, renamed: &[NodeId], hiding: f64) -> Option<NodeId> {
        if !fills_only_hide(scores, trace, hiding) {
            return None;
        }
        let zero = self.number(0.0);
        let one = self.number(1.0);
        // `scored` is 0 where a fill has taken the score's place.
        let mut scale = 1.0;
        let mut bias = zero;
        let mut scored = one;
        for step in &scores.steps {
            let mut operand =
                |node: NodeId| self.by_head(renamed[node], &trace.shapes[step.node], &step.axes);
            match step.change {
                Change::None => {}
                Change::Scale(factor) => {
                    let number = self.number(factor);
                    (scale, bias) = (scale * factor, self.binary(Binary::Mul, bias, number));
                }
                Change::Shift { function, by } => {
                    let by = operand(by);
                    bias = if (bias, function) == (zero, Binary::Add) {
                        by
                    } else {
                        self.binary(function, bias, by)
                    };
                }
                Change::Fill { condition, when, fill } => {
                    let condition = operand(condition);
                    let number = self.number(fill);
                    let order = |filled, kept| {
                        if when { [condition, filled, kept] } else { [condition, kept, filled] }
                    };
                    bias = self.push(Op::Where, &order(number, bias));
                    if fill.is_finite() {
                        scored = self.push(Op::Where, &order(zero, scored));
                    }
                }
            }
        }
        let mut side = |product: NodeId, operand: usize, order: [usize; 3]| {
            let node = renamed[trace.graph.nodes[product].inputs[operand]];
            let shape = &trace.shapes[product];
            let heads = self.by_head(node, shape, &(0..shape.len()).collect::<Vec<_>>());
            let heads = self.repeat(heads, 0, shape[..shape.len() - 2].iter().product());
            self.permute(heads, &order)
        };
        let mut query = side(scores.first_product, 0, [1, 0, 2]);
        let key = side(scores.first_product, 1, [2, 0, 1]);
        let value = side(scores.last_product, 1, [1, 0, 2]);
        if scored != one {
            // A finite fill hides a place only beside a score. In a row of nothing but fills they all count,
            // and the query must not.
            let hidden = self.number(f64::NEG_INFINITY);
            let visible = self.binary(Binary::Less, hidden, bias);
            let counts = self.binary(Binary::Mul, scored, visible);
            let has_score = self.push(Op::Reduce { function: Reduce::Max, axis: 2 }, &[counts]);
            let is_hidden = self.binary(Binary::Less, scored, has_score);
            bias = self.push(Op::Where, &[is_hidden, hidden, bias]);
            if self.uniform(has_score) != Some(1.0) {
                let has_score = self.permute(has_score, &[1, 0, 2]);
                query = self.binary(Binary::Mul, query, has_score);
            }
        }
        let attended = self.attend(scale, &[query, key, value], Some(bias), hiding);
        let attended = self.permute(attended, &[1, 0, 2]);
        Some(self.reshape(attended, &trace.shapes[scores.last_product]))
    }

    /// Attention over `sides`: the query, key and value.
    pub fn attend(&mut self, scale: f64, sides: &[NodeId], bias: Option<NodeId>, hiding: f64) -> NodeId {
        let bias = bias.map(|bias| match self.graph.constant(bias) {
            Some(fixed) => self.floats(&with_hidden_places(fixed.values(), hiding)),
            None => bias,
        });
        let bias = bias.filter(|&bias| self.uniform(bias) != Some(0.0));
        self.push(Op::Attention { scale, band: None }, &[sides, bias.as_slice()].concat())
    }

    /// An operand that broadcasts against `shape`, as three axes, of which the first is 1 or all the heads.
    /// `axes` is the permutation that puts the heads of `shape` first.
    fn by_head(&mut self, node: NodeId, shape: &[usize], axes: &[usize]) -> NodeId {
        let own = [&vec![1; shape.len() - self.shapes[node].len()], &self.shapes[node][..]].concat();
        let node = self.reshape(node, &own);
        let mut node = self.permute(node, axes);
        let (heads, last) = axes.split_at(axes.len() - 2);
        if heads.iter().any(|&axis| own[axis] > 1) {
            node =
                heads.iter().enumerate().fold(node, |node, (at, &axis)| self.repeat(node, at, shape[axis]));
        }
        self.reshape(node, &[self.shapes[node][..heads.len()].iter().product(), own[last[0]], own[last[1]]])
    }

    /// Stretches an axis that has size 1.
    fn repeat(&mut self, node: NodeId, axis: usize, size: usize) -> NodeId {
        if self.shapes[node][axis] == size {
            return node;
        }
        let zeros = self.floats(&Tensor::from_fn([size], |_| 0.0));
        self.push(Op::Gather { axis }, &[node, zeros])
    }
}

/// Whether each finite fill is sure to end far below every score that is not hidden.
fn fills_only_hide(scores: &Scores, trace: &Builder, hiding: f64) -> bool {
    let mut highest_fill = f64::NEG_INFINITY;
    let mut widest_bias = 0.0;
    for step in &scores.steps {
        match step.change {
            Change::None => {}
            Change::Scale(factor) => {
                (highest_fill, widest_bias) = (highest_fill * factor, widest_bias * factor)
            }
            Change::Fill { fill, .. } if fill <= -hiding => highest_fill = highest_fill.max(fill),
            Change::Fill { .. } => return false,
            Change::Shift { by, .. } => {
                let widest = |values: Vec<f64>| {
                    values.into_iter().filter(|x| x.is_finite()).map(f64::abs).fold(0.0, f64::max)
                };
                widest_bias += trace.graph.constant(by).map_or(f64::INFINITY, |by| widest(by.values().data));
            }
        }
    }
    highest_fill == f64::NEG_INFINITY || (highest_fill <= -hiding && widest_bias <= MODERATE)
}

/// The same softmax, from a bias in which hidden places are `-inf`.
fn with_hidden_places(mut bias: Tensor<f64>, hiding: f64) -> Tensor<f64> {
    let keys = bias.shape.last().copied().unwrap_or(1);
    for row in bias.data.chunks_mut(keys) {
        let best = row.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        // A row that is all masked by addition keeps its scores in float64, but would lose them in float32.
        let shift = if (COARSENING..=ABSORBING).contains(&-best) { best } else { 0.0 };
        for place in row {
            *place = if best - *place >= hiding { f64::NEG_INFINITY } else { *place - shift };
        }
    }
    bias
}
