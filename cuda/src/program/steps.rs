//! Steps: a plan's stages in the pieces that the kernels have.
//!
//! Until `scratch` gives them places, each result has a buffer of its own, whose number is the upper half of
//! a span's offset. A window keeps the plan's scratch, which is all of buffer 0.

use attick_models::graph::{Cell, Unary};
use attick_models::plan::{Kind, Span};

use super::matrix::Weights;

const BUFFER_SHIFT: u32 = 32;
pub(super) const INPUT_BUFFER: usize = 0;

/// The buffer that an offset lies in, and how far into it.
pub(super) const fn locate(offset: usize) -> (usize, usize) {
    (offset >> BUFFER_SHIFT, offset % (1 << BUFFER_SHIFT))
}

pub(super) const fn buffer_of(span: Span) -> usize {
    locate(span.offset).0
}

pub(super) struct Steps {
    pub list: Vec<Step>,
    pub answer: Span,
    pub buffers: usize,
    /// The blocks of the team.
    pub workers: usize,
}

impl Steps {
    pub const fn new_buffer(&mut self, len: usize) -> Span {
        self.buffers += 1;
        Span { offset: (self.buffers - 1) << BUFFER_SHIFT, len, stride: 0 }
    }

    /// For each buffer, how many steps read it. The answer counts as one.
    pub fn readers(&self) -> Vec<usize> {
        let mut readers = vec![0; self.buffers];
        readers[buffer_of(self.answer)] += 1;
        for step in &self.list {
            let mut buffers: Vec<_> = step.op.inputs().into_iter().map(buffer_of).collect();
            buffers.sort_unstable();
            buffers.dedup();
            buffers.into_iter().for_each(|buffer| readers[buffer] += 1);
        }
        readers
    }
}

pub(super) struct Step {
    pub op: Op,
    pub output: Span,
    /// Workers `0..workers` run it.
    pub workers: usize,
    /// The plan's stage that it comes from.
    pub stage: usize,
    /// Whether it runs before its tick comes.
    pub is_ahead: bool,
    /// Neighbouring steps with the same number have to finish one row of a stream before they start the next.
    pub recurrence: Option<usize>,
}

pub(super) enum Op {
    /// A stage that is a single step, and has no matrix to fetch.
    Plain(Kind),
    Product(Product),
    Exchange(Exchange),
    Copy(Span),
    /// The cosines and sines of the position, or of the time, times each worker's rates.
    Rotations {
        rates: Vec<Vec<u64>>,
        time: Option<Span>,
    },
    /// The three steps of attention.cuh.
    Store(Store),
    Attend(Attend),
    Merge {
        softmaxes: Span,
        heads: Heads,
    },
    /// Makes the input a convolution's current row.
    Remember {
        input: Span,
        ring: usize,
    },
    OlderTaps(Taps),
    Depthwise {
        input: Span,
        taps: Taps,
        weights: Vec<f32>,
    },
    /// Copies a recurrent layer's state out of its ring.
    Recall {
        ring: usize,
    },
    Gates(Gates),
}

/// `activation(input * weights + bias + residual)`.
pub(super) struct Product {
    pub input: Span,
    /// One for each worker, or one that all share. So too the bias.
    pub weights: Vec<Weights>,
    pub bias: Vec<Vec<f32>>,
    pub residual: Option<Span>,
    pub activation: Option<Unary>,
}

/// `activation(combined inputs + residual)`.
pub(super) struct Exchange {
    pub input: Span,
    pub combine: Combine,
    pub senders: usize,
    pub residual: Option<Span>,
    pub activation: Option<Unary>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Combine {
    Sum,
    /// All workers' inputs, which are whole quads, cut to the length of the output.
    SideBySide,
}

/// One worker's heads.
#[derive(Clone, Copy)]
pub(super) struct Heads {
    pub count: usize,
    pub key_width: usize,
    pub value_width: usize,
    pub band: usize,
    /// The warps that share a head's band in a tick.
    pub parts: usize,
    /// The workers that share a head's columns. The widths are one worker's.
    pub sharers: usize,
    pub key_ring: usize,
    pub value_ring: usize,
}

impl Heads {
    /// The lanes that take one past tick. As in `Softmaxes::weigh`.
    pub fn lanes(&self) -> usize {
        self.key_width.max(self.value_width).div_ceil(4).next_power_of_two().min(32)
    }

    /// How many past ticks each crew of lanes takes.
    pub fn passes(&self) -> usize {
        self.band.div_ceil(self.parts * 32 / self.lanes())
    }

    pub const fn queries_len(&self) -> usize {
        self.count * self.key_width.next_multiple_of(4)
    }

    /// As `Softmaxes::STRIDE`, for all heads.
    pub const fn softmaxes_len(&self) -> usize {
        self.count * (2 * self.parts.next_multiple_of(4) + self.parts * self.value_width.next_multiple_of(4))
    }
}

pub(super) struct Store {
    pub query: Span,
    pub key: Span,
    pub value: Span,
    pub rotations: Option<Span>,
    pub heads: Heads,
}

pub(super) struct Attend {
    pub query: Span,
    pub heads: Heads,
    pub scale: f32,
    /// For each worker, or one that all share.
    pub bias: Option<Vec<Vec<f32>>>,
}

#[derive(Clone, Copy)]
pub(super) struct Taps {
    pub count: usize,
    pub dilation: usize,
    pub ring: usize,
}

/// The rest of a recurrent layer, once both of its products are there.
pub(super) struct Gates {
    pub cell: Cell,
    pub from_input: Span,
    pub from_state: Span,
    pub state: Span,
    pub ring: usize,
}

impl Op {
    pub fn inputs(&self) -> Vec<Span> {
        match self {
            Self::Plain(kind) => kind.inputs(),
            Self::Product(Product { input, residual, .. })
            | Self::Exchange(Exchange { input, residual, .. }) => {
                [*input].into_iter().chain(*residual).collect()
            }
            Self::Rotations { time, .. } => time.iter().copied().collect(),
            Self::Store(store) => {
                [store.query, store.key, store.value].into_iter().chain(store.rotations).collect()
            }
            Self::Copy(input)
            | Self::Attend(Attend { query: input, .. })
            | Self::Merge { softmaxes: input, .. }
            | Self::Remember { input, .. }
            | Self::Depthwise { input, .. } => vec![*input],
            Self::OlderTaps(_) | Self::Recall { .. } => Vec::new(),
            Self::Gates(gates) => vec![gates.from_input, gates.from_state, gates.state],
        }
    }

    /// The ring of a step cell's state, which other steps may read or replace in the same tick.
    pub fn cell_state(&self) -> Option<usize> {
        match self {
            Self::Plain(Kind::Fused(fused)) => fused.state.as_ref().map(|state| state.ring),
            _ => None,
        }
    }

    /// The rings in which it stores the tick's row, beside earlier ones.
    pub fn stored_rings(&self) -> Vec<usize> {
        match self {
            Self::Store(Store { heads, .. }) => vec![heads.key_ring, heads.value_ring],
            Self::Remember { ring, .. } => vec![*ring],
            _ => Vec::new(),
        }
    }
}
