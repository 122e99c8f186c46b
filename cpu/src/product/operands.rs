//! What a product reads and writes, besides its weights.

use crate::frame::{Rows, Run, TILE_ROWS};
use std::cell::Cell;
use std::ops::Range;

/// `output = max(factor * (input * weights) + bias + residual, floor)`.
#[derive(Clone, Copy)]
pub struct Operands<'a> {
    pub input: Rows<'a>,
    /// One for each row. For more rows than a tile has, all are equal.
    pub factors: &'a [f32; TILE_ROWS],
    /// For inputs that have been rounded to bytes: what a byte of 0 stands for, by row as above.
    pub origins: &'a [f32; TILE_ROWS],
    pub residual: Option<Rows<'a>>,
    pub output: Rows<'a>,
    pub floor: f32,
    pub spare: &'a [Cell<f32>],
    pub lookahead: Option<&'a Lookahead<'a>>,
    /// Whether a single row takes the panels from the last to the first.
    pub is_backwards: bool,
    /// Whether to stop after a few weights, as a rehearsal does.
    pub is_brief: bool,
}

impl<'a> Operands<'a> {
    #[inline(always)]
    pub const fn new(input: Rows<'a>, output: Rows<'a>, spare: &'a [Cell<f32>]) -> Self {
        Self {
            input,
            factors: &[1.0; TILE_ROWS],
            origins: &[0.0; TILE_ROWS],
            residual: None,
            output,
            floor: f32::NEG_INFINITY,
            spare,
            lookahead: None,
            is_backwards: false,
            is_brief: false,
        }
    }

    /// The same for the rows from `first` on, with other inputs in place of theirs.
    #[inline(always)]
    pub fn for_rows(&self, first: usize, input: Rows<'a>) -> Self {
        let residual = self.residual.map(|residual| residual.after(first, 0));
        Self { input, residual, output: self.output.after(first, 0), ..*self }
    }
}

/// A stretch of each stream's state that a later stage will read.
///
/// Across many streams, attention waits for main memory and a product leaves it idle. So each tile fetches a
/// little of the caches that come next while it multiplies.
pub struct Lookahead<'a> {
    runs: &'a [Run],
    bytes: Range<usize>,
    /// The run in hand, and its next byte.
    run: Cell<usize>,
    next: Cell<usize>,
}

impl<'a> Lookahead<'a> {
    /// `bytes` counts from the start of a stream's states.
    pub const fn new(runs: &'a [Run], bytes: Range<usize>) -> Self {
        Self { runs, run: Cell::new(0), next: Cell::new(bytes.start), bytes }
    }

    /// Where the next `len` bytes start. They may overshoot the stretch, so they are only for fetching.
    #[inline(always)]
    pub fn take(&self, len: usize) -> Option<*const u8> {
        let run = self.runs.get(self.run.get())?;
        let start = self.next.replace(self.next.get() + len);
        if self.next.get() >= self.bytes.end {
            self.run.set(self.run.get() + 1);
            self.next.set(self.bytes.start);
        }
        Some(run.address().wrapping_add(start))
    }
}
