//! One symbol's state.

mod accept;
mod window;

pub(crate) use accept::all_finite;

use crate::history::History;
use crate::model::Definition;
use crate::{Error, StepError, Workspace};
use attick_cpu as cpu;
use attick_models::State;
use attick_process::Spans;
use std::sync::Arc;

/// Takes a symbol's ticks in order and answers each.
pub struct Stream {
    model: Arc<Definition>,
    backend: Backend,
    answer: Vec<f32>,
    /// Room for a window model's tick, followed by its static inputs.
    wide_row: Vec<f32>,
    lacks_statics: bool,
}

pub(crate) enum Backend {
    Cpu(cpu::Stream),
    Cuda(attick_cuda::Stream),
    Reference(History),
}

impl Stream {
    pub(crate) fn new(model: Arc<Definition>, backend: Backend) -> Self {
        let (answer, wide_row) =
            (vec![f32::NAN; model.plan.output.len], vec![f32::NAN; model.plan.input.len]);
        Self { answer, wide_row, lacks_statics: model.file.graph.statics > 0, model, backend }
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
        match &mut self.backend {
            Backend::Cpu(stream) => stream.step(row, &mut self.answer)?,
            Backend::Cuda(stream) => stream.step(row, &mut self.answer)?,
            Backend::Reference(history) => history.run(&self.model, row, &mut self.answer),
        }
        Ok(&self.answer)
    }

    /// Answers many ticks, in stream mode several times faster than by steps. It takes all of the rows or none.
    pub fn run(&mut self, rows: &[f32], answers: &mut [f32]) -> Result<(), StepError> {
        self.accept_burst(rows, answers)?;
        if self.is_window() {
            return self.slide_through(rows, answers);
        }
        match &mut self.backend {
            Backend::Cpu(stream) => {
                stream.run(rows, answers, Workspace::new(stream.burst_scratch_bytes()).0.bytes())?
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
        if self.is_window() {
            return self.slide_through(rows, answers);
        }
        let (plan, scratch) = (&self.model.plan, workspace.0.bytes());
        match &mut self.backend {
            Backend::Cpu(stream) if scratch.len() < stream.burst_scratch_bytes() => {
                return Err(StepError::Workspace);
            }
            Backend::Cpu(stream) => stream.run(rows, answers, scratch)?,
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

    /// The answers to `rows`, as spaced ticks where the device has a path for single ticks.
    pub fn step_through(&mut self, rows: &[f32]) -> Result<Vec<f32>, StepError> {
        let (inputs, outputs) = (self.model.inputs, self.model.plan.output.len);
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

    /// Forgets every tick, but not the static inputs, in constant time.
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
        self.accept(&[], 0)?;
        let mut state = match &mut self.backend {
            Backend::Cpu(stream) => stream.check_team().map(|()| stream.state()).map_err(StepError::from)?,
            Backend::Cuda(stream) => stream.state()?,
            Backend::Reference(_) => return Err(no_state()),
        };
        // The rings hold values that were worked out from the static inputs, so those go with them.
        state.rings.extend((!self.statics().is_empty()).then(|| self.statics().to_vec()));
        Ok(state)
    }

    /// A state that does not fit, or has other static inputs than were given, is refused, and the stream
    /// stays as it was.
    pub fn restore(&mut self, state: &State) -> Result<(), Error> {
        if self.model.file.graph.statics == 0 {
            return self.restore_rings(state);
        }
        let mut state = state.clone();
        let (given, saved) = (self.statics(), state.rings.pop().unwrap_or_default());
        self.accept_statics(&saved)?;
        if !given.is_empty() && given != saved {
            let problem = format!("expected a state saved with the static inputs {given:?}, found {saved:?}");
            return Err(Error::Unsupported(problem));
        }
        self.restore_rings(&state)?;
        self.keep_statics(&saved);
        Ok(())
    }

    /// Adds the host's memory that a tick writes, apart from the stream itself. It never moves.
    pub(crate) fn list_memory(&mut self, spans: &mut Spans) {
        spans.add(&self.answer[..]);
        spans.add(&self.wide_row[..]);
        if let Backend::Cpu(stream) = &mut self.backend {
            stream.list_memory(spans);
        }
    }

    fn restore_rings(&mut self, state: &State) -> Result<(), Error> {
        match &mut self.backend {
            Backend::Cpu(stream) => Ok(stream.restore(state)?),
            Backend::Cuda(stream) => Ok(stream.restore(state)?),
            Backend::Reference(_) => Err(no_state()),
        }
    }
}

fn no_state() -> Error {
    Error::Unsupported("the reference has no cache to save or restore: use the cpu or cuda device".into())
}
