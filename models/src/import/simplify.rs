//! The pass that both modes start with.
//!
//! It folds all that does not depend on the input, puts one operation in place of each norm that is written
//! out, and drops what the outputs do not need.

use super::builder::GraphBuilder;
use super::norms::written_out_norm;
use crate::error::Error;
use crate::graph::{Graph, NodeId, Op};

/// A trace in which every node but the constants depends on the input.
pub(super) struct Simplified {
    pub nodes: GraphBuilder,
    pub outputs: Vec<NodeId>,
}

pub(super) fn simplify(trace: &Graph, outputs: &[NodeId]) -> Result<Simplified, Error> {
    let ticks = match trace.nodes.first().map(|node| &node.op) {
        Some(Op::Input { shape, time_axis }) => shape.get(*time_axis).copied().unwrap_or(0),
        _ => 0,
    };
    trace.shapes(ticks)?;
    if outputs.is_empty() || outputs.iter().any(|&output| output >= trace.nodes.len()) {
        return Err(Error::Model(format!(
            "expected outputs among the trace's {} nodes, found {outputs:?}",
            trace.nodes.len()
        )));
    }
    let mut nodes = GraphBuilder::new(trace, ticks);
    let renamed = nodes.copy(
        trace,
        |node| node,
        |nodes, node, renamed| {
            let inputs: Vec<_> = trace.nodes[node].inputs.iter().map(|&input| renamed[input]).collect();
            written_out_norm(nodes, &trace.nodes[node].op, &inputs)
        },
    );
    let outputs: Vec<_> = outputs.iter().map(|&output| renamed[output]).collect();
    let (nodes, outputs) = nodes.pruned(&outputs);
    Ok(Simplified { nodes, outputs })
}
