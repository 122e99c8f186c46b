//! The loads that `attick bench` times. Each first checks the device against the model's stored answer.

mod sampling;
mod sparse;
mod subject;
mod symbols;
mod warm;
mod work;

pub use sparse::{SparseTimes, time_sparse};
pub use symbols::{OpeningTimes, SymbolTimes, time_opening, time_symbols};
pub use warm::{StepTimes, time_steps};
