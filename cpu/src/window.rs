//! The life of a window stream: work ahead of the tick, work on it, and ticks that get no answer.

use super::stream::Stream;
use attick_models::plan::Recent;
use attick_models::{Error, State};
use std::ops::Range;

impl Stream {
    /// Does whatever does not depend on the next tick, unless that is done.
    pub(super) fn work_ahead_of_window(&mut self) {
        if self.window.as_mut().is_some_and(|recent| recent.starts_ahead(self.position)) {
            self.run_stages(0..self.ahead(), true);
        }
    }

    /// Takes a tick of a window model. Without room for an answer it does only what later answers need.
    pub(super) fn slide(&mut self, row: &[f32], answer: Option<&mut [f32]>) {
        let (ahead, plan) = (self.ahead(), &self.cpu.plan);
        let (input, output, stages) = (plan.input.range(), plan.output.range(), plan.stages.len());
        let position = self.position;
        let is_ahead = self.recent().record(position, row);
        // The stages ahead read nothing of the input but its static columns, so it can be written first.
        self.numbers()[input].copy_from_slice(row);
        self.run_stages(if is_ahead { ahead } else { 0 }..stages, answer.is_some());
        if let Some(answer) = answer {
            answer.copy_from_slice(&self.numbers()[output]);
        }
        self.position += 1;
    }

    pub(super) fn place_constants(&mut self) {
        let cpu = self.cpu.clone();
        for (span, numbers) in cpu.plan.window.iter().flat_map(|window| &window.constants) {
            self.numbers()[span.range()].copy_from_slice(numbers);
        }
    }

    pub(super) fn replay(&mut self, state: &State) -> Result<(), Error> {
        let rows = self.recent().replay(state)?;
        self.position = 0;
        rows.chunks(self.cpu.plan.input.len).for_each(|row| self.slide(row, None));
        self.recent().adopt(state);
        self.position = state.position;
        Ok(())
    }

    fn recent(&mut self) -> &mut Recent {
        self.window.as_mut().expect("a window model")
    }

    fn ahead(&self) -> usize {
        self.cpu.plan.window.as_ref().map_or(0, |window| window.ahead)
    }

    fn numbers(&mut self) -> &mut [f32] {
        self.cpu.programs[0].split(self.memory.bytes()).1
    }

    fn run_stages(&mut self, stages: Range<usize>, is_answered: bool) {
        let (cpu, all) = (&self.cpu, &self.cpu.plan.stages);
        let (scratch, rings) = self.memory.bytes().split_at_mut(cpu.stream_scratch_bytes);
        let (spare, rows) = cpu.programs[0].split(scratch);
        let needed = stages.filter(|&stage| is_answered || all[stage].feeds_later);
        cpu.programs[0].run_stages(
            needed.map(|stage| (stage, all[stage].rows)),
            self.position,
            rings,
            spare,
            rows,
        );
    }
}
