//! What can go wrong in an engine.

use std::io;
use std::path::PathBuf;

use attick_market::{MarketError, RecipeError};
use attick_process::ThreadError;

use crate::StepError;
use crate::ring::{MAX_NAME_BYTES, RingError};

const FORKED: &str =
    "this process is a forked child, and the engine is its parent's: make an engine after the fork";

/// Why an event or row was not handled. Making one allocates nothing.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum TickError {
    #[error("no symbol has the id {0}")]
    UnknownSymbol(u32),
    /// Nothing was taken: offer the same event again, or follow it with a gap, which is always taken.
    #[error("the worker's queue is full")]
    QueueFull,
    /// A `gap` tick has been published, and the symbol is in a gap until its next snapshot.
    #[error(transparent)]
    Book(#[from] MarketError),
    #[error("expected a row of {expected} values, found {found}")]
    RowLength { expected: usize, found: usize },
    #[error("the model has no feature recipe, so it takes rows and not market events")]
    NoRecipe,
    #[error("a swap changed the feature recipe, so the engine takes market events and not rows")]
    RecipeChanged,
    /// The ticks concerned were published as `fault`.
    #[error(transparent)]
    Device(StepError),
    #[error("a worker thread has stopped")]
    WorkerStopped,
    #[error("{FORKED}")]
    Forked,
}

/// Why an engine could not be made, or refused an operation. It goes on as before.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum EngineError {
    #[error(transparent)]
    Model(#[from] crate::Error),
    #[error(transparent)]
    Recipe(#[from] RecipeError),
    #[error(transparent)]
    Market(#[from] MarketError),
    #[error(transparent)]
    Ring(#[from] RingError),
    #[error("{setting} must be from 1 to {most}, found {found}")]
    Setting { setting: &'static str, most: usize, found: usize },
    #[error("cannot start a thread: {0}")]
    Thread(io::Error),
    #[error("cannot pin a thread to core {0}")]
    Core(usize),
    #[error("no symbol has the id {0}")]
    UnknownSymbol(u32),
    #[error("the symbol {0:?} has already been added")]
    DuplicateSymbol(String),
    #[error("expected a symbol name of at most {MAX_NAME_BYTES} bytes, found {0}")]
    NameLength(usize),
    #[error("{name:?} is one symbol more than the limit of {limit}")]
    TooManySymbols { name: String, limit: usize },
    #[error("the new model must have the same {what}: expected {expected}, found {found}")]
    Incompatible { what: &'static str, expected: String, found: String },
    #[error("an earlier swap still has {0} symbols to warm")]
    SwapUnderWay(usize),
    #[error("expected a state saved from model {expected:016x}, found one from model {found:016x}")]
    OtherModel { expected: u64, found: u64 },
    #[error(
        "expected a state saved from {expected:?}, found one from {found:?}; rename the state if that is meant"
    )]
    OtherSymbol { expected: String, found: String },
    #[error("expected the {needed} levels that the model's features need, found a feed of {found}")]
    FeedLevels { needed: usize, found: usize },
    #[error("{}: {cause}", path.display())]
    File { path: PathBuf, cause: io::Error },
    #[error("too many operations are waiting for the engine's next event or flush")]
    Busy,
    #[error("the engine has stopped")]
    Stopped,
    #[error("{FORKED}")]
    Forked,
}

impl From<ThreadError> for EngineError {
    fn from(error: ThreadError) -> Self {
        match error {
            ThreadError::Start(cause) => Self::Thread(cause),
            ThreadError::Core(core) => Self::Core(core),
        }
    }
}
