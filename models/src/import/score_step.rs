//! The steps of attention that is written out: what each operation between its two products does to the
//! scores.
//!
//! Both modes read an operation here. A window then turns the steps into a bias for each pair of rows, and a
//! stream into a band.

use super::builder::GraphBuilder;
use crate::graph::{Binary, NodeId, Op, Unary};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum ScoreStep {
    /// Multiplies or divides.
    Scale { function: Binary, by: NodeId },
    /// Adds or subtracts.
    Shift { function: Binary, by: NodeId },
    /// Puts `fill` in place of the scores where the truth of `condition` is `when`.
    Fill { condition: NodeId, when: bool, fill: f64 },
    /// A function of one score, such as the tanh of a soft cap.
    Apply(Unary),
    /// Along the last axis.
    Softmax,
}

impl ScoreStep {
    /// What `node` does to scores that are its operand number `place`, if it is a step of attention.
    pub fn read(nodes: &GraphBuilder, node: NodeId, place: usize) -> Option<Self> {
        let node = &nodes.graph.nodes[node];
        let other = || node.inputs[1 - place];
        match (&node.op, place) {
            (Op::Softmax, _) => Some(Self::Softmax),
            (&Op::Unary { function }, _) => Some(Self::Apply(function)),
            (&Op::Binary { function: function @ Binary::Mul }, _)
            | (&Op::Binary { function: function @ Binary::Div }, 0) => {
                Some(Self::Scale { function, by: other() })
            }
            (&Op::Binary { function: function @ Binary::Add }, _)
            | (&Op::Binary { function: function @ Binary::Sub }, 0) => {
                Some(Self::Shift { function, by: other() })
            }
            (Op::Where, 1 | 2) => {
                let when = place == 2;
                let fill = nodes.uniform(node.inputs[if when { 1 } else { 2 }])?;
                Some(Self::Fill { condition: node.inputs[0], when, fill })
            }
            _ => None,
        }
    }
}

/// What a [`ScoreStep::Scale`] by `number` multiplies by.
pub(super) fn scale_factor(function: Binary, number: f64) -> f64 {
    if function == Binary::Div { number.recip() } else { number }
}
