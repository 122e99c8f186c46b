//! The stages of a plan: all that a device has to know how to run.

use super::Matrix;
use crate::graph::{Binary, Cell, Reduce, Unary};

/// Neighbouring columns of the scratch row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub offset: usize,
    pub len: usize,
}

impl Span {
    pub const fn part(self, start: usize, len: usize) -> Self {
        Self { offset: self.offset + start, len }
    }

    pub const fn range(self) -> std::ops::Range<usize> {
        self.offset..self.offset + self.len
    }
}

/// One item for each worker that runs a stage, or a single item that they share. All are the same size.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Shards<T>(pub Vec<T>);

impl<T> Shards<T> {
    pub fn shared(item: T) -> Self {
        Self(vec![item])
    }

    pub fn is_shared(&self) -> bool {
        self.0.len() == 1
    }

    pub fn of(&self, worker: usize) -> &T {
        &self.0[if self.is_shared() { 0 } else { worker }]
    }

    pub fn map<U>(&self, function: impl FnMut(&T) -> U) -> Shards<U> {
        Shards(self.0.iter().map(function).collect())
    }
}

/// One pass over a range of rows, oldest first. Each worker has scratch rows of its own.
#[derive(Clone, Debug)]
pub struct Stage {
    /// Workers `0..workers` run it and the rest skip it.
    pub workers: usize,
    /// Starts at a multiple of [`ALIGN`](super::ALIGN), and overlaps nothing that is still to be read, so a
    /// device may write anything up to the next multiple.
    pub output: Span,
    pub kind: Kind,
}

#[derive(Clone, Debug)]
pub enum Kind {
    Linear(Linear),
    Norm(Norm),
    Attention(Attention),
    Rnn(Rnn),
    Conv(Conv),
    Elementwise(Elementwise),
    General(General),
    Exchange(Exchange),
}

/// `activation(input * weights + bias + residual)`.
#[derive(Clone, Debug)]
pub struct Linear {
    pub input: Span,
    pub weights: Shards<Matrix>,
    pub bias: Shards<Vec<f32>>,
    pub residual: Option<Span>,
    pub activation: Option<Unary>,
}

/// Normalises each run of `group` columns, then applies a gain and a shift for each column.
#[derive(Clone, Debug)]
pub struct Norm {
    pub input: Span,
    pub group: usize,
    pub centered: bool,
    pub epsilon: f32,
    pub gain: Vec<f32>,
    pub shift: Vec<f32>,
}

/// Turns the query and key, stores the key and value, and attends over the last `band` ticks or all so far.
/// Spans hold this worker's heads one after another; query head `h` reads key head `h / (heads / key_heads)`.
#[derive(Clone, Debug)]
pub struct Attention {
    pub query: Span,
    pub key: Span,
    pub value: Span,
    pub heads: usize,
    pub key_heads: usize,
    pub band: usize,
    pub scale: f32,
    /// Pair `i` of each head, its columns `2i` and `2i + 1`, turns by `position.wrapping_mul(rope[i])` units
    /// of 2^-64 of a circle. Whole numbers keep the phase exact at any position.
    pub rope: Vec<u64>,
    /// `[heads, band]` by age, added after scaling. It may hold `-inf`, but not at age 0.
    pub bias: Option<Shards<Vec<f32>>>,
    /// Positions in [`Plan::rings`](super::Plan::rings). Keys are stored turned and unscaled.
    pub key_ring: usize,
    pub value_ring: usize,
}

impl Attention {
    pub const fn head_width(&self) -> usize {
        self.query.len / self.heads
    }

    pub const fn value_width(&self) -> usize {
        self.value.len / self.key_heads
    }
}

/// One step of [`Op::Rnn`](crate::graph::Op::Rnn). The ring's one row is the last output and then, for an
/// LSTM, the cell's memory. At position 0 it counts as zeros.
#[derive(Clone, Debug)]
pub struct Rnn {
    pub cell: Cell,
    pub gates: Span,
    pub weights: Matrix,
    pub bias: Vec<f32>,
    pub ring: usize,
}

