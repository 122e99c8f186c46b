//! The checks that input passes before it can change a stream.

use super::Stream;
use crate::StepError;
use attick_models::plan::Category;

#[inline]
pub fn all_finite(values: &[f32]) -> bool {
    // With no early exit this is a few vector instructions.
    values.iter().fold(true, |finite, value| finite & value.is_finite())
}

impl Stream {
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
        if !all_finite(rows)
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

    pub(super) fn accept_statics(&self, statics: &[f32]) -> Result<(), StepError> {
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

    pub(super) fn accept_burst(&self, rows: &[f32], answers: &[f32]) -> Result<(), StepError> {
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
