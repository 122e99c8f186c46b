//! What can go wrong with a model, and with a tick.

use std::path::PathBuf;

/// Why a model cannot be loaded or prepared, or a state saved or restored.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A model file could not be read, or failed its checks.
    #[error("{}: {problem}", path.display())]
    Load {
        /// The path as it was given.
        path: PathBuf,
        /// What was wrong with it.
        problem: attick_models::Error,
    },
    /// The model is damaged, or cannot be planned or run as asked.
    #[error(transparent)]
    Model(#[from] attick_models::Error),
    /// The GPU, its driver or the kernel compiler is missing or has failed.
    #[error(transparent)]
    Cuda(#[from] attick_cuda::Error),
    /// The system refused something that the device needs, such as memory or a thread.
    #[error(transparent)]
    Io(#[from] std::io::Error),
    /// A stream refused its input, or its device failed.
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
    /// A slice of inputs or answers has the wrong length.
    #[error("expected {expected} numbers, found {found}")]
    Length {
        /// The length that the model needs.
        expected: usize,
        /// The slice's length.
        found: usize,
    },
    /// An input is NaN or infinite.
    #[error("row {row}, column {column}: expected a finite number, found {found}")]
    NotFinite {
        /// Its row in the call, from 0.
        row: usize,
        /// Its place in the row, from 0.
        column: usize,
        /// Its value.
        found: f32,
    },
    /// An input that indexes an embedding lies outside that table.
    #[error(
        "row {row}, column {column}: expected a category or a piece of time from 0 to {}, found {found}",
        entries - 1
    )]
    Category {
        /// Its row in the call, from 0.
        row: usize,
        /// Its place in the row, from 0.
        column: usize,
        /// The length of the table.
        entries: usize,
        /// Its value.
        found: f32,
    },
    /// The wrong number of static inputs was given, or none for a model that has some.
    #[error("expected {expected} static inputs, found {found}")]
    Statics {
        /// How many the model takes.
        expected: usize,
        /// How many were given.
        found: usize,
    },
    /// A static input has a value that the model cannot take.
    #[error("static input {index} is {found}, which is not finite or not one of its categories")]
    Static {
        /// Its place among the static inputs, from 0.
        index: usize,
        /// Its value.
        found: f32,
    },
    /// A [`Workspace`](crate::Workspace) or [`Batch`](crate::Batch) serves only its own runner's streams.
    #[error("the workspace or batch was made by another runner, and does not fit the stream")]
    Workspace,
    /// The stream keeps failing until it is reset.
    #[error(transparent)]
    Device(#[from] attick_cuda::Fault),
    /// The stream shares each tick with threads that exist only in the parent process.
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
