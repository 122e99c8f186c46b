//! `attick verify`: a device against the float64 reference, and against the answer stored at export.

mod comparisons;
mod right_answers;
mod watcher;
mod way;

pub use comparisons::verify;
pub use watcher::Watcher;
