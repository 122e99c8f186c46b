//! Turns a trace of a PyTorch module into a graph that the planner takes.

pub mod stream;
pub mod window;
