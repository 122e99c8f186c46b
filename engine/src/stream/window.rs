//! What only a window model has: static inputs, ticks with no answer, and work to do ahead.

use super::{Backend, Stream};
use crate::StepError;
use attick_models::Mode;

impl Stream {
    /// Gives the inputs that are the same in every tick, which a model that has some needs before its first.
    /// The stream starts again.
    pub fn set_statics(&mut self, statics: &[f32]) -> Result<(), StepError> {
        self.accept_statics(statics)?;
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
    pub(super) fn is_window(&self) -> bool {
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

    /// Does the part of a window model's next answer that does not depend on the next tick. Call it once an
    /// answer has gone out; otherwise the next `step` does it first. A second call does nothing.
    pub fn work_ahead(&mut self) -> Result<(), StepError> {
        if !self.is_window() || self.lacks_statics || self.position() < self.model.unanswered as u64 {
            return Ok(());
        }
        match &mut self.backend {
            Backend::Cpu(stream) => stream.work_ahead(),
            Backend::Cuda(stream) => stream.work_ahead()?,
            Backend::Reference(_) => {}
        }
        Ok(())
    }

    /// Moves a window on by an accepted row.
    pub(super) fn slide(&mut self, row: &[f32], wants_answer: bool) -> Result<(), StepError> {
        let answers = wants_answer && self.position() >= self.model.unanswered as u64;
        self.wide_row[..row.len()].copy_from_slice(row);
        let (row, answer) = (&self.wide_row[..], &mut self.answer[..]);
        match &mut self.backend {
            Backend::Cpu(stream) => stream.slide(row, answers.then_some(answer)),
            Backend::Cuda(stream) if answers => stream.step(row, answer)?,
            Backend::Cuda(stream) => stream.skip(row)?,
            Backend::Reference(history) => history.slide(&self.model, row, answers.then_some(answer)),
        }
        if !answers {
            self.answer.fill(f32::NAN);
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
