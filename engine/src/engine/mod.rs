//! The engine as its feeding thread sees it.
//!
//! `parts` is what an [`Engine`] is made of. Each other file adds the methods for one job.

mod answers;
mod idle;
mod inputs;
mod parts;
mod resumed;
mod start;
mod waiting;

pub use parts::Engine;
