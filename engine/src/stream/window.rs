//! What only a window model has: static inputs, and ticks with no answer.

use super::backend::{Backend, on_device};
use super::ticks::Stream;
use crate::error::StepError;
use attick_models::Mode;
use attick_models::device::DeviceStream;

impl Stream {
    /// Gives the inputs that are the same in every tick, which a model that has some needs before its first.
    /// The stream starts again.
    pub fn set_statics(&mut self, statics: &[f32]) -> Result<(), StepError> {
        self.model.accept_statics(statics)?;
        self.keep_statics(statics);
        self.reset();
        Ok(())
    }

    /// Empty until they are given.
    pub fn statics(&self) -> &[f32] {
        if self.lacks_statics { &[] } else { &self.wide_row[self.model.inputs..] }
    }

    pub(super) fn keep_statics(&mut self, statics: &[f32]) {
        self.wide_row[self.model.inputs..].copy_from_slice(statics);
        self.lacks_statics = false;
    }

    /// Whether the last tick had an answer. A window model gives none until its window is full.
    #[inline]
    pub fn has_answer(&self) -> bool {
        self.position() > self.model.unanswered as u64
    }

    #[inline]
    pub(crate) fn is_window(&self) -> bool {
        self.model.file.graph.mode == Mode::Window
    }

    /// Takes a tick in without answering it, which spares a window model most of its work.
    pub fn skip(&mut self, row: &[f32]) -> Result<(), StepError> {
        if !self.is_window() {
            return self.step(row).map(drop);
        }
        self.accept(row, 1)?;
        self.slide(row, false)
    }

    /// Moves a window on by an accepted row.
    pub(super) fn slide(&mut self, row: &[f32], wants_answer: bool) -> Result<(), StepError> {
        let answers = wants_answer && self.position() >= self.model.unanswered as u64;
        self.wide_row[..row.len()].copy_from_slice(row);
        let row = &self.wide_row[..];
        if answers {
            on_device!(&mut self.backend, |stream| DeviceStream::step(stream, row, &mut self.answer)?);
        } else {
            on_device!(&mut self.backend, |stream| DeviceStream::skip(stream, row)?);
            self.answer.fill(f32::NAN);
        }
        Ok(())
    }

    /// How many ticks of a window model to give [`run`](Self::run) at a time, for a caller that has to stay
    /// responsive. It is 1 unless the device gains from taking many windows together.
    pub fn window_piece_ticks(&self) -> usize {
        match &self.backend {
            Backend::Cpu(stream) => stream.window_piece_ticks().unwrap_or(1).max(1),
            _ => 1,
        }
    }

    /// As [`Self::slide_through`], but it may allocate, and so lets the CPU take several windows together.
    pub(super) fn run_windows(&mut self, rows: &[f32], answers: &mut [f32]) -> Result<(), StepError> {
        let inputs = self.model.inputs;
        let outputs = self.answer.len();
        let ticks = rows.len() / inputs;
        let filling = (self.model.unanswered as u64).saturating_sub(self.position()) as usize;
        let one_by_one = if matches!(self.backend, Backend::Cpu(_)) { filling.min(ticks) } else { ticks };
        let (first_rows, rows) = rows.split_at(one_by_one * inputs);
        let (first_answers, answers) = answers.split_at_mut(one_by_one * outputs);
        self.slide_through(first_rows, first_answers)?;
        if let Some(last) = answers.len().checked_sub(outputs) {
            let wide_rows: Vec<_> =
                rows.chunks(inputs).flat_map(|row| [row, self.statics()]).flatten().copied().collect();
            on_device!(&mut self.backend, |stream| DeviceStream::run(stream, &wide_rows, answers)?);
            self.answer.copy_from_slice(&answers[last..]);
        }
        Ok(())
    }

    pub(super) fn slide_through(&mut self, rows: &[f32], answers: &mut [f32]) -> Result<(), StepError> {
        for (row, answer) in rows.chunks(self.model.inputs).zip(answers.chunks_mut(self.answer.len())) {
            self.slide(row, true)?;
            answer.copy_from_slice(&self.answer);
        }
        Ok(())
    }
}
