//! Rotation by time. It goes into the stream graph as it is, and must then lead straight to attention.

use super::elements::{Rows, Timing};
use super::importer::Importer;
use super::refusal::{Outcome, Refusal};
use crate::graph::{Graph, NodeId, Op};

impl Importer<'_> {
    pub(super) fn time_rope(&mut self, op: &Op, x: &Rows, time: &Rows) -> Outcome<Rows> {
        if (x.axis, time.axis) != (0, 0) {
            return Err(self.refuse("turns along an axis other than time. Put the ticks on axis -2"));
        }
        let x = self.whole_history(x)?;
        let time = self.whole_history(time)?.elements.data;
        let input = self.stream.elements(0);
        if !input.windows(time.len()).any(|columns| columns == time) {
            return Err(self.refuse(
                "takes a time that is not three neighbouring columns of the input. \
                 Slice them off before any scaling, and pass them unchanged",
            ));
        }
        let flat = self.columns(&x.elements.data)?;
        let shape = &x.elements.shape[1..];
        let inputs = [self.stream.reshape(flat, shape), self.columns(&time)?];
        let node = self.stream.push(op.clone(), &inputs);
        Ok(self.rows(node, 0, Timing::whole(self.ticks)))
    }
}

/// Refuses a rotation by time unless it turns both the query and the key of an attention, and nothing else.
pub(super) fn require_relative(graph: &Graph, origins: &[NodeId]) -> Outcome<()> {
    let turn = |id: NodeId| match &graph.nodes[id].op {
        Op::TimeRope { steps } => Some((steps, graph.nodes[id].inputs[1])),
        _ => None,
    };
    for node in &graph.nodes {
        let is_relative =
            matches!(node.op, Op::Attention { .. }) && turn(node.inputs[0]) == turn(node.inputs[1]);
        let others = &node.inputs[if is_relative { 2 } else { 0 }..];
        if let Some(&turned) = others.iter().find(|&&input| turn(input).is_some()) {
            return Err(Refusal::new(
                origins[turned],
                "makes the answer depend on the date, not on the time between ticks. Turn the query and the \
                 key by the same periods, and pass both straight to attention",
            ));
        }
    }
    Ok(())
}
