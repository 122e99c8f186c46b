//! Attention scores as a stream sees them: which vectors meet in each head, and what has been done since.

use super::elements::{Element, Fixed};
use crate::graph::Unary;
use crate::tensor::Tensor;
use std::rc::Rc;

/// A tensor with two time axes: the scores, or after the softmax the weights, of some heads.
#[derive(Clone)]
pub(super) struct Scores {
    /// Has the traced shape, but size 1 on the time axes.
    pub heads: Tensor<Head>,
    /// The time axis of each of a head's vectors.
    pub axes: [usize; 2],
}

#[derive(Clone)]
pub(super) struct Head {
    /// The two sides of the dot product. The softmax shows which is the query, and puts it first.
    pub vectors: [Rc<[Element]>; 2],
    pub scale: f64,
    pub adjustments: Vec<Adjustment>,
    /// The bias by age, up to the oldest tick seen. Known while the last step is a softmax of plain scores.
    pub band: Option<Rc<[f64]>>,
}

impl Head {
    pub const fn new(vectors: [Rc<[Element]>; 2], scale: f64) -> Self {
        Self { vectors, scale, adjustments: Vec::new(), band: None }
    }
}

impl Scores {
    /// Whether a softmax has shown which side is the query.
    pub fn knows_its_query(&self) -> bool {
        let head = &self.heads.data[0];
        head.band.is_some() || head.adjustments.contains(&Adjustment::Softmax)
    }

    /// Takes the other side of each dot product as the query.
    pub fn swap_sides(&mut self) {
        self.axes.reverse();
        for head in &mut self.heads.data {
            head.vectors.reverse();
            head.adjustments.iter_mut().for_each(Adjustment::transpose);
        }
    }

    /// Gives each head its own matrix out of `fixed`, which broadcasts to `shape`.
    pub fn adjust(&mut self, fixed: &Fixed, shape: &[usize], kind: impl Fn(PairTable) -> Adjustment) {
        let (starts, strides) = fixed.positions(shape, self.axes);
        for (head, start) in self.heads.data.iter_mut().zip(starts.data) {
            head.adjustments.push(kind(PairTable { table: fixed.values.clone(), start, strides }));
        }
    }
}

/// One head's `[T, T]` part of a fixed tensor.
#[derive(Clone)]
pub(super) struct PairTable {
    pub table: Rc<Tensor<f64>>,
    pub start: usize,
    pub strides: [usize; 2],
}

impl PairTable {
    pub fn at(&self, now: usize, then: usize) -> f64 {
        self.table.data[self.start + now * self.strides[0] + then * self.strides[1]]
    }
}

impl PartialEq for PairTable {
    fn eq(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.table, &other.table) && (self.start, self.strides) == (other.start, other.strides)
    }
}

/// A step that one head's scores have gone through.
#[derive(Clone, PartialEq)]
pub(super) enum Adjustment {
    Scale(f64),
    Add {
        bias: PairTable,
        sign: f64,
    },
    /// Replaces the score by `value` where the mask's truth is `when`.
    Fill {
        mask: PairTable,
        when: bool,
        value: f64,
    },
    /// Multiplies the score by a table, as a decay does.
    Weigh(PairTable),
    /// A function of the score, such as the tanh of a soft cap.
    Apply(Unary),
    /// Recorded only where the graph's attention does not do it, or more follows.
    Softmax,
}

impl Adjustment {
    pub const fn add(bias: PairTable) -> Self {
        Self::Add { bias, sign: 1.0 }
    }

    /// Whether the graph's attention can do it before its softmax.
    pub const fn is_plain(&self) -> bool {
        matches!(self, Self::Scale(_) | Self::Add { .. } | Self::Fill { .. })
    }

    pub fn transpose(&mut self) {
        if let Self::Add { bias: table, .. } | Self::Fill { mask: table, .. } | Self::Weigh(table) = self {
            table.strides.reverse();
        }
    }
}
