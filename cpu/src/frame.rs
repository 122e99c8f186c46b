//! What a kernel works on.

use super::simd::Target;
use attick_models::plan::Span;
use std::cell::Cell;
use std::ops::Range;
use std::ptr::NonNull;

/// The rows that share one reading of a weight.
pub const TILE_ROWS: usize = 6;
/// The rows that run together: enough to pay for reading the weights, few enough to stay in cache.
pub const BURST_ROWS: usize = 8 * TILE_ROWS;

/// One worker's view of a batch. A stage with no state takes `count` rows; one with state goes through
/// `runs`.
pub struct Frame<'a> {
    pub rows: Scratch<'a>,
    pub count: usize,
    pub runs: &'a [Run],
    pub half: Half,
    /// Whether this is only a rehearsal, which a long product cuts short.
    pub is_brief: bool,
    /// Room that a kernel may use as it likes while it runs.
    pub spare: &'a [Cell<f32>],
    /// Only linear and recurrent stages are given more than one.
    pub copies: Copies,
    /// This worker's bytes among a stream's states.
    own_state: Range<usize>,
}

/// Windows that run side by side, each with its rows and its state so many numbers after the last one's.
#[derive(Clone, Copy)]
pub struct Copies {
    pub count: usize,
    pub row_stride: usize,
    pub state_stride: usize,
}

/// Which part of its work a stage does: see [`Ahead`](attick_models::plan::Ahead).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Half {
    Both,
    Ahead,
    Tick,
}

/// Neighbouring rows that are consecutive ticks of one stream.
#[derive(Clone, Copy)]
pub struct Run {
    /// All workers' states. It is a pointer because one stream may have several runs.
    states: NonNull<[u8]>,
    /// Of the first row.
    pub position: u64,
    pub first_row: usize,
    pub rows: usize,
}

// SAFETY: the states are reached only through `Frame::state`, which gives each worker a part of its own.
unsafe impl Sync for Run {}
// SAFETY: as above.
unsafe impl Send for Run {}

impl Run {
    /// # Safety
    /// While any frame uses the run, `states` is alive and is touched only through frames, one for each
    /// worker.
    #[inline(always)]
    pub unsafe fn new(states: impl Into<NonNull<[u8]>>, position: u64, rows: Range<usize>) -> Self {
        Self { states: states.into(), position, first_row: rows.start, rows: rows.len() }
    }

    #[inline(always)]
    pub fn has_stream_of(&self, other: &Self) -> bool {
        std::ptr::addr_eq(self.states.as_ptr(), other.states.as_ptr())
    }

    /// Where its states start, for fetching them ahead.
    #[inline(always)]
    pub const fn address(&self) -> *const u8 {
        self.states.as_ptr().cast()
    }

    #[inline(always)]
    pub const fn row_range(&self) -> Range<usize> {
        self.first_row..self.first_row + self.rows
    }
}

impl<'a> Frame<'a> {
    /// The runs cover consecutive rows from row 0 on.
    #[inline(always)]
    pub fn new(runs: &'a [Run], own_state: Range<usize>, rows: Scratch<'a>, spare: &'a [Cell<f32>]) -> Self {
        let count = runs.last().map_or(0, |run| run.row_range().end);
        let copies = Copies { count: 1, row_stride: 0, state_stride: 0 };
        Self { rows, count, runs, half: Half::Both, is_brief: false, spare, copies, own_state }
    }

    /// Where some bytes of this worker's state are among a stream's states. Any past its end are left out.
    #[inline(always)]
    pub fn among_states(&self, bytes: Range<usize>) -> Range<usize> {
        self.own_state.start + bytes.start..self.own_state.end.min(self.own_state.start + bytes.end)
    }

    /// What this worker keeps for a run's stream.
    #[inline(always)]
    pub fn state(&mut self, run: &Run) -> &mut [u8] {
        assert!(self.own_state.end <= run.states.len());
        // SAFETY: the part starts within the states.
        let start = unsafe { run.states.cast::<u8>().add(self.own_state.start) };
        // SAFETY: by `Run::new` only this frame touches the part, and it stays borrowed as long as the slice.
        unsafe { NonNull::slice_from_raw_parts(start, self.own_state.len()).as_mut() }
    }
}

