//! Feature recipes.

use attick_market::Recipe;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

pub fn parse(recipe: &str) -> PyResult<Recipe> {
    Recipe::from_json(recipe).map_err(|error| PyValueError::new_err(error.to_string()))
}

/// Checks a recipe, and gives the names of its columns.
#[pyfunction]
pub fn feature_names(recipe: &str) -> PyResult<Vec<String>> {
    Ok(parse(recipe)?.column_names())
}
