//! A feed through an engine.

mod feeder;
mod sizes;
mod timer;

pub use feeder::{Feeder, PROGRESS_EVERY};
pub use sizes::{MAX_BATCH, config, throughput_batch};
