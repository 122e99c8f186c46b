//! Hands a graph to the planner of its mode.

use super::buffers;
use super::program::Plan;
use super::stream::{Split, fold, lower, values};
use super::window::Savings;
use crate::{Error, Graph, Mode};

impl Plan {
    /// Plans a graph, or names the operation that its mode cannot run. A window takes one worker.
    pub fn new(graph: &Graph, split: Split) -> Result<Self, Error> {
        if graph.mode == Mode::Window {
            return Self::of_window(graph, Savings::ALL);
        }
        let mut values = values::Values::new(graph)?;
        fold::fold(&mut values);
        let mut plan = lower::lower(&values, split)?;
        buffers::share_row(&mut plan);
        Ok(plan)
    }
}
