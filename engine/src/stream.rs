//! One symbol's state.

use crate::history::History;
use crate::model::Definition;
use crate::{Error, StepError, Workspace, cpu};
use attick_models::plan::Category;
use attick_models::{Mode, State};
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

    fn keep_statics(&mut self, statics: &[f32]) {
        self.wide_row[self.model.inputs..].copy_from_slice(statics);
        self.lacks_statics = false;
    }

    /// Whether the last tick had an answer. A window model gives none until its window is full.
    #[inline]
    pub fn has_answer(&self) -> bool {
        self.position() > self.model.unanswered as u64
    }

    #[inline]
    fn is_window(&self) -> bool {
        self.model.file.graph.mode == Mode::Window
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
            Backend::Cpu(stream) => stream.step(row, &mut self.answer),
            Backend::Cuda(stream) => stream.step(row, &mut self.answer)?,
            Backend::Reference(history) => history.run(&self.model, row, &mut self.answer),
        }
        Ok(&self.answer)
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
    fn slide(&mut self, row: &[f32], wants_answer: bool) -> Result<(), StepError> {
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

    fn slide_through(&mut self, rows: &[f32], answers: &mut [f32]) -> Result<(), StepError> {
        for (row, answer) in rows.chunks(self.model.inputs).zip(answers.chunks_mut(self.answer.len())) {
            self.slide(row, true)?;
            answer.copy_from_slice(&self.answer);
        }
        Ok(())
    }

    /// Answers many ticks, in stream mode several times faster than by steps. It takes all of the rows or none.
    pub fn run(&mut self, rows: &[f32], answers: &mut [f32]) -> Result<(), StepError> {
        self.accept_burst(rows, answers)?;
        if self.is_window() {
            return self.slide_through(rows, answers);
        }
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
        if self.is_window() {
            return self.slide_through(rows, answers);
        }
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
            Backend::Cpu(stream) => stream.state(),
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

    fn restore_rings(&mut self, state: &State) -> Result<(), Error> {
        match &mut self.backend {
            Backend::Cpu(stream) => Ok(stream.restore(state)?),
            Backend::Cuda(stream) => Ok(stream.restore(state)?),
            Backend::Reference(_) => Err(no_state()),
        }
    }

    /// Checks `ticks` rows as `step` and `run` do, without taking them.
    #[inline]
    pub fn accept(&self, rows: &[f32], ticks: usize) -> Result<(), StepError> {
        let (plan, inputs) = (&self.model.plan, self.model.inputs);
        if self.lacks_statics {
            return Err(StepError::Statics { expected: plan.input.len - inputs, found: 0 });
        }
        if rows.len() != ticks * inputs {
            return Err(StepError::Length { expected: ticks * inputs, found: rows.len() });
        }
        // The first test has no early exit, so that it vectorises.
        if rows.iter().fold(false, |any, x| any | !x.is_finite())
            && let Some(at) = rows.iter().position(|x| !x.is_finite())
        {
            return Err(StepError::NotFinite { row: at / inputs, column: at % inputs, found: rows[at] });
        }
        for &Category { column, entries } in plan.categories.iter().filter(|each| each.column < inputs) {
            if let Some(row) =
                (0..ticks).find(|row| Category::entry(rows[row * inputs + column], entries).is_none())
            {
                return Err(StepError::Category { row, column, entries, found: rows[row * inputs + column] });
            }
        }
        Ok(())
    }

    fn accept_statics(&self, statics: &[f32]) -> Result<(), StepError> {
        let (model, expected) = (&*self.model, self.model.file.graph.statics);
        if statics.len() != expected {
            return Err(StepError::Statics { expected, found: statics.len() });
        }
        for (index, &found) in statics.iter().enumerate() {
            let mut tables = model.plan.categories.iter().filter(|each| each.column == model.inputs + index);
            if !found.is_finite() || tables.any(|table| Category::entry(found, table.entries).is_none()) {
                return Err(StepError::Static { index, found });
            }
        }
        Ok(())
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
}

fn no_state() -> Error {
    Error::Unsupported("the reference has no cache to save or restore: use the cpu or cuda device".into())
}
