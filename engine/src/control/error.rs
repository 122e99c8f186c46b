//! Why an engine could not be made, or refused an operation.

use std::io;
use std::path::PathBuf;

use attick_market::{MarketError, RecipeError};
use attick_process::ThreadError;

use crate::journal::JournalError;
use crate::predictions::{MAX_NAME_BYTES, RingError};
use crate::tick::error::FORKED;

/// Why an engine could not be made, or refused an operation. It goes on as before.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum EngineError {
    #[error(transparent)]
    Model(#[from] crate::error::Error),
    #[error(transparent)]
    Recipe(#[from] RecipeError),
    #[error(transparent)]
    Market(#[from] MarketError),
    #[error(transparent)]
    Ring(#[from] RingError),
    #[error(transparent)]
    Journal(#[from] JournalError),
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
    #[error("an earlier swap is still on trial, or has symbols to warm: {0}")]
    SwapUnderWay(usize),
    #[error("expected a swap that is under way, found none")]
    NoSwap,
    #[error("expected a swap to roll back, found that this model has replaced none")]
    NothingToRollBack,
    #[error("expected at most {0} models in one engine, found one more")]
    TooManyModels(usize),
    #[error("this handle's model has been removed from the engine")]
    ModelRemoved,
    #[error("the engine's first model cannot be removed: swap it")]
    FirstModel,
    #[error("expected a handle on this engine, found one on another")]
    OtherEngine,
    #[error("a basket is one stream, so its model takes one worker at most, and no static inputs")]
    Basket,
    #[error("the symbol {0:?} is no member of the model's basket")]
    NoMember(String),
    #[error("a checkpoint is still being copied")]
    CheckpointUnderWay,
    #[error("expected the model {0:016x} among those given, found none with that version")]
    MissingModel(u64),
    #[error("expected a model to start the engine with, found none")]
    NoModel,
    #[error("expected {expected} for {setting}, as in the engine that is resumed, found {found}")]
    OtherSetting { setting: &'static str, expected: usize, found: usize },
    /// A journal or a checkpoint with the right checksums says what no engine could have done.
    #[error("the recorded engine makes no sense: {0}")]
    Inconsistent(&'static str),
    #[error("expected a state saved from model {expected:016x}, found one from model {found:016x}")]
    OtherModel { expected: u64, found: u64 },
    #[error(
        "expected a state saved from {expected:?}, found one from {found:?}; \
         rename the state if that is meant"
    )]
    OtherSymbol { expected: String, found: String },
    #[error("expected the {needed} levels that the model's features need, found a feed of {found}")]
    FeedLevels { needed: usize, found: usize },
    #[error("{}: {cause}", path.display())]
    File { path: PathBuf, cause: io::Error },
    /// Bytes that are no saved state, or a damaged one.
    #[error(transparent)]
    State(io::Error),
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
