//! Hands a graph to the planner of its mode.

use super::program::Plan;
use super::stream::{self, Split};
use super::window;
use crate::{Error, Graph, Mode};

impl Plan {
    /// Plans a graph, or names the operation that its mode cannot run. A window takes one worker.
    pub fn new(graph: &Graph, split: Split) -> Result<Self, Error> {
        match graph.mode {
            Mode::Stream => stream::plan(graph, split),
            Mode::Window => window::plan(graph),
        }
    }
}
