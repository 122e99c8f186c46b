//! Why an event or a row was not handled.

use attick_market::MarketError;

use crate::error::StepError;

pub const FORKED: &str =
    "this process is a forked child, and the engine is its parent's: make an engine after the fork";

/// Why an event or row was not handled. Making one allocates nothing.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum TickError {
    /// The id was never given out, or its symbol has been removed.
    #[error("no symbol has the id {0}")]
    UnknownSymbol(u32),
    /// Nothing was taken: offer the same event again, or follow it with a gap, which is always taken.
    #[error("the worker's queue is full")]
    QueueFull,
    /// A `gap` tick has been published, and the symbol is in a gap until its next snapshot.
    #[error(transparent)]
    Book(#[from] MarketError),
    /// A ready row does not have one value for each of the model's inputs.
    #[error("expected a row of {expected} values, found {found}")]
    RowLength {
        /// The model's count of inputs.
        expected: usize,
        /// The row's length.
        found: usize,
    },
    /// An event was given, but the model does not say how a book becomes its inputs.
    #[error("the model has no feature recipe, so it takes rows and not market events")]
    NoRecipe,
    /// A ready row was given, but it cannot be right for every recipe that is served.
    #[error("the engine has served more than one feature recipe, so it takes market events and not rows")]
    RecipeChanged,
    /// The ticks concerned were published as `fault`.
    #[error(transparent)]
    Device(StepError),
    /// The symbol's worker has ended, so nothing more can be queued for it.
    #[error("a worker thread has stopped")]
    WorkerStopped,
    /// The call was made in a forked child, which has none of the engine's threads.
    #[error("{FORKED}")]
    Forked,
}
