//! What can go wrong with a model, and with a tick.

use std::path::PathBuf;

/// Why a model cannot be loaded or prepared, or a state saved or restored.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("{}: {problem}", path.display())]
    Load { path: PathBuf, problem: attick_models::Error },
    #[error(transparent)]
    Model(#[from] attick_models::Error),
    #[error(transparent)]
    Cuda(#[from] attick_cuda::Error),
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error(transparent)]
    Step(#[from] StepError),
    /// The device cannot do what was asked.
    #[error("{0}")]
    Unsupported(String),
}

/// Why ticks got no answer. All but the [faults](Self::is_fault) leave the stream as it was.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum StepError {
    #[error("expected {expected} numbers, found {found}")]
    Length { expected: usize, found: usize },
    #[error("row {row}, column {column}: expected a finite number, found {found}")]
    NotFinite { row: usize, column: usize, found: f32 },
    #[error(
        "row {row}, column {column}: expected a category or a piece of time from 0 to {}, found {found}",
        entries - 1
    )]
    Category { row: usize, column: usize, entries: usize, found: f32 },
    #[error("expected {expected} static inputs, found {found}")]
    Statics { expected: usize, found: usize },
    #[error("static input {index} is {found}, which is not finite or not one of its categories")]
    Static { index: usize, found: f32 },
    #[error("the workspace or batch was made by another runner, and does not fit the stream")]
    Workspace,
    /// The stream keeps failing until it is reset.
    #[error(transparent)]
    Device(#[from] attick_cuda::Fault),
    #[error("a forked child lacks the stream's helper threads: make the stream after the fork")]
    Forked,
    /// Every stream of the runner fails from then on.
    #[error("a bug in attick: one of the threads that share each tick has panicked")]
    Panicked,
}

impl StepError {
    /// Whether the device failed, and not the input.
    pub const fn is_fault(self) -> bool {
        matches!(self, Self::Device(_) | Self::Forked | Self::Panicked)
    }
}

impl From<attick_cpu::Fault> for StepError {
    fn from(fault: attick_cpu::Fault) -> Self {
        match fault {
            attick_cpu::Fault::Forked => Self::Forked,
            attick_cpu::Fault::Panicked => Self::Panicked,
        }
    }
}
