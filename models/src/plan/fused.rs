//! The stage that step cells add: elementwise arithmetic over a grid, with broadcasting, sums and state.

use super::span::Span;
use crate::graph::{Binary, Unary};

/// The points of a [`Fused`] stage, `[groups, terms, lanes]` in row-major order. Sums run over the terms.
///
/// A Mamba layer of 256 channels and 16 states is 1 group of 16 terms of 256 lanes. Linear attention has a
/// group for each head, a term for each column of a key, and a lane for each column of a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grid {
    /// The outermost axis.
    pub groups: usize,
    /// The axis that sums run over.
    pub terms: usize,
    /// The innermost axis, along which numbers are neighbours.
    pub lanes: usize,
}

impl Grid {
    /// The count of all its points.
    pub const fn points(self) -> usize {
        self.groups * self.terms * self.lanes
    }
}

/// The steps between an operand's numbers along the groups, terms and lanes. It repeats where a step is 0,
/// and the step along the lanes is 0 or 1.
pub type Strides = [usize; 3];

/// One number at each point of the grid. Operands are positions in [`Fused::formulas`], and are earlier ones.
#[derive(Clone, Debug)]
pub enum Formula {
    /// Numbers from the tick's scratch.
    Row {
        /// Where they lie.
        span: Span,
        /// Which of them each point reads.
        strides: Strides,
    },
    /// Numbers that are the same at every tick.
    Fixed {
        /// All of them.
        numbers: Vec<f32>,
        /// Which of them each point reads.
        strides: Strides,
    },
    /// That part of the state, as the tick before left it.
    State {
        /// Counted from 0.
        part: usize,
    },
    /// A function of one operand.
    Unary(Unary, usize),
    /// A function of two operands.
    Binary(Binary, [usize; 2]),
    /// The condition, the chosen and the other.
    Where([usize; 3]),
}

/// A formula that goes to the stage's output, densely, from `column` on.
#[derive(Clone, Copy, Debug)]
pub struct FusedOutput {
    /// A position in [`Fused::formulas`].
    pub formula: usize,
    /// Its first column in the stage's output.
    pub column: usize,
    /// `[groups, lanes]` sums over the terms, in place of a number for each point.
    pub is_summed: bool,
}

/// The state that a stage reads, replaces, or both. Its ring has one row, `[parts, groups, terms, lanes]`.
#[derive(Clone, Debug)]
pub struct FusedState {
    /// A position in [`Plan::rings`](super::Plan::rings).
    pub ring: usize,
    /// What the ring counts as holding at position 0.
    pub first: Vec<f32>,
    /// The formula that replaces each part. Empty in a stage that only reads the state.
    pub updates: Vec<usize>,
}

/// Works out every formula at each point, and then writes the point's outputs and state. No point reads
/// another's state, so points may run in any order. Each operation is rounded on its own, as PyTorch's are.
#[derive(Clone, Debug)]
pub struct Fused {
    /// The points.
    pub grid: Grid,
    /// What is worked out at each, in order.
    pub formulas: Vec<Formula>,
    /// The formulas that later stages read.
    pub outputs: Vec<FusedOutput>,
    /// `None` if the stage remembers nothing.
    pub state: Option<FusedState>,
}

impl Formula {
    /// The earlier formulas that it reads.
    pub fn operands(&self) -> &[usize] {
        match self {
            Self::Row { .. } | Self::Fixed { .. } | Self::State { .. } => &[],
            Self::Unary(_, operand) => std::slice::from_ref(operand),
            Self::Binary(_, operands) => operands,
            Self::Where(operands) => operands,
        }
    }
}

impl Fused {
    /// Whether it replaces a state, and so has to run even if nothing reads its output.
    pub fn updates_state(&self) -> bool {
        self.state.as_ref().is_some_and(|state| !state.updates.is_empty())
    }

    /// The spans that it reads, in the order of its formulas.
    pub(super) fn inputs_mut(&mut self) -> impl Iterator<Item = &mut Span> {
        self.formulas.iter_mut().filter_map(|formula| match formula {
            Formula::Row { span, .. } => Some(span),
            _ => None,
        })
    }

    /// The numbers that `output` puts in a row.
    pub(super) const fn len_of(&self, output: &FusedOutput) -> usize {
        if output.is_summed { self.grid.groups * self.grid.lanes } else { self.grid.points() }
    }
}
