//! Plans a window graph, and finds the work that need not be done, or need not wait for the tick.
//!
//! Every number of the graph becomes a cell in a table of rows, so that reshapes, permutations and slices
//! cost nothing. Each row then has a fate: nothing reads it, the last window holds it, or it is computed.

mod attention;
mod fuse;
mod gather;
mod layout;
mod lower;
mod motion;
mod pointwise;
mod products;
mod recent;
mod schedule;
mod tables;

pub use recent::Recent;

use super::{Plan, Span};
use crate::{Error, Graph};

/// What a window plan has beyond a stream plan. Its scratch belongs to one stream and lasts between ticks.
///
/// A tick writes its input and runs the stages. The first `ahead` of them read only the input's static
/// columns, so after position 0 they may run before the tick comes.
#[derive(Clone, Debug)]
pub struct Window {
    pub ticks: usize,
    /// How many of the input's last columns are the same in every tick.
    pub statics: usize,
    pub ahead: usize,
    /// What a new stream's scratch must hold. The rest of it may hold anything.
    pub constants: Vec<(Span, Vec<f32>)>,
    pub work: Work,
}

/// The multiply-adds of one tick, as each saving in turn leaves them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Work {
    pub whole: u64,
    pub live: u64,
    pub computed: u64,
    pub urgent: u64,
}

/// None of them changes what is computed, so only a test has reason to turn one off.
#[derive(Clone, Copy, Debug)]
pub struct Savings {
    pub dead_rows: bool,
    pub reuse: bool,
    pub work_ahead: bool,
}

impl Savings {
    pub const ALL: Self = Self { dead_rows: true, reuse: true, work_ahead: true };
}

impl Plan {
    pub fn of_window(graph: &Graph, savings: Savings) -> Result<Self, Error> {
        let mut lowered = lower::lower(graph)?;
        fuse::fuse(&mut lowered.tables, lowered.output);
        schedule::schedule(lowered, graph.statics, savings)
    }
}

#[cfg(test)]
mod tests;
