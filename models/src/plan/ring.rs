//! The rings in which a stream keeps its last ticks.

use super::stage::Shards;
use crate::Precision;
use crate::graph::NodeId;

/// The last `rows` rows of some columns. The row of position p is in slot `p % rows`; how slots and columns
/// lie in memory is up to the device. A slot that no tick has written since position 0 may hold anything.
#[derive(Clone, Debug)]
pub struct Ring {
    /// The ticks that it holds.
    pub rows: usize,
    /// `F32`, or `F16` for the keys and values of a half-precision plan.
    pub precision: Precision,
    /// Workers `0..workers` each keep one.
    pub workers: usize,
    /// Which of the graph operation's columns each worker keeps.
    pub(super) columns: Shards<Vec<usize>>,
    pub(super) owner: Owner,
}

/// One thing that a graph operation remembers, such as its keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Owner {
    pub node: NodeId,
    pub part: usize,
    pub rows: usize,
    pub width: usize,
}

impl Ring {
    /// The columns that one worker keeps.
    pub fn width(&self) -> usize {
        self.columns.of(0).len()
    }

    /// The size of one worker's ring.
    pub fn bytes(&self) -> usize {
        self.rows * self.width() * self.precision.bytes()
    }
}
