//! One symbol's state.

use crate::history::History;
use crate::model::Definition;
use crate::{Error, StepError, Workspace, cpu};
use attick_models::State;
use attick_models::plan::Category;
use std::sync::Arc;

/// Takes a symbol's ticks in order and answers each.
pub struct Stream {
    model: Arc<Definition>,
    backend: Backend,

    answer: Vec<f32>,
}

pub(crate) enum Backend {
    Cpu(cpu::Stream),
    Cuda(attick_cuda::Stream),
    Reference(History),
}

impl Stream {
    pub(crate) fn new(model: Arc<Definition>, backend: Backend) -> Self {
        Self { answer: vec![0.0; model.plan.output.len], model, backend }
    }

    /// Answers one tick, with no allocation, lock or system call. It needs 40 kB of stack.
    #[inline]
    pub fn step(&mut self, row: &[f32]) -> Result<&[f32], StepError> {
        self.accept(row, 1)?;
        match &mut self.backend {
            Backend::Cpu(stream) => stream.step(row, &mut self.answer),
            Backend::Cuda(stream) => stream.step(row, &mut self.answer)?,
            Backend::Reference(history) => history.run(&self.model, row, &mut self.answer),
        }
        Ok(&self.answer)
    }

    /// Answers many ticks, several times faster than by steps. It takes all of the rows or none.
    pub fn run(&mut self, rows: &[f32], answers: &mut [f32]) -> Result<(), StepError> {
        self.accept_burst(rows, answers)?;
        match &mut self.backend {
            Backend::Cpu(stream) => {
                stream.run(rows, answers, Workspace::new(stream.burst_scratch_bytes()).0.bytes())
            }
            Backend::Cuda(stream) => stream.run(rows, answers)?,
            Backend::Reference(history) => history.run(&self.model, rows, answers),
        }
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
        let (plan, scratch) = (&self.model.plan, workspace.0.bytes());
        match &mut self.backend {
            Backend::Cpu(stream) if scratch.len() < stream.burst_scratch_bytes() => {
                return Err(StepError::Workspace);
            }
            Backend::Cpu(stream) => stream.run(rows, answers, scratch),
            // A launch is a system call, so a backlog goes through the resident kernel.
            Backend::Cuda(stream) => {
                for (row, answer) in rows.chunks(plan.input.len).zip(answers.chunks_mut(plan.output.len)) {
                    stream.step(row, answer)?;
                }
            }
            Backend::Reference(history) => history.run(&self.model, rows, answers),
        }
        Ok(())
    }

    /// The answers to `rows`, tick by tick where the device has a path for single ticks.
    pub fn step_through(&mut self, rows: &[f32]) -> Result<Vec<f32>, StepError> {
        let (inputs, outputs) = (self.model.plan.input.len, self.model.plan.output.len);
        let mut answers = vec![0.0; rows.len().div_ceil(inputs) * outputs];
        self.accept_burst(rows, &answers)?;
        if let Backend::Reference(history) = &mut self.backend {
            history.run(&self.model, rows, &mut answers);
        } else {
            for (row, answer) in rows.chunks(inputs).zip(answers.chunks_mut(outputs)) {
                answer.copy_from_slice(self.step(row)?);
            }
        }
        Ok(answers)
    }

    /// Forgets every tick, in constant time.
    pub fn reset(&mut self) {
        match &mut self.backend {
            Backend::Cpu(stream) => stream.position = 0,
            Backend::Cuda(stream) => stream.reset(),
            Backend::Reference(history) => *history = History::default(),
        }
    }

    /// The ticks taken since the start or the last reset.
    pub fn position(&self) -> u64 {
        match &self.backend {
            Backend::Cpu(stream) => stream.position,
            Backend::Cuda(stream) => stream.position(),
            Backend::Reference(history) => history.position,
        }
    }

    /// A copy of all that the stream remembers, which any CPU or GPU stream of the same model can restore.
    pub fn state(&mut self) -> Result<State, Error> {
        match &mut self.backend {
            Backend::Cpu(stream) => Ok(stream.state()),
            Backend::Cuda(stream) => Ok(stream.state()?),
            Backend::Reference(_) => Err(no_state()),
        }
    }

    /// A state that does not fit is refused, and the stream stays as it was.
    pub fn restore(&mut self, state: &State) -> Result<(), Error> {
        match &mut self.backend {
            Backend::Cpu(stream) => Ok(stream.restore(state)?),
            Backend::Cuda(stream) => Ok(stream.restore(state)?),
            Backend::Reference(_) => Err(no_state()),
        }
    }

    /// Checks `ticks` rows as `step` and `run` do, without taking them.
    #[inline]
    pub fn accept(&self, rows: &[f32], ticks: usize) -> Result<(), StepError> {
        let plan = &self.model.plan;
        let inputs = plan.input.len;
        if rows.len() != ticks * inputs {
            return Err(StepError::Length { expected: ticks * inputs, found: rows.len() });
        }
        // The first test has no early exit, so that it vectorises.
        if rows.iter().fold(false, |any, x| any | !x.is_finite())
            && let Some(at) = rows.iter().position(|x| !x.is_finite())
        {
            return Err(StepError::NotFinite { row: at / inputs, column: at % inputs, found: rows[at] });
        }
        for &Category { column, entries } in &plan.categories {
            if let Some(row) =
                (0..ticks).find(|row| Category::entry(rows[row * inputs + column], entries).is_none())
            {
                return Err(StepError::Category { row, column, entries, found: rows[row * inputs + column] });
            }
        }
        Ok(())
    }

    fn accept_burst(&self, rows: &[f32], answers: &[f32]) -> Result<(), StepError> {
        let ticks = rows.len().div_ceil(self.model.plan.input.len);
        self.accept(rows, ticks)?;
        let expected = ticks * self.model.plan.output.len;
        if answers.len() == expected {
            Ok(())
        } else {
            Err(StepError::Length { expected, found: answers.len() })
        }
    }
}

fn no_state() -> Error {
    Error::Unsupported("the reference has no cache to save or restore: use the cpu or cuda device".into())
}
