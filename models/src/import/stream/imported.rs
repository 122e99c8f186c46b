//! The result of a stream's import.

use super::refusal::Refusal;
use super::rotation::same_rates;
use crate::graph::{Graph, NodeId, Op};

/// A stream graph, with what is needed to hold it against its trace.
#[derive(Clone, Debug)]
pub struct ImportedStream {
    /// The function at any length.
    pub graph: Graph,
    /// The time axis of each traced output. The graph's output is their rows, flattened and joined.
    pub time_axes: Vec<usize>,
    /// The most ticks that one operation sees. A trace shows the pattern only if it is well longer.
    pub reach: usize,
    /// The traced operation with that reach.
    pub farthest: NodeId,
    /// The traced operation behind each node of the graph.
    pub(super) origins: Vec<NodeId>,
}

impl ImportedStream {
    /// Refuses unless a trace of another length gave the same graph.
    pub fn confirm(&self, other: &Self) -> Result<(), Refusal> {
        let ours = &self.graph;
        let theirs = &other.graph;
        let same = |node: NodeId| {
            let (Some(a), Some(b)) = (ours.nodes.get(node), theirs.nodes.get(node)) else { return false };
            let same_op = match (&a.op, &b.op) {
                (Op::Input { .. }, Op::Input { .. }) => true,
                (Op::Rope { rates: a }, Op::Rope { rates: b }) => same_rates(a, b),
                (a, b) => a == b,
            };
            same_op && a.inputs == b.inputs && ours.constant(node) == theirs.constant(node)
        };
        let Some(node) = (0..ours.nodes.len().max(theirs.nodes.len())).find(|&node| !same(node)) else {
            return Ok(());
        };
        Err(Refusal::new(
            self.origins[node.min(self.origins.len() - 1)],
            "changes with the length of the sequence, which a stream does not have. \
             Replace the length by a fixed number",
        ))
    }
}
