//! The stages of a plan: all that a device has to know how to run.

use super::fused::Fused;
use super::matrix::Matrix;
pub use super::span::Span;
use crate::graph::{Binary, Cell, Reduce, Unary};

/// One item for each worker that runs a stage, or a single item that they share. All are the same size.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Shards<T>(pub Vec<T>);

impl<T> Shards<T> {
    /// One item for all workers.
    pub fn shared(item: T) -> Self {
        Self(vec![item])
    }

    /// Whether all workers have the same item.
    pub fn is_shared(&self) -> bool {
        self.0.len() == 1
    }

    /// That worker's item.
    pub fn of(&self, worker: usize) -> &T {
        &self.0[if self.is_shared() { 0 } else { worker }]
    }

    /// Applies `function` to each item.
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
    /// What it computes.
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
    /// All of it needs the tick.
    Nothing,
    /// The first half of an [`Rnn`] multiplies its last output by its weights and adds its bias. That of an
    /// [`Attention`] finds the cosines and sines of the position. The device keeps those where it likes. The
    /// first half of a [`Conv`] writes every tap but the last.
    Part,
    /// None of it needs the tick.
    Whole,
}

/// What a stage computes.
#[derive(Clone, Debug)]
pub enum Kind {
    /// A product with a fixed matrix.
    Linear(Linear),
    /// LayerNorm or RMSNorm.
    Norm(Norm),
    /// A stream's attention, over its KV cache.
    Attention(Attention),
    /// A window's attention.
    FullAttention(FullAttention),
    /// A step of an LSTM or a GRU.
    Rnn(Rnn),
    /// A stream's convolution along time.
    Conv(Conv),
    /// One function of each number.
    Elementwise(Elementwise),
    /// A step cell's arithmetic and state.
    Fused(Fused),
    /// A copy, a reduction, or a product of two computed values.
    General(General),
    /// A sum over workers.
    Exchange(Exchange),
}

/// `activation(input * weights + bias + residual)`.
#[derive(Clone, Debug)]
pub struct Linear {
    /// A number for each row of the weights.
    pub input: Span,
    /// Each worker's matrix.
    pub weights: Shards<Matrix>,
    /// A number for each output.
    pub bias: Shards<Vec<f32>>,
    /// As long as the output.
    pub residual: Option<Span>,
    /// Applied last.
    pub activation: Option<Unary>,
}

/// Normalises each run of `group` columns, then applies a gain and a shift for each column.
#[derive(Clone, Debug)]
pub struct Norm {
    /// As long as the output.
    pub input: Span,
    /// The columns that are normalised together.
    pub group: usize,
    /// Whether their mean is taken off first.
    pub centered: bool,
    /// Added to their variance.
    pub epsilon: f32,
    /// Multiplies each column.
    pub gain: Vec<f32>,
    /// Added to each column last.
    pub shift: Vec<f32>,
}

/// Turns the query and key, stores the key and value, and attends over the last `band` ticks or all so far.
/// Spans hold this worker's heads one after another; query head `h` reads key head `h / (heads / key_heads)`.
#[derive(Clone, Debug)]
pub struct Attention {
    /// `[heads, head width]`.
    pub query: Span,
    /// `[key_heads, head width]`.
    pub key: Span,
    /// `[key_heads, value width]`.
    pub value: Span,
    /// This worker's heads of queries.
    pub heads: usize,
    /// This worker's heads of keys and values.
    pub key_heads: usize,
    /// The ticks that a query sees, counting its own.
    pub band: usize,
    /// Multiplies each product of a query and a key.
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
    /// As `key_ring`, for the values.
    pub value_ring: usize,
}

impl Attention {
    /// The numbers in one head of a query or a key.
    pub const fn head_width(&self) -> usize {
        self.query.len / self.heads
    }

    /// The numbers in one head of a value.
    pub const fn value_width(&self) -> usize {
        self.value.len / self.key_heads
    }
}

