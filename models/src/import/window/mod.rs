//! Turns the simplified trace of a window model into a window graph, with its attention fused.
//!
//! Layouts stay as they were traced, since the planner dissolves them.

mod attention;
mod graph;
mod score_path;

pub use graph::import_window;
