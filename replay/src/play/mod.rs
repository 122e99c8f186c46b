//! One feed through an engine.

mod consumer;
mod feeder;
mod files;
mod replay;
mod sizes;
mod timer;

pub(crate) use feeder::{Feeder, PROGRESS_EVERY};
pub use files::FileSettings;
pub use replay::{Replay, Replayed};
pub use sizes::MAX_BATCH;
pub(crate) use sizes::{config, throughput_batch};
