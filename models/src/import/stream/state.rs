//! State, whose next value is known only once the whole trace has been walked.

use super::elements::{Fixed, Rows, Timing};
use super::importer::{Importer, Symbolic};
use super::refusal::Outcome;
use crate::graph::{NodeId, Op};
use crate::tensor::Tensor;

impl Importer<'_> {
    /// Adds the state at hand. Until `close_loops`, its `next` is still a node of the trace.
    pub(super) fn state(&mut self, next: NodeId, first: &Fixed) -> Rows {
        let first = self.stream.floats(&Tensor::new([first.values.data.len()], first.values.data.clone()));
        let node = self.stream.push(Op::State { next }, &[first]);
        self.open_states.push((node, self.node));
        self.rows(node, 0, Timing::whole(self.ticks))
    }

    /// Gives each state the node that holds its next value.
    pub(super) fn close_loops(&mut self) -> Outcome<()> {
        for (node, traced) in std::mem::take(&mut self.open_states) {
            self.turn_to(traced);
            let Op::State { next } = self.trace.graph.nodes[traced].op else {
                unreachable!("only states are open")
            };
            let elements = match self.results[next].clone()? {
                Symbolic::Rows(x) if x.axis == 0 => self.whole_history(&x)?.elements,
                Symbolic::Fixed(fixed) => {
                    self.fixed_elements(&fixed, &self.trace.shapes[traced], 0, Timing::whole(self.ticks))?
                }
                _ => return Err(self.refuse("recurs along an axis other than time. Put the ticks on axis 1")),
            };
            let next = self.columns(&elements.data)?;
            self.stream.nodes.graph.nodes[node].op = Op::State { next };
        }
        Ok(())
    }
}
