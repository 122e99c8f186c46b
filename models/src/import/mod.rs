//! Turns a trace of a PyTorch module into a graph that the planner takes.
//!
//! A trace is a [`Graph`](crate::Graph) of one call, with masks and position tables baked in for its length.
//! One pass simplifies it for both modes. Then `window/` fuses its attention, or `stream/` finds the rule
//! that holds at any length. A step cell is given a time axis first, and is then a stream.

mod builder;
mod cell;
mod hiding;
mod norms;
mod score_step;
mod simplify;
mod stream;
#[cfg(test)]
mod tests;
mod window;

pub use cell::import_cell;
pub use hiding::Hiding;
pub use stream::{ImportedStream, Refusal, import_stream};
pub use window::import_window;
