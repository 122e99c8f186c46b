//! The one way that attick writes a file: beside its place, renamed when whole, and only over its own work.
//!
//! A [`Target`] says where a file goes and what it may replace. A [`Draft`] is the file while it is written.

mod draft;
mod target;
#[cfg(test)]
mod tests;

pub use draft::{Draft, hidden_beside, write};
pub use target::{Access, Target, draft_beside, is_same_file};
