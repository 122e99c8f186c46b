//! A checkpoint: all of an engine at one instant, from which another can go on.
//!
//! `take` has the shards copy it and writes it, `file` is its form on a disk, and `load` builds an engine
//! from it.

mod contents;
mod file;
mod load;
mod take;

pub use contents::Checkpoint;
pub use load::load;
pub use take::{PendingCheckpoint, begin};
