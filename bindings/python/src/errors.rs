//! Which exception each error becomes.

use std::io;

use attick_replay::printable;
use pyo3::exceptions::{PyOSError, PyRuntimeError, PyValueError};
use pyo3::prelude::*;

use crate::keywords::in_python_terms;

pub fn raise(error: attick::Error) -> PyErr {
    let message = error.to_string();
    match error {
        attick::Error::Load { problem: attick_models::Error::Io(cause), .. } => {
            std::io::Error::new(cause.kind(), message).into()
        }
        attick::Error::Io(_) => PyOSError::new_err(message),
        attick::Error::Cuda(_) => PyRuntimeError::new_err(message),
        attick::Error::Step(error) if error.is_fault() => PyRuntimeError::new_err(message),
        _ => PyValueError::new_err(message),
    }
}

pub fn raise_any(error: anyhow::Error) -> PyErr {
    let message = in_python_terms(&printable(&format!("{error:#}")));
    let is_device_failure = |cause: &(dyn std::error::Error + 'static)| match cause.downcast_ref() {
        Some(attick::EngineError::Model(error)) => matches!(error, attick::Error::Cuda(_)),
        _ => false,
    };
    match error.downcast_ref::<io::Error>() {
        Some(cause) => io::Error::new(cause.kind(), message).into(),
        None if error.chain().any(is_device_failure) => PyRuntimeError::new_err(message),
        None => PyValueError::new_err(message),
    }
}

pub fn raise_from(error: impl Into<anyhow::Error>) -> PyErr {
    raise_any(error.into())
}
