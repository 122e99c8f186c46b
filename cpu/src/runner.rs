//! A model packed for the CPU, with the threads that share its ticks.

use super::exchange::Board;
use super::fault::Fault;
use super::frame::{BURST_ROWS, Half, Run};
use super::instructions::Instructions;
use super::memory::STACK_BYTES;
use super::program::Program;
use super::team::Team;
use attick_models::{Plan, Split};
use std::cell::Cell;
use std::io;
use std::sync::Arc;

/// Scratch on the stack has to be zeroed each tick, so a stream keeps its own if its rings are this many
/// times as large.
const RINGS_PER_OWN_SCRATCH: usize = 12;

/// An exchange between cores takes about as long as reading half of `min_bytes`.
pub const fn split(threads: usize) -> Split {
    Split { workers: threads, min_bytes: 64 << 10 }
}

/// The packed weights, which any number of streams share.
pub struct Cpu {
    pub(super) plan: Plan,
    instructions: Instructions,
    /// One for each worker. The caller's thread runs the first.
    pub(super) programs: Vec<Program>,
    pub(super) team: Option<Team>,
    /// The scratch at the start of each stream's memory: none if a step takes it from the stack.
    pub(super) stream_scratch_bytes: usize,
    /// All workers' states, which follow that scratch.
    pub(super) state_bytes: usize,
    pub(super) works_ahead: bool,
}

/// How a runner uses the CPU.
pub struct CpuDetails<'a> {
    /// The plan that it runs.
    pub plan: &'a Plan,
    /// `avx512`, `avx2`, `neon` or `portable`.
    pub instructions: &'static str,
    /// One stream's cache, and its scratch unless that is on the stack.
    pub stream_bytes: usize,
}

impl Cpu {
    /// Packs the plan's weights, and starts the helper threads that the plan asks for.
    pub fn new(plan: Plan, instructions: Instructions) -> io::Result<Self> {
        let board = Arc::new(Board::new(&plan));
        let mut programs = Vec::new();
        let mut state_bytes = 0;
        for worker in 0..plan.workers {
            let mut program = instructions.program(&plan, worker, &board)?;
            program.state = state_bytes..state_bytes + program.state.len();
            state_bytes = program.state.end;
            programs.push(program);
        }
        // The threads of a window share one program, and the stream's rows.
        let helpers_rows = if plan.window.is_some() { 0 } else { BURST_ROWS };
        let helpers_scratch = programs.iter().map(|program| program.scratch_bytes(helpers_rows)).max();
        let helpers_scratch = helpers_scratch.filter(|_| board.barrier.threads() > 1);
        let team = helpers_scratch.map(|bytes| Team::new(bytes, &board)).transpose()?;
        let scratch_bytes = programs[0].scratch_bytes(1);
        let is_on_stack = plan.window.is_none()
            && (plan.ring_bytes() / RINGS_PER_OWN_SCRATCH + 1..=STACK_BYTES).contains(&scratch_bytes);
        Ok(Self {
            works_ahead: plan.works_ahead(),
            plan,
            instructions,
            programs,
            team,
            stream_scratch_bytes: if is_on_stack { 0 } else { scratch_bytes },
            state_bytes,
        })
    }

    /// The plan, the instructions and the size of a stream.
    pub fn details(&self) -> CpuDetails<'_> {
        CpuDetails {
            plan: &self.plan,
            instructions: self.instructions.name(),
            stream_bytes: self.stream_scratch_bytes + self.state_bytes,
        }
    }

    /// What [`Stream::run_with`](super::Stream::run_with) needs.
    pub fn burst_scratch_bytes(&self) -> usize {
        if self.plan.window.is_some() { 0 } else { self.programs[0].scratch_bytes(BURST_ROWS) }
    }

    /// Runs up to [`BURST_ROWS`] rows on every worker. `rows` holds their inputs, and gets their answers.
    #[inline]
    pub(super) fn run(
        &self,
        runs: &[Run],
        half: Half,
        spare: &mut [f32],
        rows: &mut [f32],
    ) -> Result<(), Fault> {
        let rows = Cell::from_mut(rows).as_slice_of_cells();
        let mut lead = || self.programs[0].run(runs, half, spare, rows);
        let Some(team) = &self.team else {
            lead();
            return Ok(());
        };
        let inputs = Inputs(rows);
        let help = |worker: usize, scratch: &mut [u8]| {
            let program = &self.programs[worker];
            let (spare, rows) = program.split(scratch);
            for row in runs.iter().filter(|_| half != Half::Ahead).flat_map(|run| run.row_range()) {
                let range = self.plan.input.after(row).range();
                inputs.copy(range.start, &mut rows[range]);
            }
            program.run(runs, half, spare, Cell::from_mut(rows).as_slice_of_cells());
        };
        team.together(&help, lead)
    }
}

/// The first worker's rows, from which the others take the input.
struct Inputs<'a>(&'a [Cell<f32>]);

// SAFETY: other threads read only the input's place in each row, which no stage writes.
unsafe impl Sync for Inputs<'_> {}

impl Inputs<'_> {
    #[inline]
    fn copy(&self, start: usize, to: &mut [f32]) {
        to.iter_mut().zip(&self.0[start..]).for_each(|(to, from)| *to = from.get());
    }
}
