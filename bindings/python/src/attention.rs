//! Attention weights as NumPy arrays.

use crate::model::raise;
use attick::AttentionProbe;
use attick_models::reference;
use numpy::ndarray::Axis;
use numpy::{AllowTypeChange, IntoPyArray, PyArrayDyn, PyArrayLikeDyn, PyArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

pub type Layers<'py> = Vec<Bound<'py, PyArrayDyn<f64>>>;

/// `[heads, queries, keys]` for each layer, less the middle axis if it is known to be `one_query`.
pub fn layers<'py>(py: Python<'py>, probe: &mut AttentionProbe, one_query: bool) -> PyResult<Layers<'py>> {
    let found = py.detach(|| probe.weights()).map_err(raise)?;
    let array = |reference::AttentionWeights { mut weights, .. }| {
        if one_query {
            weights.shape.remove(1);
        }
        weights.data.into_pyarray(py).reshape(weights.shape)
    };
    found.into_iter().map(array).collect()
}

/// The entropy in nats of each row of attention weights: 0 if one tick has them all, ln n if n share them evenly.
#[pyfunction]
pub fn entropy<'py>(
    py: Python<'py>,
    weights: PyArrayLikeDyn<'py, f64, AllowTypeChange>,
) -> PyResult<Bound<'py, PyArrayDyn<f64>>> {
    let weights = weights.as_array();
    let last = weights
        .ndim()
        .checked_sub(1)
        .ok_or_else(|| PyValueError::new_err("expected rows of weights, found one number"))?;
    Ok(weights.map_axis(Axis(last), |row| reference::entropy(row.iter().copied())).into_pyarray(py))
}
