//! Times as text, read as a recipe reads them.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

/// The nanoseconds in a time such as "100ms".
#[pyfunction]
pub fn duration_ns(text: &str) -> PyResult<i64> {
    attick_market::parse_duration_ns(text).map_err(|error| PyValueError::new_err(error.to_string()))
}
