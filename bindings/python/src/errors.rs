//! Which exception each error becomes.

use std::io;

use attick_replay::printable;
use pyo3::exceptions::{PyOSError, PyRuntimeError, PyValueError};
use pyo3::prelude::*;

/// The command's options that messages offer as a way out, and what Python calls them.
const KEYWORDS: [(&str, &str); 7] = [
    ("give --overwrite", "pass overwrite=True"),
    ("--static:", "static:"),
    ("with --static", "with static="),
    ("with --symbol", "with symbols="),
    ("--max-symbols", "max_symbols="),
    ("with --merge", "with merge=True"),
    ("--extra", "extra="),
];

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
    let message = printable(&format!("{error:#}")).into_owned();
    let message =
        KEYWORDS.iter().fold(message, |message, (option, keyword)| message.replace(option, keyword));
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