/// All rows of scratch. They are cells because a stage reads and writes parts of the same row.
#[derive(Clone, Copy)]
pub struct Scratch<'a>(pub &'a [Cell<f32>]);

impl<'a> Scratch<'a> {
    #[inline(always)]
    pub fn from(self, span: Span) -> Rows<'a> {
        Rows { cells: &self.0[span.offset..], stride: span.stride }
    }

    /// Row `row` of `span`, and all that follows it.
    #[inline(always)]
    pub fn at(self, row: usize, span: Span) -> &'a [Cell<f32>] {
        &self.0[span.after(row).offset..]
    }
}

/// Rows `stride` apart.
#[derive(Clone, Copy)]
pub struct Rows<'a> {
    pub cells: &'a [Cell<f32>],
    pub stride: usize,
}

impl<'a> Rows<'a> {
    /// One row, and all that follows it.
    #[inline(always)]
    pub fn row(self, row: usize) -> &'a [Cell<f32>] {
        &self.cells[row * self.stride..]
    }

    /// The first `len` numbers of the first `count` rows.
    #[inline(always)]
    pub fn block(self, count: usize, len: usize) -> Block<'a> {
        assert!((count - 1).saturating_mul(self.stride).saturating_add(len) <= self.cells.len() && count > 0);
        Block { rows: self, count, len }
    }

    /// One row, and the same row of other copies of scratch, which lie `stride` apart.
    #[inline(always)]
    pub fn across(self, row: usize, stride: usize) -> Self {
        Self { cells: self.row(row), stride }
    }

    /// The same rows without the first `rows` and the first `columns`.
    #[inline(always)]
    pub fn after(self, rows: usize, columns: usize) -> Self {
        Self { cells: &self.row(rows)[columns..], ..self }
    }
}

/// Rows whose bounds have been checked, so that a loop over them need not check each.
#[derive(Clone, Copy)]
pub struct Block<'a> {
    rows: Rows<'a>,
    count: usize,
    len: usize,
}

impl<'a> Block<'a> {
    #[inline(always)]
    pub fn row(self, row: usize) -> &'a [Cell<f32>] {
        assert!(row < self.count);
        // SAFETY: `Rows::block` found the last row to be within the cells.
        unsafe { std::slice::from_raw_parts(self.rows.cells.as_ptr().add(row * self.rows.stride), self.len) }
    }
}

/// One stage, prepared for one worker. `run` is `#[inline(always)]`: see [`Target::enter`].
pub trait Kernel<T: Target>: Send + Sync + 'static {
    fn run(&self, target: T, frame: &mut Frame);
}

/// A kernel bound to its instruction set.
pub trait Runnable: Send + Sync {
    fn run(&self, frame: &mut Frame);
}

impl<T: Target, K: Kernel<T>> Runnable for (T, K) {
    fn run(&self, frame: &mut Frame) {
        self.0.enter(
            #[inline(always)]
            || self.1.run(self.0, frame),
        );
    }
}

/// Where each vector of a run of `len` numbers starts.
#[inline(always)]
pub fn vectors<T: Target>(len: usize) -> impl Iterator<Item = usize> {
    (0..len.div_ceil(T::LANES)).map(|vector| vector * T::LANES)
}

/// Runs `$body` in a function of its own, with a count of vectors as a constant.
macro_rules! with_vectors {
    ($target:expr, $count:expr, [$($size:literal)*] up to $most:expr, |$vectors:ident| $body:expr) => {
        match $count {
            // The guard keeps the compiler from making code for a size that a target never has.
            $($size if const { $size <= $most } => {
                const $vectors: usize = $size;
                $target.enter(#[inline(always)] || $body)
            })*
            _ => unreachable!("nothing is wider than the widest tile"),
        }
    };
}
pub(super) use with_vectors;

/// The most vectors in a row of a tile.
pub const fn widest<T: Target>() -> usize {
    T::REGISTERS / 8
}

/// Divides `vectors` into as few runs of up to `widest` as it can, of nearly equal lengths.
#[inline(always)]
pub fn even_runs(vectors: usize, widest: usize) -> impl Iterator<Item = Range<usize>> {
    let runs = vectors.div_ceil(widest);
    (0..runs).map(move |run| (run * vectors).div_ceil(runs)..((run + 1) * vectors).div_ceil(runs))
}
