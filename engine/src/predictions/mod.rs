//! The prediction ring: writers that never wait, and any number of readers, in this process or another, that
//! each see every prediction or learn exactly how many they missed.
//!
//! Each writing thread has a lane of its own. A symbol stays in one lane, so its predictions stay in order.

mod file;
mod lane;
mod layout;
mod name;
mod prediction;
mod publisher;
mod subscriber;

use std::io;
use std::path::PathBuf;
use std::sync::atomic;

pub use layout::{MAX_NAME_BYTES, Shape};
pub use prediction::{Prediction, now_ns};
pub use publisher::{Publisher, Ring, Withdrawal};
pub use subscriber::{Received, Subscriber, Writer};

/// Why a ring could not be made or opened.
#[derive(Debug, thiserror::Error)]
pub enum RingError {
    #[error("a ring's {what} must be from {least} to {most}, found {found}")]
    Size { what: &'static str, least: usize, most: usize, found: usize },
    #[error("cannot map {bytes} bytes for the ring: {cause}")]
    Memory { bytes: usize, cause: io::Error },
    #[error("{}: {cause}", path.display())]
    File { path: PathBuf, cause: io::Error },
}
