//! The edges from one tick to the next, and the loops that they close.

use super::nodes::{Graph, NodeId};
use super::op::{KernelAxis, Op};
use crate::error::Error;
use crate::ordering::loops_in_order;

impl Graph {
    /// Whether any [`Op::State`] carries numbers from one tick to the next.
    pub fn has_state(&self) -> bool {
        self.nodes.iter().any(|node| matches!(node.op, Op::State { .. }))
    }

    /// All nodes in an order in which they can be computed. The nodes of a loop are one group, which must
    /// go a tick at a time. Any other node is a group of its own.
    pub(crate) fn groups(&self) -> Vec<Vec<NodeId>> {
        loops_in_order(&self.nodes.iter().map(|node| node.sources().collect()).collect::<Vec<_>>())
    }

    /// Checks each state against its next value, given all `shapes`.
    pub(super) fn check_loops(&self, shapes: &[Vec<usize>]) -> Result<(), Error> {
        if !self.has_state() {
            return Ok(());
        }
        for (id, node) in self.nodes.iter().enumerate() {
            let Op::State { next } = node.op else { continue };
            if self.constant(node.inputs[0]).is_none() {
                return Err(self.error(id, "expected its first value to be a constant"));
            }
            if shapes.get(next) != Some(&shapes[id]) {
                let found = shapes.get(next).map_or("none".into(), |shape| format!("{shape:?}"));
                let problem = format!("expected a next value of shape {:?}, found {found}", shapes[id]);
                return Err(self.error(id, problem));
            }
        }
        let mut on_loops = self.groups().into_iter().filter(|group| group.len() > 1).flatten();
        match on_loops.find(|&node| self.knows_other_ticks(node, shapes)) {
            Some(node) => Err(self.error(node, "it works along time, so it cannot lie on a state's loop")),
            None => Ok(()),
        }
    }

    fn knows_other_ticks(&self, node: NodeId, shapes: &[Vec<usize>]) -> bool {
        let node = &self.nodes[node];
        match &node.op {
            Op::Conv { axes, .. } => {
                shapes[node.inputs[1]][0] > 1 || axes.first() != Some(&KernelAxis::causal(1, 1))
            }
            Op::Pool { .. }
            | Op::History { .. }
            | Op::Attention { .. }
            | Op::Rnn { .. }
            | Op::Rope { .. }
            | Op::TimeRope { .. } => true,
            Op::Input { .. }
            | Op::Constant { .. }
            | Op::State { .. }
            | Op::Reshape { .. }
            | Op::Permute { .. }
            | Op::Slice { .. }
            | Op::Concat { .. }
            | Op::Gather { .. }
            | Op::Unary { .. }
            | Op::Binary { .. }
            | Op::Where
            | Op::Reduce { .. }
            | Op::Matmul
            | Op::Softmax
            | Op::Norm { .. } => false,
        }
    }
}
