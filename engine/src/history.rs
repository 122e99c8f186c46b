//! The reference as a device: it keeps the rows that can still matter and recomputes from them.

use crate::model::Definition;
use attick_models::reference;

/// Bounds the reference's memory on a long run.
const TICKS_AT_ONCE: usize = 1 << 13;

#[derive(Default)]
pub struct History {
    rows: Vec<f32>,
    pub position: u64,
}

impl History {
    /// Takes a window model's tick, and answers it if there is an `answer` to fill.
    pub fn slide(&mut self, model: &Definition, row: &[f32], answer: Option<&mut [f32]>) {
        self.rows.drain(..self.rows.len().saturating_sub(model.unanswered * row.len()));
        self.rows.extend(row);
        self.position += 1;
        if let Some(answer) = answer {
            let right = reference::evaluate(&model.file.graph, &self.rows).expect("a full window fits");
            answer.iter_mut().zip(right.data).for_each(|(answer, x)| *answer = x as f32);
        }
    }

    pub fn run(&mut self, model: &Definition, rows: &[f32], answers: &mut [f32]) {
        let (inputs, outputs) = (model.plan.input.len, model.plan.output.len);
        let kept = model.plan.memory().map(|ticks| ticks as usize - 1);
        let ticks = kept.map_or(answers.len().max(1), |kept| TICKS_AT_ONCE.max(kept));
        for (rows, answers) in rows.chunks(ticks * inputs).zip(answers.chunks_mut(ticks * outputs)) {
            self.rows.extend(rows);
            let all = reference::evaluate(&model.file.graph, &self.rows)
                .expect("a planned graph fits any whole rows")
                .data;
            answers.iter_mut().rev().zip(all.iter().rev()).for_each(|(answer, &x)| *answer = x as f32);
            self.rows.drain(..kept.map_or(0, |kept| self.rows.len().saturating_sub(kept * inputs)));
            self.position += (rows.len() / inputs) as u64;
        }
    }
}
