//! Attention weights as NumPy arrays.

use attick_models::reference;
use numpy::ndarray::Axis;
use numpy::{IntoPyArray, PyArrayDyn, PyArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

/// Some tens of milliseconds of logarithms.
const WEIGHTS_BETWEEN_CHECKS: usize = 1 << 20;

pub type Layers<'py> = Vec<Bound<'py, PyArrayDyn<f64>>>;

/// `[heads, queries, keys]` for each layer, less the middle axis if it is known to be `one_query`.
pub fn layers(
    py: Python<'_>,
    found: Vec<reference::AttentionWeights>,
    one_query: bool,
) -> PyResult<Layers<'_>> {
    let array = |reference::AttentionWeights { mut weights, .. }| {
        if one_query {
            weights.shape.remove(1);
        }
        weights.data.into_pyarray(py).reshape(weights.shape)
    };
    found.into_iter().map(array).collect()
}

/// The entropy in nats of each row of attention weights: 0 if one tick has them all, ln n if n share them
/// evenly.
#[pyfunction]
pub fn entropy<'py>(py: Python<'py>, weights: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyArrayDyn<f64>>> {
    // A view's strides may not be whole numbers of floats, as in a field of packed records.
    let weights = py.import("numpy")?.call_method1("require", (weights, "float64", "CAE"))?;
    let weights = weights.cast_into::<PyArrayDyn<f64>>()?.try_into_readonly()?;
    let weights = weights.as_array();
    let last = weights
        .ndim()
        .checked_sub(1)
        .ok_or_else(|| PyValueError::new_err("expected rows of weights, found one number"))?;
    let mut unchecked = 0;
    let mut signalled = Ok(());
    let entropies = weights.map_axis(Axis(last), |row| {
        unchecked += row.len();
        if unchecked >= WEIGHTS_BETWEEN_CHECKS && signalled.is_ok() {
            unchecked = 0;
            signalled = py.check_signals();
        }
        if signalled.is_ok() { reference::entropy(row.iter().copied()) } else { f64::NAN }
    });
    signalled.map(|()| entropies.into_pyarray(py))
}