/// Attention inside a window. Each row is a query, and the keys and values are the same for all of them.
/// Heads lie as in [`Attention`].
#[derive(Clone, Debug)]
pub struct FullAttention {
    /// A row for each query.
    pub query: Span,
    /// A row for each key, as in `value`.
    pub key: Span,
    /// A row for each key.
    pub value: Span,
    /// The heads of queries.
    pub heads: usize,
    /// The heads of keys and values.
    pub key_heads: usize,
    /// Multiplies each product of a query and a key.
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
    /// LSTM or GRU.
    pub cell: Cell,
    /// The input's share of each gate, one gate after another.
    pub gates: Span,
    /// Multiplies the last output.
    pub weights: Matrix,
    /// Added to that product.
    pub bias: Vec<f32>,
    /// A position in [`Plan::rings`](super::Plan::rings).
    pub ring: usize,
}

/// Stores the input and reads `taps` rows, `dilation` ticks apart, of which the last is the current one.
/// Rows from before position 0 count as zeros.
#[derive(Clone, Debug)]
pub struct Conv {
    /// The current tick's columns.
    pub input: Span,
    /// The rows that it reads.
    pub taps: usize,
    /// The ticks from one tap to the next.
    pub dilation: usize,
    /// With `[taps, columns]` weights the output is each column's weighted sum. Without, it is the taps
    /// side by side, for a linear stage to mix.
    pub weights: Option<Vec<f32>>,
    /// A position in [`Plan::rings`](super::Plan::rings).
    pub ring: usize,
}

/// A function of each number, with operands as long as the output.
#[derive(Clone, Debug)]
pub enum Elementwise {
    /// `function(input)`.
    Unary {
        /// Which one.
        function: Unary,
        /// Its operand.
        input: Span,
    },
    /// `function(activation(left), right)`.
    Binary {
        /// Which one.
        function: Binary,
        /// Applied to `left` first.
        activation: Option<Unary>,
        /// The first operand.
        left: Operand,
        /// The second operand.
        right: Operand,
    },
    /// Picks each number from one of two operands.
    Where {
        /// True where it is not 0.
        condition: Operand,
        /// Taken where the condition is true.
        chosen: Operand,
        /// Taken where it is false.
        otherwise: Operand,
    },
}

/// What an [`Elementwise`] stage reads.
#[derive(Clone, Debug)]
pub enum Operand {
    /// Numbers from the tick's scratch.
    Row(Span),
    /// Numbers that are the same in every row.
    Fixed(Shards<Vec<f32>>),
}

/// What moves or combines numbers with no weights to multiply.
#[derive(Clone, Debug)]
pub enum General {
    /// Each output column is copied from `(input, column)`.
    Gather {
        /// The spans that it copies from.
        inputs: Vec<Span>,
        /// For each output column, a position in `inputs` and a column there.
        sources: Shards<Vec<(usize, usize)>>,
    },
    /// A row of the table for each index, truncated; NaN for an index outside it.
    Lookup {
        /// A number for each lookup.
        indices: Span,
        /// A row for each entry.
        table: Matrix,
    },
    /// One output for each run of `group` columns.
    Reduce {
        /// How a run is combined.
        function: Reduce,
        /// The runs, one after another.
        input: Span,
        /// The columns in one run.
        group: usize,
    },
    /// A softmax over each run of `group` columns.
    Softmax {
        /// The runs, one after another.
        input: Span,
        /// The columns in one run.
        group: usize,
    },
    /// Combines `count` runs of the input, each as long as the output and `step` after the one before.
    Fold {
        /// How the runs are combined, column by column.
        function: Reduce,
        /// Holds all the runs.
        input: Span,
        /// How many runs there are.
        count: usize,
        /// The columns from one run's start to the next's.
        step: usize,
    },
    /// Row r of `left` times matrix `(skipped + r) / group` of `right`, which holds them one under another.
    Matmul {
        /// A row for each of the stage's.
        left: Span,
        /// Each matrix has a row for each column of `left`.
        right: Span,
        /// The rows of `left` that share a matrix.
        group: usize,
        /// The rows of the first group that are left to other stages.
        skipped: usize,
    },
    /// Moves numbers to a lower offset, to keep them for the next window. Unlike any other output, this one
    /// may overlap the input, and nothing past its end may be written.
    Shift {
        /// Where they lie now.
        input: Span,
    },
}

/// The only stage at which workers meet. Each gets `residual` plus the sum of `input` over workers
/// `0..senders`, added in an order that is the same for all, so that they agree to the bit.
#[derive(Clone, Debug)]
pub struct Exchange {
    /// Each sender's part of the sum.
    pub input: Span,
    /// How many workers have a part.
    pub senders: usize,
    /// Added once to the sum.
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
