//! A stream, and the ways in which it takes ticks.

use super::backend::{Backend, on_device};
use crate::definition::Definition;
use crate::error::StepError;
use attick_cpu::Memory;
use attick_models::device::DeviceStream;
use attick_process::Spans;
use std::sync::Arc;

/// Takes a symbol's ticks in order and answers each.
pub struct Stream {
    pub(crate) model: Arc<Definition>,
    pub(crate) backend: Backend,
    pub(super) answer: Vec<f32>,
    /// Room for a window model's tick, followed by its static inputs.
    pub(super) wide_row: Vec<f32>,
    pub(super) lacks_statics: bool,
    /// While a batch numbers its rows: the position of this stream's next one.
    pub(crate) next_in_batch: Option<u64>,
}

/// Scratch for bursts, which the streams of one thread can share.
pub struct Workspace(pub(crate) Memory);

impl Stream {
    pub(crate) fn new(model: Arc<Definition>, backend: Backend) -> Self {
        let (answer, wide_row) =
            (vec![f32::NAN; model.plan.output.len], vec![f32::NAN; model.plan.input.len]);
        Self {
            answer,
            wide_row,
            lacks_statics: model.file.graph.statics > 0,
            model,
            backend,
            next_in_batch: None,
        }
    }

    /// Answers one tick, with no allocation, lock or system call. It needs 40 kB of stack.
    /// The answer is NaN while a window is still filling.
    #[inline]
    pub fn step(&mut self, row: &[f32]) -> Result<&[f32], StepError> {
        self.accept(row, 1)?;
        if self.is_window() {
            self.slide(row, true)?;
            return Ok(&self.answer);
        }
        on_device!(&mut self.backend, |stream| DeviceStream::step(stream, row, &mut self.answer)?);
        Ok(&self.answer)
    }

    /// Answers many ticks, in stream mode several times faster than by steps. It takes all of the rows or
    /// none.
    pub fn run(&mut self, rows: &[f32], answers: &mut [f32]) -> Result<(), StepError> {
        self.accept_burst(rows, answers)?;
        if self.is_window() {
            return self.run_windows(rows, answers);
        }
        on_device!(&mut self.backend, |stream| DeviceStream::run(stream, rows, answers)?);
        Ok(())
    }

    /// Works off a backlog with no allocation, lock or system call. It takes all of the rows or none.
    pub fn run_with(
        &mut self,
        workspace: &mut Workspace,
        rows: &[f32],
        answers: &mut [f32],
    ) -> Result<(), StepError> {
        self.accept_burst(rows, answers)?;
        if self.is_window() {
            return self.slide_through(rows, answers);
        }
        let plan = &self.model.plan;
        let scratch = workspace.0.bytes();
        match &mut self.backend {
            Backend::Cpu(stream) if scratch.len() < stream.cpu().burst_scratch_bytes() => {
                return Err(StepError::Workspace);
            }
            Backend::Cpu(stream) => stream.run_with(scratch, rows, answers)?,
            // A launch is a system call, so a backlog goes through the resident kernel.
            Backend::Cuda(stream) => {
                for (row, answer) in rows.chunks(plan.input.len).zip(answers.chunks_mut(plan.output.len)) {
                    stream.step(row, answer)?;
                }
            }
            Backend::Reference(history) => history.run(rows, answers)?,
        }
        Ok(())
    }

    /// The answers to `rows`, as spaced ticks where the device has a path for single ticks.
    pub fn step_through(&mut self, rows: &[f32]) -> Result<Vec<f32>, StepError> {
        let inputs = self.model.inputs;
        let outputs = self.model.plan.output.len;
        let mut answers = vec![0.0; rows.len().div_ceil(inputs) * outputs];
        self.accept_burst(rows, &answers)?;
        if let Backend::Reference(_) = self.backend {
            self.run(rows, &mut answers)?;
        } else {
            for (row, answer) in rows.chunks(inputs).zip(answers.chunks_mut(outputs)) {
                self.work_ahead()?;
                answer.copy_from_slice(self.step(row)?);
            }
        }
        Ok(answers)
    }

    /// Does the part of the next answer that does not depend on the next tick: most of a window or of a
    /// convolution, and half of a recurrent layer. Call it once an answer has gone out; otherwise the next
    /// `step` does it first. It changes no answer, and a second call does nothing.
    pub fn work_ahead(&mut self) -> Result<(), StepError> {
        if !self.lacks_statics && self.position() >= self.model.unanswered as u64 {
            on_device!(&mut self.backend, |stream| DeviceStream::work_ahead(stream)?);
        }
        Ok(())
    }

    /// Forgets every tick, but not the static inputs, in constant time.
    pub fn reset(&mut self) {
        on_device!(&mut self.backend, |stream| DeviceStream::reset(stream));
    }

    /// The ticks taken since the start or the last reset.
    #[inline]
    pub fn position(&self) -> u64 {
        on_device!(&self.backend, |stream| DeviceStream::position(stream))
    }

    /// Checks `ticks` rows as `step` and `run` do, without taking them.
    #[inline]
    pub fn accept(&self, rows: &[f32], ticks: usize) -> Result<(), StepError> {
        if self.lacks_statics {
            return Err(StepError::Statics { expected: self.model.file.graph.statics, found: 0 });
        }
        self.model.accept(rows, ticks)
    }

    fn accept_burst(&self, rows: &[f32], answers: &[f32]) -> Result<(), StepError> {
        let ticks = rows.len().div_ceil(self.model.inputs);
        self.accept(rows, ticks)?;
        let expected = ticks * self.model.plan.output.len;
        if answers.len() == expected {
            Ok(())
        } else {
            Err(StepError::Length { expected, found: answers.len() })
        }
    }

    /// Adds the host's memory that a tick writes, apart from the stream itself. It never moves.
    pub(crate) fn list_memory(&mut self, spans: &mut Spans) {
        spans.add(&self.answer[..]);
        spans.add(&self.wide_row[..]);
        if let Backend::Cpu(stream) = &mut self.backend {
            stream.list_memory(spans);
        }
    }
}
