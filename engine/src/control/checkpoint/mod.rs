//! A checkpoint: all of an engine at one instant, from which another can go on.
//!
//! `take` has the shards copy it and writes it, `file` is its form on a disk, `reading` opens one, and
//! `load` builds an engine from it.

mod contents;
mod file;
mod load;
mod reading;
mod take;

pub use load::load;
pub use reading::Checkpoint;
pub use take::{PendingCheckpoint, begin};
