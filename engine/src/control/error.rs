//! Why an engine could not be made, or refused an operation.

use std::io;
use std::path::PathBuf;

use attick_market::{MarketError, RecipeError, WireFormat};
use attick_process::ThreadError;

use crate::journal::JournalError;
use crate::options::Device;
use crate::predictions::{MAX_NAME_BYTES, RingError};
use crate::tick::error::FORKED;

/// Why an engine could not be made, or refused an operation. It goes on as before.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum EngineError {
    /// The model could not be prepared on the device, or a stream of it could not be made.
    #[error(transparent)]
    Model(#[from] crate::error::Error),
    /// The model file's feature recipe is not valid.
    #[error(transparent)]
    Recipe(#[from] RecipeError),
    /// The books could not be given their memory, or a saved book could not be put back.
    #[error(transparent)]
    Market(#[from] MarketError),
    /// The ring that carries the predictions could not be made.
    #[error(transparent)]
    Ring(#[from] RingError),
    /// The journal could not be opened, read or begun.
    #[error(transparent)]
    Journal(#[from] JournalError),
    /// A number in the [`Config`](crate::Config) is zero or too large.
    #[error("{setting} must be from 1 to {most}, found {found}")]
    Setting {
        /// The field's name.
        setting: &'static str,
        /// The largest value that it may have.
        most: usize,
        /// The value that it had.
        found: usize,
    },
    /// The system refused a worker or one of the engine's background threads.
    #[error("cannot start a thread: {0}")]
    Thread(io::Error),
    /// This entry of `worker_cores` does not exist, or the process may not use it.
    #[error("cannot pin a thread to core {0}")]
    Core(usize),
    /// The id was never given out, or its symbol has been removed.
    #[error("no symbol has the id {0}")]
    UnknownSymbol(u32),
    /// A symbol of this name is being served. `find_symbol` gives its id.
    #[error("the symbol {0:?} has already been added")]
    DuplicateSymbol(String),
    /// The name has this many bytes, more than its place in the ring holds.
    #[error("expected a symbol name of at most {MAX_NAME_BYTES} bytes, found {0}")]
    NameLength(usize),
    /// Every place for a symbol is taken. Raise `max_symbols`, or remove a symbol.
    #[error(
        "{name:?} is one symbol more than the limit of {limit} (max_symbols, which a restart cannot change)"
    )]
    TooManySymbols {
        /// The symbol that was refused.
        name: String,
        /// The engine's `max_symbols`.
        limit: usize,
    },
    /// A model cannot replace, or be served beside, one that the engine has.
    #[error("the new model must have the same {what}: expected {expected}, found {found}")]
    Incompatible {
        /// What must be the same, such as the outputs.
        what: &'static str,
        /// The served model's.
        expected: String,
        /// The new model's.
        found: String,
    },
    /// A model takes one swap at a time. This many symbols have yet to change over.
    #[error("an earlier swap is still on trial, or has symbols to warm: {0}")]
    SwapUnderWay(usize),
    /// There is no swap to confirm or cancel.
    #[error("expected a swap that is under way, found none")]
    NoSwap,
    /// `roll_back` was called on a model that has never been swapped in for another.
    #[error("expected a swap to roll back, found that this model has replaced none")]
    NothingToRollBack,
    /// The engine already serves this many models, which is the most that it can.
    #[error("expected at most {0} models in one engine, found one more")]
    TooManyModels(usize),
    /// The handle was kept after `remove_model`.
    #[error("this handle's model has been removed from the engine")]
    ModelRemoved,
    /// `remove_model` was called on the model that the engine was made with.
    #[error("the engine's first model cannot be removed: swap it")]
    FirstModel,
    /// The handle or decoder belongs to a different engine.
    #[error("expected a handle on this engine, found one on another")]
    OtherEngine,
    /// A model with a basket was given static inputs, or an engine with two workers or more.
    #[error("a basket is one stream, so its model takes one worker at most, and no static inputs")]
    Basket,
    /// The model keeps no state for this symbol, since its basket does not name it.
    #[error("the symbol {0:?} is no member of the model's basket")]
    NoMember(String),
    /// A second checkpoint, or removing a model, must wait until the first is copied.
    #[error("a checkpoint is still being copied")]
    CheckpointUnderWay,
    /// A checkpoint or journal names the model with this version, and holds no weights of its own.
    #[error("expected the model {0:016x} among those given, found none with that version")]
    MissingModel(u64),
    /// The list of models was empty.
    #[error("expected a model to start the engine with, found none")]
    NoModel,
    /// The config differs from the recorded engine's in a setting that a restart cannot change.
    #[error("expected {expected} for {setting}, as in the engine that is resumed, found {found}")]
    OtherSetting {
        /// Which setting it is.
        setting: &'static str,
        /// The value in the checkpoint or journal.
        expected: usize,
        /// The value in the config.
        found: usize,
    },
    /// A journal or a checkpoint with the right checksums says what no engine could have done.
    #[error("the recorded engine makes no sense: {0}")]
    Inconsistent(&'static str),
    /// A saved state fits only the model that it came from.
    #[error("expected a state saved from model {expected:016x}, found one from model {found:016x}")]
    OtherModel {
        /// The version of the model that is served.
        expected: u64,
        /// The version that the state names.
        found: u64,
    },
    /// A saved state fits only its own symbol, unless it is [renamed](crate::SavedState::renamed).
    #[error(
        "expected a state saved from {expected:?}, found one from {found:?}; \
         rename the state if that is meant"
    )]
    OtherSymbol {
        /// The symbol that was to be restored.
        expected: String,
        /// The symbol that the state names.
        found: String,
    },
    /// The model reads deeper into the book than the feed goes.
    #[error("expected the {needed} levels that the model's features need, found a feed of {found}")]
    FeedLevels {
        /// The levels on each side that the model reads.
        needed: usize,
        /// The config's `feed_levels`.
        found: usize,
    },
    /// The feed of a [`Decoder`](crate::Decoder) has less than a model's features read.
    #[error("{problem}; the feed is that of a {format} decoder, and counts until that is freed")]
    PoorFeed {
        /// The decoder's format.
        format: WireFormat,
        /// What the features need, and what the feed has.
        problem: String,
    },
    /// A journal cannot be run again here, for want of the device that it was written on.
    #[error("the journal was written on {device}, and runs again only there: {cause}")]
    JournalsDevice {
        /// The journal's device.
        device: Device,
        /// Why the device cannot be used.
        cause: crate::error::Error,
    },
    /// A saved state or a checkpoint could not be read or written.
    #[error("{}: {cause}", path.display())]
    File {
        /// The file concerned.
        path: PathBuf,
        /// The system's error, or what is wrong with the content.
        cause: io::Error,
    },
    /// Bytes that are no saved state, or a damaged one.
    #[error(transparent)]
    State(io::Error),
    /// A tick thread has not taken up the earlier calls yet. Nothing was done: try again once it has.
    #[error("too many operations are waiting for the engine's next event or flush")]
    Busy,
    /// The engine has been dropped, or one of its workers has ended.
    #[error("the engine has stopped")]
    Stopped,
    /// The call was made in a forked child, which has none of the engine's threads.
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
