//! The life of a window stream: work ahead of the tick, work on it, and ticks that get no answer.

use super::fault::Fault;
use super::frame::{Frame, Run, Scratch};
use super::jobs::LEAD;
use super::runner::Cpu;
use super::window_batch::Segments;
use attick_models::plan::{self, LastTicks};
use attick_models::{Error, State};
use std::cell::Cell;
use std::ops::Range;

/// The parts of a stream that a window plan works on.
pub struct Window<'a> {
    pub cpu: &'a Cpu,
    /// The kernels' spare room, the rows, and then the state of recurrent layers.
    pub memory: &'a mut [u8],
    pub last_ticks: &'a mut LastTicks,
    pub position: &'a mut u64,
}

/// Gives a new stream's memory the constants that a window plan keeps among its rows.
pub fn place_constants(cpu: &Cpu, memory: &mut [u8]) {
    for (span, numbers) in cpu.plan.window.iter().flat_map(|window| &window.constants) {
        cpu.programs[0].split(memory).1[span.range()].copy_from_slice(numbers);
    }
}

impl<'a> Window<'a> {
    /// Does whatever does not depend on the next tick, unless that is done.
    pub fn work_ahead(&mut self) -> Result<(), Fault> {
        if self.last_ticks.starts_ahead(*self.position) {
            self.run_stages(0..self.plan().ahead, true)?;
        }
        Ok(())
    }

    /// Takes a tick. Without room for an answer it does only what later answers need.
    pub fn slide(&mut self, row: &[f32], answer: Option<&mut [f32]>) -> Result<(), Fault> {
        let plan = &self.cpu.plan;
        let is_ahead = self.last_ticks.record(*self.position, row);
        // The stages ahead read nothing of the input but its static columns, so it can be written first.
        self.numbers()[plan.input.range()].copy_from_slice(row);
        let first = if is_ahead { self.plan().ahead } else { 0 };
        self.run_stages(first..plan.stages.len(), answer.is_some())?;
        if let Some(answer) = answer {
            answer.copy_from_slice(&self.numbers()[plan.output.range()]);
        }
        *self.position += 1;
        Ok(())
    }

    /// Answers ticks of a window that is full, or that the first of them fills.
    pub fn run(&mut self, rows: &[f32], answers: &mut [f32]) -> Result<(), Fault> {
        let inputs = self.cpu.plan.input.len;
        let outputs = self.cpu.plan.output.len;
        let ticks = rows.len() / inputs;
        let filling = self.plan().ticks - 1;
        let segments = Segments::new(self.cpu).filter(|_| *self.position >= filling as u64);
        let shared = segments.map_or(0, |segments| segments.share_of(ticks));
        let (shared_rows, rows) = rows.split_at(shared * inputs);
        let (shared_answers, answers) = answers.split_at_mut(shared * outputs);
        if let Some(segments) = segments.filter(|_| shared > 0) {
            let all_rows: Vec<_> =
                self.last_ticks.newest(*self.position, filling).chain(shared_rows.iter().copied()).collect();
            segments.answer(self.cpu, &all_rows, shared_answers)?;
            // The stream's own rows follow from its last ticks, so it passes over any before those.
            let passed = shared.saturating_sub(filling + 1);
            *self.position += passed as u64;
            shared_rows.chunks(inputs).skip(passed).try_for_each(|row| self.slide(row, None))?;
        }
        let mut ticks = rows.chunks(inputs).zip(answers.chunks_mut(outputs));
        ticks.try_for_each(|(row, answer)| self.slide(row, Some(answer)))
    }

    /// Rebuilds the rows from the saved ticks.
    pub fn restore(&mut self, state: &State) -> Result<(), Error> {
        let rows = self.last_ticks.replay(state)?;
        *self.position = 0;
        for row in rows.chunks(self.cpu.plan.input.len) {
            self.slide(row, None).map_err(|fault| Error::Model(fault.to_string()))?;
        }
        self.last_ticks.adopt(state);
        *self.position = state.position;
        Ok(())
    }

    fn plan(&self) -> &'a plan::Window {
        self.cpu.plan.window.as_ref().expect("a window plan")
    }

    fn numbers(&mut self) -> &mut [f32] {
        self.cpu.programs[0].split(self.memory).1
    }

    fn run_stages(&mut self, stages: Range<usize>, is_answered: bool) -> Result<(), Fault> {
        let cpu = self.cpu;
        let threads = &self.plan().threads;
        let team = cpu.team.as_ref().filter(|_| self.plan().thread_count() > 1);
        let (scratch, state) = self.memory.split_at_mut(cpu.stream_scratch_bytes);
        let (spare, rows) = cpu.programs[0].split(scratch);
        let rows = SharedRows(Cell::from_mut(rows).as_slice_of_cells());
        // SAFETY: the state is borrowed until this returns. Only recurrent layers touch it, and they are
        // never shared among threads.
        let whole = unsafe { Run::new(state, *self.position, 0..0) };
        let needed = stages.filter(|&stage| is_answered || cpu.plan.stages[stage].feeds_later);
        let Some(team) = team else {
            needed.for_each(|stage| run_stage(cpu, stage, whole, &rows, spare));
            return Ok(());
        };
        let run_share = |thread: usize, spare: &mut [f32]| {
            let mut was_shared = false;
            for stage in needed.clone() {
                if threads[stage] == LEAD {
                    let is_shared = threads.get(stage + 1).is_some_and(|&next| next != LEAD);
                    if is_shared || was_shared {
                        team.meet(thread);
                    }
                    was_shared = is_shared;
                }
                if threads[stage] == thread {
                    run_stage(cpu, stage, whole, &rows, spare);
                }
            }
        };
        team.together(&|thread, spare| run_share(thread, bytemuck::cast_slice_mut(spare)), || {
            run_share(LEAD, spare)
        })
    }
}

/// A window's rows, which all threads work on.
struct SharedRows<'a>(&'a [Cell<f32>]);

// SAFETY: between two meetings the threads run parts of one stage, whose outputs are apart from each other
// and from its inputs. A vector that runs past the end of an input may meet an output, but those lanes are
// junk.
unsafe impl Sync for SharedRows<'_> {}

#[inline]
fn run_stage(cpu: &Cpu, stage: usize, mut run: Run, rows: &SharedRows, spare: &mut [f32]) {
    let program = &cpu.programs[0];
    run.rows = cpu.plan.stages[stage].rows;
    let spare = Cell::from_mut(spare).as_slice_of_cells();
    let runs = [run];
    program.stages[stage].kernel.run(&mut Frame::new(&runs, program.state.clone(), Scratch(rows.0), spare));
}
