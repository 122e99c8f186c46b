//! What can go wrong on a GPU.

/// Why a model cannot be set up on a GPU, or its state moved.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The model cannot be planned, or a state is not one of its own.
    #[error(transparent)]
    Model(#[from] attick_models::Error),
    /// The driver, a card or the compiler is missing.
    #[error("{0}")]
    Unavailable(String),
    /// The model or its streams do not fit the card.
    #[error("{0}")]
    Limit(String),
    /// NVRTC refused the generated source.
    #[error("the kernel did not compile: {0}")]
    Compile(String),
    /// A call to the driver or to NVRTC failed.
    #[error("{call} failed with {code}")]
    Driver {
        /// The function's name.
        call: &'static str,
        /// The driver's or the compiler's name for the error.
        code: String,
    },
    /// The card did not answer.
    #[error(transparent)]
    Fault(#[from] Fault),
}

/// Why a tick has no answer. The stream then fails until it is reset or restored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    /// No answer came within [`Options::deadline`](crate::Options::deadline).
    #[error("the GPU did not answer before the deadline")]
    Deadline,
    /// Lasts as long as the runner: a reset does not help. A runner is also lost to a forked child.
    #[error("the GPU was lost, or this process was forked from the one that has it")]
    Lost,
}
