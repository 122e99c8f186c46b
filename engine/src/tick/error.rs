//! Why an event or a row was not handled.

use attick_market::MarketError;

use crate::error::StepError;

pub const FORKED: &str =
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
    #[error("the engine has served more than one feature recipe, so it takes market events and not rows")]
    RecipeChanged,
    /// The ticks concerned were published as `fault`.
    #[error(transparent)]
    Device(StepError),
    #[error("a worker thread has stopped")]
    WorkerStopped,
    #[error("{FORKED}")]
    Forked,
}