/// Stores the input and reads `taps` rows, `dilation` ticks apart, of which the last is the current one.
/// Rows from before position 0 count as zeros.
#[derive(Clone, Debug)]
pub struct Conv {
    pub input: Span,
    pub taps: usize,
    pub dilation: usize,
    /// With `[taps, columns]` weights the output is each column's weighted sum. Without, it is the taps
    /// side by side, for a linear stage to mix.
    pub weights: Option<Vec<f32>>,
    pub ring: usize,
}

#[derive(Clone, Debug)]
pub enum Elementwise {
    Unary {
        function: Unary,
        input: Span,
    },
    /// `function(activation(left), right)`.
    Binary {
        function: Binary,
        activation: Option<Unary>,
        left: Operand,
        right: Operand,
    },
    Where {
        condition: Operand,
        chosen: Operand,
        otherwise: Operand,
    },
}

#[derive(Clone, Debug)]
pub enum Operand {
    Row(Span),
    Fixed(Shards<Vec<f32>>),
}

/// What is too rare to deserve a tuned kernel.
#[derive(Clone, Debug)]
pub enum General {
    /// Each output column is copied from `(input, column)`.
    Gather {
        inputs: Vec<Span>,
        sources: Shards<Vec<(usize, usize)>>,
    },
    /// A row of the table for each index, truncated; NaN for an index outside it.
    Lookup {
        indices: Span,
        table: Matrix,
    },
    /// One output for each run of `group` columns.
    Reduce {
        function: Reduce,
        input: Span,
        group: usize,
    },
    Softmax {
        input: Span,
        group: usize,
    },
}

/// The only stage at which workers meet. Each gets `residual` plus the sum of `input` over workers
/// `0..senders`, added in an order that is the same for all, so that they agree to the bit.
#[derive(Clone, Debug)]
pub struct Exchange {
    pub input: Span,
    pub senders: usize,
    pub residual: Option<Span>,
}

impl Kind {
    /// Every span that the stage reads.
    pub fn inputs(&self) -> Vec<Span> {
        self.clone().inputs_mut().into_iter().map(|span| *span).collect()
    }

    pub(super) fn inputs_mut(&mut self) -> Vec<&mut Span> {
        fn rows<const N: usize>(operands: [&mut Operand; N]) -> Vec<&mut Span> {
            operands
                .into_iter()
                .filter_map(|operand| if let Operand::Row(span) = operand { Some(span) } else { None })
                .collect()
        }
        match self {
            Self::Linear(Linear { input, residual, .. })
            | Self::Exchange(Exchange { input, residual, .. }) => {
                [input].into_iter().chain(residual).collect()
            }
            Self::Attention(Attention { query, key, value, .. }) => vec![query, key, value],
            Self::Elementwise(Elementwise::Binary { left, right, .. }) => rows([left, right]),
            Self::Elementwise(Elementwise::Where { condition, chosen, otherwise }) => {
                rows([condition, chosen, otherwise])
            }
            Self::General(General::Gather { inputs, .. }) => inputs.iter_mut().collect(),
            Self::Norm(Norm { input, .. })
            | Self::Rnn(Rnn { gates: input, .. })
            | Self::Conv(Conv { input, .. })
            | Self::Elementwise(Elementwise::Unary { input, .. })
            | Self::General(
                General::Lookup { indices: input, .. }
                | General::Reduce { input, .. }
                | General::Softmax { input, .. },
            ) => vec![input],
        }
    }

    /// The matrices that the stage reads.
    pub fn matrices(&self) -> &[Matrix] {
        match self {
            Self::Linear(linear) => &linear.weights.0,
            Self::Rnn(rnn) => std::slice::from_ref(&rnn.weights),
            _ => &[],
        }
    }
}
