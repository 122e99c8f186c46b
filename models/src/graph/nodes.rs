//! A graph and its nodes.

use super::op::Op;
use crate::constant::Constant;
use crate::error::Error;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// A position in [`Graph::nodes`].
pub type NodeId = usize;

/// One operation, and the values that it reads.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Node {
    /// What it computes.
    #[serde(flatten)]
    pub op: Op,
    /// Earlier nodes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub inputs: Vec<NodeId>,
}

impl Node {
    /// The nodes that it reads, at this tick or the last.
    pub(crate) fn sources(&self) -> impl Iterator<Item = NodeId> {
        let next = if let Op::State { next } = self.op { Some(next) } else { None };
        self.inputs.iter().copied().chain(next)
    }
}

/// What a graph's answer at a tick is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    /// The answer at tick t is row t of the graph run on the whole history.
    #[default]
    Stream,
    /// The answer at tick t is the graph run on the last T ticks.
    Window,
}

/// The first node is the input and the last is the output.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Graph {
    /// Each comes after its inputs.
    pub nodes: Vec<Node>,
    /// The weights and other fixed tensors, by name.
    pub constants: BTreeMap<String, Constant>,
    /// Whether it is a stream or a window.
    pub mode: Mode,
    /// How many of the input's last columns are static: the same in every tick. Only a window has any.
    pub statics: usize,
}

impl Graph {
    /// Adds a node at the end, without checking it.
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

    /// Whether the node multiplies two matrices that both depend on the input, as attention does twice.
    pub(crate) fn is_product_of_computed(&self, node: NodeId) -> bool {
        let node = &self.nodes[node];
        node.op == Op::Matmul && node.inputs.iter().all(|&input| self.constant(input).is_none())
    }

    /// The numbers in one tick, static ones included, or 0 if the graph does not start with its input.
    pub fn inputs(&self) -> usize {
        let Some(Node { op: Op::Input { shape, time_axis }, .. }) = self.nodes.first() else { return 0 };
        let sizes = shape.iter().enumerate().filter(|(axis, _)| axis != time_axis);
        sizes.fold(1, |count, (_, &size)| count.saturating_mul(size))
    }

    /// The ticks that a window graph takes.
    pub fn window(&self) -> Option<usize> {
        match (self.mode, &self.nodes.first()?.op) {
            (Mode::Window, Op::Input { shape, .. }) => shape.first().copied(),
            _ => None,
        }
    }

    /// The first ticks, which have no answer because they do not fill the window.
    pub fn unanswered(&self) -> usize {
        self.window().map_or(0, |ticks| ticks.saturating_sub(1))
    }

    /// For each node, whether it is one of `outputs` or something that they are computed from.
    pub(crate) fn needed_by(&self, outputs: &[NodeId]) -> Vec<bool> {
        let mut needed = vec![false; self.nodes.len()];
        let mut pending = outputs.to_vec();
        while let Some(node) = pending.pop() {
            if !std::mem::replace(&mut needed[node], true) {
                pending.extend(self.nodes[node].sources());
            }
        }
        needed
    }

    pub(crate) fn error(&self, node: NodeId, problem: impl Into<String>) -> Error {
        Error::Node { node, name: self.nodes[node].op.name(), problem: problem.into() }
    }
}
