//! What a kernel works on.

use super::simd::Target;
use attick_models::plan::Span;
use std::cell::Cell;

/// One worker's view of a run of ticks.
pub struct Frame<'a> {
    pub rows: Rows<'a>,
    pub count: usize,
    /// The position of the first row.
    pub position: u64,
    pub rings: &'a mut [u8],
    /// Room that a kernel may use as it likes while it runs.
    pub spare: &'a [Cell<f32>],
}

/// Rows `stride` apart. They are cells because a stage reads and writes parts of the same row.
#[derive(Clone, Copy)]
pub struct Rows<'a> {
    pub cells: &'a [Cell<f32>],
    pub stride: usize,
}

impl<'a> Rows<'a> {
    /// The same rows, from the start of `span`.
    #[inline(always)]
    pub fn from(self, span: Span) -> Self {
        Self { cells: &self.cells[span.offset..], ..self }
    }

    /// Row `row` from the start of `span`, and all that follows it.
    #[inline(always)]
    pub fn at(self, row: usize, span: Span) -> &'a [Cell<f32>] {
        &self.cells[row * self.stride + span.offset..]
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
