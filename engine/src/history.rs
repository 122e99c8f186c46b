//! The reference as a device: it keeps the rows that can still matter and recomputes from them.

use crate::definition::Definition;
use crate::error::{Error, StepError};
use attick_models::device::DeviceStream;
use attick_models::{State, reference};
use std::sync::Arc;

/// Bounds the reference's memory on a long run.
const TICKS_AT_ONCE: usize = 1 << 13;

pub struct History {
    model: Arc<Definition>,
    rows: Vec<f32>,
    position: u64,
}

impl History {
    pub const fn new(model: Arc<Definition>) -> Self {
        Self { model, rows: Vec::new(), position: 0 }
    }

    /// Fills `answers` with the last that the rows in hand give.
    fn answer(&self, answers: &mut [f32]) {
        let all =
            reference::evaluate(&self.model.file.graph, &self.rows).expect("the graph has been planned");
        answers.iter_mut().rev().zip(all.data.iter().rev()).for_each(|(answer, &x)| *answer = x as f32);
    }

    fn keep_last(&mut self, ticks: usize) {
        self.rows.drain(..self.rows.len().saturating_sub(ticks * self.model.plan.input.len));
    }
}

impl DeviceStream for History {
    type Fault = StepError;
    type Error = Error;

    fn position(&self) -> u64 {
        self.position
    }

    fn reset(&mut self) {
        self.rows.clear();
        self.position = 0;
    }

    fn step(&mut self, row: &[f32], answer: &mut [f32]) -> Result<(), StepError> {
        if self.model.plan.window.is_none() {
            return self.run(row, answer);
        }
        self.skip(row)?;
        self.answer(answer);
        Ok(())
    }

    fn skip(&mut self, row: &[f32]) -> Result<(), StepError> {
        self.keep_last(self.model.unanswered);
        self.rows.extend(row);
        self.position += 1;
        Ok(())
    }

    fn run(&mut self, rows: &[f32], answers: &mut [f32]) -> Result<(), StepError> {
        let inputs = self.model.plan.input.len;
        let outputs = self.model.plan.output.len;
        if self.model.plan.window.is_some() {
            let mut ticks = rows.chunks(inputs).zip(answers.chunks_mut(outputs));
            return ticks.try_for_each(|(row, answer)| self.step(row, answer));
        }
        let kept = self.model.plan.memory().map(|ticks| ticks as usize - 1);
        let ticks = kept.map_or(answers.len().max(1), |kept| TICKS_AT_ONCE.max(kept));
        for (rows, answers) in rows.chunks(ticks * inputs).zip(answers.chunks_mut(ticks * outputs)) {
            self.rows.extend(rows);
            self.answer(answers);
            kept.into_iter().for_each(|kept| self.keep_last(kept));
            self.position += (rows.len() / inputs) as u64;
        }
        Ok(())
    }

    fn work_ahead(&mut self) -> Result<(), StepError> {
        Ok(())
    }

    fn state(&mut self) -> Result<State, Error> {
        Err(no_state())
    }

    fn restore(&mut self, _: &State) -> Result<(), Error> {
        Err(no_state())
    }
}

fn no_state() -> Error {
    Error::Unsupported("the reference has no cache to save or restore: use the cpu or cuda device".into())
}
