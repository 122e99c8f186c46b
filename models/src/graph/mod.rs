//! The function that a model computes over a whole sequence, as a list of tensor operations.
//!
//! A *stream graph* is one in which every value that depends on the input has the ticks on axis 0, the
//! input is `[T, inputs]` and the output `[T, outputs]`. It holds for any T, and is what the planner takes.

mod op;
mod shapes;

pub use op::{Binary, Cell, Op, Reduce, Sweep, Unary};
pub use shapes::broadcast;

use crate::{Constant, Error};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// A position in [`Graph::nodes`].
pub type NodeId = usize;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Node {
    #[serde(flatten)]
    pub op: Op,
    /// Earlier nodes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub inputs: Vec<NodeId>,
}

/// The first node is the input and the last is the output.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Graph {
    pub nodes: Vec<Node>,
    pub constants: BTreeMap<String, Constant>,
}

impl Graph {
    pub fn push(&mut self, op: Op, inputs: &[NodeId]) -> NodeId {
        self.nodes.push(Node { op, inputs: inputs.to_vec() });
        self.nodes.len() - 1
    }

    /// Adds a constant under a name of its own.
    pub fn push_constant(&mut self, constant: Constant) -> NodeId {
        let name = format!("constant.{}", self.nodes.len());
        self.constants.insert(name.clone(), constant);
        self.push(Op::Constant { name }, &[])
    }

    /// The node's tensor, if it is a constant.
    pub fn constant(&self, node: NodeId) -> Option<&Constant> {
        match &self.nodes[node].op {
            Op::Constant { name } => self.constants.get(name),
            _ => None,
        }
    }

    /// The numbers in one tick, or 0 if the graph does not start with its input.
    pub fn inputs(&self) -> usize {
        let Some(Node { op: Op::Input { shape, time_axis }, .. }) = self.nodes.first() else { return 0 };
        let sizes = shape.iter().enumerate().filter(|(axis, _)| axis != time_axis);
        sizes.fold(1, |count, (_, &size)| count.saturating_mul(size))
    }

    /// Checks every operation and returns each node's shape on a sequence of `ticks`.
    pub fn shapes(&self, ticks: usize) -> Result<Vec<Vec<usize>>, Error> {
        if self.nodes.is_empty() {
            return Err(Error::Model("the graph has no operations".into()));
        }
        let mut known = Vec::with_capacity(self.nodes.len());
        for node in 0..self.nodes.len() {
            known
                .push(shapes::infer(self, node, &known, ticks).map_err(|problem| self.error(node, problem))?);
        }
        Ok(known)
    }

    pub(crate) fn error(&self, node: NodeId, problem: impl Into<String>) -> Error {
        Error::Node { node, name: self.nodes[node].op.name(), problem: problem.into() }
    }
}
