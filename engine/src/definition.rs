//! A model file that has been checked and planned, and the checks that input passes before it changes a
//! stream.

use crate::error::StepError;
use attick_models::plan::Category;
use attick_models::{ModelFile, Plan, Split};
use std::collections::HashMap;

pub(crate) struct Definition {
    pub file: ModelFile,
    pub plan: Plan,
    /// The plan's input columns, less the static ones.
    pub inputs: usize,
    /// Those of the file, or else of its recipe. Empty if it has neither.
    pub input_names: Vec<String>,
    pub unanswered: usize,
    pub version: u64,
}

impl Definition {
    pub fn new(file: ModelFile, version: u64) -> Result<Self, attick_models::Error> {
        let plan = Plan::new(&file.graph, Split::NONE)?;
        let columns = plan.input.len;
        let outputs = plan.output.len;
        let inputs = columns - file.graph.statics;
        let unanswered = file.graph.unanswered();
        let expect = |what: &str, expected: usize, found: usize| match expected == found {
            true => Ok(()),
            false => Err(attick_models::Error::Model(format!("expected {expected} {what}, found {found}"))),
        };
        expect("output names", outputs, file.output_names.len())?;
        let ticks = (file.check.input.len() / columns).max(unanswered + 1);
        expect("numbers in the stored input", ticks * columns, file.check.input.len())?;
        expect("numbers in the stored answer", (ticks - unanswered) * outputs, file.check.answer.len())?;
        if !file.input_names.is_empty() {
            expect("input names", inputs, file.input_names.len())?;
        }
        let mut recipe_names = Vec::new();
        if let Some(recipe) = &file.recipe {
            let recipe = attick_market::Recipe::from_json(recipe)
                .map_err(|error| attick_models::Error::Model(error.to_string()))?;
            expect("columns from the feature recipe", inputs, recipe.width())?;
            if let Some(column) = plan.time_columns().find(|&column| recipe.time_at() != Some(column)) {
                return Err(attick_models::Error::Model(format!(
                    "the model reads the time from column {column} on, which in the feature recipe is {}. \
                     Put \"time\" there in `columns`",
                    recipe.column_names()[column]
                )));
            }
            recipe_names = recipe.column_names();
        }
        check_input_names(&file.input_names, &recipe_names).map_err(attick_models::Error::Model)?;
        let input_names = if file.input_names.is_empty() { recipe_names } else { file.input_names.clone() };
        Ok(Self { file, plan, inputs, input_names, unanswered, version })
    }

    /// Checks `ticks` rows, which lack the static inputs.
    #[inline]
    pub fn accept(&self, rows: &[f32], ticks: usize) -> Result<(), StepError> {
        let inputs = self.inputs;
        if rows.len() != ticks * inputs {
            return Err(StepError::Length { expected: ticks * inputs, found: rows.len() });
        }
        if !all_finite(rows)
            && let Some(at) = rows.iter().position(|x| !x.is_finite())
        {
            return Err(StepError::NotFinite { row: at / inputs, column: at % inputs, found: rows[at] });
        }
        for &Category { column, entries } in self.plan.categories.iter().filter(|each| each.column < inputs) {
            if let Some(row) =
                (0..ticks).find(|row| Category::entry(rows[row * inputs + column], entries).is_none())
            {
                return Err(StepError::Category { row, column, entries, found: rows[row * inputs + column] });
            }
        }
        Ok(())
    }

    pub fn accept_statics(&self, statics: &[f32]) -> Result<(), StepError> {
        let expected = self.file.graph.statics;
        if statics.len() != expected {
            return Err(StepError::Statics { expected, found: statics.len() });
        }
        for (index, &found) in statics.iter().enumerate() {
            let mut tables = self.plan.categories.iter().filter(|each| each.column == self.inputs + index);
            if !found.is_finite() || tables.any(|table| Category::entry(found, table.entries).is_none()) {
                return Err(StepError::Static { index, found });
            }
        }
        Ok(())
    }
}

#[inline]
pub fn all_finite(values: &[f32]) -> bool {
    // With no early exit this is a few vector instructions.
    values.iter().fold(true, |finite, value| finite & value.is_finite())
}

/// Each name must tell one input from the others, and none may contradict the recipe.
fn check_input_names(names: &[String], recipe_names: &[String]) -> Result<(), String> {
    let mut positions = HashMap::new();
    for (position, name) in names.iter().enumerate() {
        if name.trim().is_empty() {
            return Err(format!("expected a name for each input, found none for input {position}"));
        }
        if positions.insert(name, position).is_some() {
            return Err(format!("expected distinct input names, found {name:?} twice"));
        }
    }
    for (made_at, name) in recipe_names.iter().enumerate() {
        if let Some(named_at) = positions.get(name).filter(|&&named_at| named_at != made_at) {
            return Err(format!(
                "expected the input names in the recipe's order, found {name:?} as input {named_at}, \
                 where the recipe makes it as input {made_at}"
            ));
        }
    }
    Ok(())
}
