//! One feed through an engine.

mod consumer;
mod feeder;
mod files;
mod replay;
mod sizes;
mod timer;

pub(crate) use feeder::{Feeder, Observer, PROGRESS_EVERY};
pub use files::FileSettings;
pub use replay::{Replay, Replayed};
pub(crate) use sizes::throughput_batch;
pub use sizes::{MAX_BATCH, config};
