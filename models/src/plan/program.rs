//! The plan itself: its stages, its rings and its sizes.

use super::dependence::Dependence;
use super::matrix::{Accuracy, Matrix};
use super::ring::{Owner, Ring};
use super::stage::{Ahead, Kind, Span, Stage};
use super::window::Window;
use rand::{Rng, SeedableRng};
use std::collections::{HashMap, HashSet};
use std::ops::Range;

/// Buffers start at multiples of this many numbers: a cache line, and the widest vector.
pub const ALIGN: usize = 16;

/// All that a device needs to run a model.
#[derive(Clone, Debug)]
pub struct Plan {
    /// In the order in which they run.
    pub stages: Vec<Stage>,
    /// What a stream remembers. Stages name a ring by its position here.
    pub rings: Vec<Ring>,
    /// Where every worker puts the tick before the first stage.
    pub input: Span,
    /// Where every worker finds the answer after the last.
    pub output: Span,
    /// In a stream plan, the results of [work ahead](Ahead) that the tick reads. They share their place in
    /// the row with nothing else, and nor does the input.
    pub kept: Vec<Span>,
    /// The scratch of one tick, a multiple of [`ALIGN`]. No span is in its first or last `ALIGN` numbers,
    /// so a device may read that far outside any span.
    pub row_len: usize,
    /// At most as many as the split offered.
    pub workers: usize,
    /// Input columns that index an embedding, or hold a piece of the [`time`](crate::time).
    pub categories: Vec<Category>,
    /// The ticks that an answer sees through attention and convolution, counting the current one.
    pub reach: u64,
    /// What a device may round.
    pub accuracy: Accuracy,
    /// `None` for a stream plan.
    pub window: Option<Window>,
    pub(super) owners: Vec<Owner>,
}

/// An input column whose value picks one of `entries`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Category {
    /// Its position in a row.
    pub column: usize,
    /// Its values are the whole numbers below this.
    pub entries: usize,
}

impl Category {
    /// The entry that `value` picks, if there is one.
    #[inline]
    pub fn entry(value: f32, entries: usize) -> Option<usize> {
        (value > -1.0 && (value as usize) < entries).then_some(value as usize)
    }
}

impl Plan {
    /// Whether any work can be done before a tick comes.
    pub fn works_ahead(&self) -> bool {
        self.window.is_some() || self.stages.iter().any(|stage| stage.ahead != Ahead::Nothing)
    }

    /// The ticks on which an answer depends; `None` if recurrent state carries all of them.
    pub fn memory(&self) -> Option<u64> {
        let forgets = self.stages.iter().all(|stage| stage.kind.dependence() != Dependence::LastResult);
        (self.window.is_some() || forgets).then_some(self.reach)
    }

    /// The ranges of stages that have to finish one row of a stream before they start its next. Each goes
    /// from a stage that reads a state to the one that replaces it. Most states have just one stage, and need
    /// none.
    pub fn loops(&self) -> Vec<Range<usize>> {
        let mut loops: Vec<Range<usize>> = Vec::new();
        for (reader, writer) in split_states(&self.stages) {
            let mut start = reader;
            while let Some(earlier) = loops.pop_if(|earlier| earlier.end > start) {
                start = start.min(earlier.start);
            }
            loops.push(start..writer + 1);
        }
        loops
    }

    /// The input column at which each time-aware attention finds the time.
    pub fn time_columns(&self) -> impl Iterator<Item = usize> {
        self.stages.iter().filter_map(|stage| match &stage.kind {
            Kind::Attention(attention) => Some(attention.time?.offset - self.input.offset),
            _ => None,
        })
    }

    /// The size of all matrices, each counted once however many workers and stages read it.
    pub fn weight_bytes(&self) -> usize {
        let mut counted = HashSet::new();
        let matrices = self.stages.iter().flat_map(|stage| stage.kind.matrices());
        matrices.filter(|matrix| counted.insert(matrix.identity())).map(Matrix::bytes).sum()
    }

    /// The size of one stream's rings, over all workers.
    pub fn ring_bytes(&self) -> usize {
        self.rings.iter().map(|ring| ring.bytes() * ring.workers).sum()
    }

    /// All that one stream keeps between ticks: its rings and, for a window, its scratch and its last ticks.
    pub fn stream_bytes(&self) -> usize {
        let lasting = self.window.as_ref().map_or(0, |window| self.row_len + window.ticks * self.input.len);
        self.ring_bytes() + lasting * size_of::<f32>()
    }

    /// Seeded rows with mean 0 and variance 1, valid entries in categorical columns, and static ones that
    /// stay.
    pub fn random_rows(&self, seed: u64, ticks: usize) -> Vec<f32> {
        let mut random = rand_pcg::Pcg64Mcg::seed_from_u64(seed);
        let bound = 3f32.sqrt();
        let mut rows: Vec<f32> =
            (0..ticks * self.input.len).map(|_| random.random_range(-bound..bound)).collect();
        for row in rows.chunks_mut(self.input.len) {
            for category in &self.categories {
                row[category.column] = random.random_range(0..category.entries) as f32;
            }
        }
        let statics = self.window.as_ref().map_or(0, |window| window.statics);
        for end in (1..ticks).map(|tick| (tick + 1) * self.input.len) {
            rows.copy_within(self.input.len - statics..self.input.len, end - statics);
        }
        rows
    }
}

/// For each state that one stage reads and a later one replaces, those two, in the order of the later.
pub(super) fn split_states(stages: &[Stage]) -> Vec<(usize, usize)> {
    let mut readers = HashMap::new();
    let pair = |(index, stage): (usize, &Stage)| {
        let Kind::Fused(fused) = &stage.kind else { return None };
        Some((readers.insert(fused.state.as_ref()?.ring, index)?, index))
    };
    stages.iter().enumerate().filter_map(pair).collect()
}
