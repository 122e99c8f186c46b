//! The stages of a plan: all that a device has to know how to run.

use super::fused::Fused;
use super::matrix::Matrix;
pub use super::span::Span;
use crate::graph::{Binary, Cell, Reduce, Unary};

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
    /// The rows of one tick: 1 in a stream plan.
    pub rows: usize,
    /// Each row starts at a multiple of [`ALIGN`](super::ALIGN), and overlaps nothing that is still to be
    /// read, so a device may write anything up to the next multiple.
    pub output: Span,
    pub kind: Kind,
    /// Whether later ticks need its work, so that it has to run even for a tick that gets no answer.
    pub feeds_later: bool,
    /// In a stream plan, how much of it can run before the tick comes.
    pub ahead: Ahead,
}

/// How much of a stage depends only on the stream's state and position.
///
/// Running all of every stage in order is always right. A device with time to spare may instead run the
/// `Whole` stages and the first halves, in order, and leave the rest until the tick comes. It then has to
/// keep [`Plan::kept`](super::Plan::kept) in between.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ahead {
    Nothing,
    /// The first half of an [`Rnn`] multiplies its last output by its weights and adds its bias. That of an
    /// [`Attention`] finds the cosines and sines of the position. The device keeps those where it likes. The
    /// first half of a [`Conv`] writes every tap but the last.
    Part,
    Whole,
}

#[derive(Clone, Debug)]
pub enum Kind {
    Linear(Linear),
    Norm(Norm),
    Attention(Attention),
    FullAttention(FullAttention),
    Rnn(Rnn),
    Conv(Conv),
    Elementwise(Elementwise),
    Fused(Fused),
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
    /// The part of the input whose [`time`](crate::time) takes the place of the position in `rope`.
    pub time: Option<Span>,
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

/// Attention inside a window. Each row is a query, and the keys and values are the same for all of them.
/// Heads lie as in [`Attention`].
#[derive(Clone, Debug)]
pub struct FullAttention {
    pub query: Span,
    /// A row for each key, as in `value`.
    pub key: Span,
    pub value: Span,
    pub heads: usize,
    pub key_heads: usize,
    pub scale: f32,
    /// How many keys each row sees, from the first on. The bias of the rest is `-inf`, and they may hold
    /// anything past the largest of these counts.
    pub seen: Vec<usize>,
    /// Added after scaling, and transposed: row `head * bias_head_rows + key` has a column for each query.
    pub bias: Option<Span>,
    /// 0 if all heads have the same bias.
    pub bias_head_rows: usize,
    /// Whether the bias is 0 for every key that a row sees, so that `seen` can stand in for it.
    pub is_only_masked: bool,
}

/// A step of [`Op::Rnn`](crate::graph::Op::Rnn) for each row. The ring's one row is the last output and then,
/// for an LSTM, the cell's memory. At position 0 it counts as zeros.
#[derive(Clone, Debug)]
pub struct Rnn {
    /// Whether the first row starts from zeros at any position, as a window's does.
    pub restarts: bool,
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

/// What moves or combines numbers with no weights to multiply.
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
    /// Combines `count` runs of the input, each as long as the output and `step` after the one before.
    Fold {
        function: Reduce,
        input: Span,
        count: usize,
        step: usize,
    },
    /// Row r of `left` times matrix `(skipped + r) / group` of `right`, which holds them one under another.
    Matmul {
        left: Span,
        right: Span,
        group: usize,
        skipped: usize,
    },
    /// Moves numbers to a lower offset, to keep them for the next window. Unlike any other output, this one
    /// may overlap the input, and nothing past its end may be written.
    Shift {
        input: Span,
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

impl Stage {
    /// Its inputs and its output.
    pub fn spans_mut(&mut self) -> impl Iterator<Item = &mut Span> {
        self.kind.inputs_mut().into_iter().chain([&mut self.output])
    }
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
            Self::Attention(Attention { query, key, value, time, .. }) => {
                [query, key, value].into_iter().chain(time).collect()
            }
            Self::FullAttention(FullAttention { query, key, value, bias, .. }) => {
                [query, key, value].into_iter().chain(bias).collect()
            }
            Self::General(General::Matmul { left, right, .. }) => vec![left, right],
            Self::Elementwise(Elementwise::Binary { left, right, .. }) => rows([left, right]),
            Self::Elementwise(Elementwise::Where { condition, chosen, otherwise }) => {
                rows([condition, chosen, otherwise])
            }
            Self::Fused(fused) => fused.inputs_mut().collect(),
            Self::General(General::Gather { inputs, .. }) => inputs.iter_mut().collect(),
            Self::Norm(Norm { input, .. })
            | Self::Rnn(Rnn { gates: input, .. })
            | Self::Conv(Conv { input, .. })
            | Self::Elementwise(Elementwise::Unary { input, .. })
            | Self::General(
                General::Lookup { indices: input, .. }
                | General::Reduce { input, .. }
                | General::Softmax { input, .. }
                | General::Fold { input, .. }
                | General::Shift { input },
            ) => vec![input],
        }
    }

    /// The stretches of scratch that hold all that these rows read.
    pub fn reads(&self, rows: std::ops::Range<usize>) -> Vec<std::ops::Range<usize>> {
        let own = |span: Span| span.after(rows.start).reach(rows.len());
        match self {
            Self::FullAttention(attention) => {
                let seen = attention.seen[rows.clone()].iter().copied().max().unwrap_or(1);
                let last_head = (attention.heads - 1) * attention.bias_head_rows;
                let bias =
                    attention.bias.map(|bias| bias.part(rows.start, rows.len()).reach(last_head + seen));
                let always = [own(attention.query), attention.key.reach(seen), attention.value.reach(seen)];
                always.into_iter().chain(bias).collect()
            }
            &Self::General(General::Matmul { left, right, group, skipped }) => {
                let [first, last] = [rows.start, rows.end - 1].map(|row| (skipped + row) / group);
                vec![own(left), right.after(first * left.len).reach((last + 1 - first) * left.len)]
            }
            _ => self.inputs().into_iter().map(own).collect(),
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

    pub(super) fn matrices_mut(&mut self) -> &mut [Matrix] {
        match self {
            Self::Linear(linear) => &mut linear.weights.0,
            Self::Rnn(rnn) => std::slice::from_mut(&mut rnn.weights),
            _ => &mut [],
        }
    }
}
