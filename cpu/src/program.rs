//! One worker's part of a plan, packed and ready to run.

use super::frame::{Frame, Half, Run, Runnable, Scratch};
use super::loops::for_each_wave;
use super::memory::{Packed, touch};
use super::ring::RingLayout;
use attick_models::plan::{Ahead, Span};
use std::cell::Cell;
use std::ops::Range;

/// A position at which every ring is full.
const LATE_POSITION: u64 = u32::MAX as u64;

#[derive(Default)]
pub struct Program {
    pub stages: Vec<Stage>,
    /// The plan's loops, as positions in `stages`.
    pub loops: Vec<Range<usize>>,
    /// One for each stage, kept apart because a tick does not read them.
    pub needs: Vec<Needs>,
    /// By position in the plan; `None` for a ring that this worker does not keep.
    pub rings: Vec<Option<RingLayout>>,
    /// The results of work ahead, and the bytes of the state that keep each until the tick.
    pub kept: Vec<(Span, Range<usize>)>,
    /// What work ahead fetches when it is done: the weights that the tick reads first, in the order of use.
    pub urgent_weights: Vec<Packed<u8>>,
    /// This worker's bytes among a stream's states.
    pub state: Range<usize>,
    pub row_len: usize,
    pub spare_len: usize,
}

pub struct Stage {
    pub kernel: Box<dyn Runnable>,
    pub ahead: Ahead,
}

/// What has to be warm for a stage to be quick once the tick has come.
pub struct Needs {
    pub weights: Vec<Packed<u8>>,
    pub rehearsal: Rehearsal,
}

/// How much of a stage fits a slice of keeping warm.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Rehearsal {
    Whole,
    /// On a few of its weights, and with empty rings.
    Brief,
    Never,
}

impl Stage {
    /// What this stage does in one half of the work, if anything.
    #[inline(always)]
    const fn share_of(&self, half: Half) -> Option<Half> {
        match (half, self.ahead) {
            (Half::Ahead, Ahead::Nothing) | (Half::Tick, Ahead::Whole) => None,
            (_, Ahead::Part) => Some(half),
            (_, Ahead::Nothing | Ahead::Whole) => Some(Half::Both),
        }
    }
}

impl Program {
    /// The scratch that `rows` ticks at once need, in bytes.
    #[inline]
    pub fn scratch_bytes(&self, rows: usize) -> usize {
        (self.spare_len + rows * self.row_len) * size_of::<f32>()
    }

    /// The room that kernels may use as they like, and the numbers that spans point into.
    #[inline]
    pub fn split<'a>(&self, scratch: &'a mut [u8]) -> (&'a mut [f32], &'a mut [f32]) {
        bytemuck::cast_slice_mut::<u8, f32>(scratch).split_at_mut(self.spare_len)
    }

    /// Runs a stream plan on the rows of `runs`, which start at row 0. For one half alone, each run is one
    /// row.
    #[inline]
    pub fn run(&self, runs: &[Run], half: Half, spare: &mut [f32], rows: &[Cell<f32>]) {
        let mut frame = self.frame(runs, spare, rows);
        if !self.loops.is_empty() && half == Half::Both && frame.count > 1 {
            return self.run_with_loops(runs, spare, rows);
        }
        if half == Half::Tick {
            self.move_kept(&mut frame, |row, kept| row.set(*kept));
        }
        for stage in &self.stages {
            if let Some(share) = stage.share_of(half) {
                frame.half = share;
                stage.kernel.run(&mut frame);
            }
        }
        if half == Half::Ahead {
            self.move_kept(&mut frame, |row, kept| *kept = row.get());
            // Backwards, so that what the tick reads first is in the nearest cache.
            self.urgent_weights.iter().rev().for_each(|weights| touch(weights));
        }
    }

    /// The stages of a loop take a wave of rows at a time, and all others take all rows at once.
    #[inline(never)]
    fn run_with_loops(&self, runs: &[Run], spare: &mut [f32], rows: &[Cell<f32>]) {
        let mut run = |stages: Range<usize>, first_row: usize, runs: &[Run]| {
            let mut frame = self.frame(runs, spare, &rows[first_row * self.row_len..]);
            self.stages[stages].iter().for_each(|stage| stage.kernel.run(&mut frame));
        };
        let mut done = 0;
        for stages in &self.loops {
            run(done..stages.start, 0, runs);
            for_each_wave(runs, |first_row, wave| run(stages.clone(), first_row, wave));
            done = stages.end;
        }
        run(done..self.stages.len(), 0, runs);
    }

    /// Runs one stage as a tick would, on a row and a state whose numbers do not matter.
    pub fn rehearse(&self, stage: usize, mut run: Run, scratch: &mut [u8]) {
        let is_brief = self.needs[stage].rehearsal == Rehearsal::Brief;
        run.position = if is_brief { 0 } else { LATE_POSITION };
        let (spare, rows) = self.split(scratch);
        let mut frame =
            self.frame(std::slice::from_ref(&run), spare, Cell::from_mut(rows).as_slice_of_cells());
        frame.is_brief = is_brief;
        if let Some(share) = self.stages[stage].share_of(Half::Tick) {
            frame.half = share;
            self.stages[stage].kernel.run(&mut frame);
        }
    }

    #[inline(always)]
    fn frame<'a>(&self, runs: &'a [Run], spare: &'a mut [f32], rows: &'a [Cell<f32>]) -> Frame<'a> {
        Frame::new(runs, self.state.clone(), Scratch(rows), Cell::from_mut(spare).as_slice_of_cells())
    }

    /// Calls `copy` with each number of work ahead, in its row and in its stream's state.
    #[inline(always)]
    fn move_kept(&self, frame: &mut Frame, copy: impl Fn(&Cell<f32>, &mut f32)) {
        for (span, bytes) in &self.kept {
            for run in frame.runs {
                let row = frame.rows.at(run.first_row, *span);
                let kept = bytemuck::cast_slice_mut(&mut frame.state(run)[bytes.clone()]);
                row.iter().zip(kept).for_each(|(row, kept)| copy(row, kept));
            }
        }
    }
}
