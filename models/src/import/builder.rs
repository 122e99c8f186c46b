//! A graph under construction, for every pass and both modes.
//!
//! An operation on constants alone becomes a constant as it is added, and a node that exists already is not
//! added again.

use crate::constant::{Constant, Precision};
use crate::graph::{Binary, Graph, NodeId, Op};
use crate::reference;
use crate::tensor::Tensor;
use std::collections::HashMap;

pub(super) struct GraphBuilder {
    pub graph: Graph,
    /// The length of the input's time axis.
    pub ticks: usize,
    pub shapes: Vec<Vec<usize>>,
    /// The operation of the original trace behind each node, for messages.
    pub origins: Vec<NodeId>,
    /// The operation of the original trace on whose behalf nodes are being added.
    pub origin: NodeId,
    /// The nodes that have each list of inputs. The constants are among those that have none.
    by_inputs: HashMap<Vec<NodeId>, Vec<NodeId>>,
}

impl GraphBuilder {
    /// An empty graph in the mode of `like`.
    pub fn new(like: &Graph, ticks: usize) -> Self {
        Self {
            graph: Graph { mode: like.mode, statics: like.statics, ..Graph::default() },
            ticks,
            shapes: Vec::new(),
            origins: Vec::new(),
            origin: 0,
            by_inputs: HashMap::new(),
        }
    }

    /// Copies a valid graph, but for the nodes that `replace` builds otherwise from the copies of earlier
    /// ones. Returns each node's new place.
    pub fn copy(
        &mut self,
        graph: &Graph,
        origin: impl Fn(NodeId) -> NodeId,
        mut replace: impl FnMut(&mut Self, NodeId, &[NodeId]) -> Option<NodeId>,
    ) -> Vec<NodeId> {
        let mut renamed = Vec::new();
        for (id, node) in graph.nodes.iter().enumerate() {
            self.origin = origin(id);
            let copy = replace(self, id, &renamed).unwrap_or_else(|| match graph.constant(id) {
                Some(constant) => self.constant(constant.clone()),
                None => {
                    let inputs: Vec<_> = node.inputs.iter().map(|&input| renamed[input]).collect();
                    self.push(node.op.clone(), &inputs)
                }
            });
            renamed.push(copy);
        }
        for (node, &copy) in graph.nodes.iter().zip(&renamed) {
            if let (Op::State { next }, Op::State { next: copied }) =
                (&node.op, &mut self.graph.nodes[copy].op)
            {
                *copied = renamed[*next];
            }
        }
        renamed
    }

    /// A [copy](Self::copy) of this graph, and each node's place in it.
    pub fn rewritten(
        &self,
        replace: impl FnMut(&mut Self, NodeId, &[NodeId]) -> Option<NodeId>,
    ) -> (Self, Vec<NodeId>) {
        let mut rewritten = Self::new(&self.graph, self.ticks);
        let renamed = rewritten.copy(&self.graph, |node| self.origins[node], replace);
        (rewritten, renamed)
    }

    /// Only the input and what `outputs` need, and where the outputs then are.
    pub fn pruned(&self, outputs: &[NodeId]) -> (Self, Vec<NodeId>) {
        let needed = self.graph.needed_by(outputs);
        let (pruned, renamed) = self.rewritten(|_, node, _| (node > 0 && !needed[node]).then_some(0));
        (pruned, outputs.iter().map(|&output| renamed[output]).collect())
    }

    /// # Panics
    /// If the operation does not fit its inputs.
    pub fn push(&mut self, op: Op, inputs: &[NodeId]) -> NodeId {
        if let Some(known) = self.with_inputs(inputs).find(|&known| self.graph.nodes[known].op == op) {
            return known;
        }
        let node = self.graph.push(op, inputs);
        let shape = self.graph.next_shape(&self.shapes, self.ticks).expect("inputs that fit");
        let operands: Option<Vec<_>> = inputs.iter().map(|&input| self.graph.constant(input)).collect();
        match operands.and_then(|operands| reference::fold(&self.graph.nodes[node].op, &operands, &shape)) {
            Some(folded) => {
                self.graph.nodes.pop();
                self.constant(folded)
            }
            None => self.enter(node, shape),
        }
    }

    pub fn constant(&mut self, constant: Constant) -> NodeId {
        if let Some(known) = self.with_inputs(&[]).find(|&node| self.graph.constant(node) == Some(&constant))
        {
            return known;
        }
        let shape = constant.shape().to_vec();
        let node = self.graph.push_constant(constant);
        self.enter(node, shape)
    }

    fn with_inputs(&self, inputs: &[NodeId]) -> impl Iterator<Item = NodeId> + use<'_> {
        self.by_inputs.get(inputs).into_iter().flatten().copied()
    }

    /// Records the node that has just been added to the graph.
    fn enter(&mut self, node: NodeId, shape: Vec<usize>) -> NodeId {
        self.shapes.push(shape);
        self.origins.push(self.origin);
        self.by_inputs.entry(self.graph.nodes[node].inputs.clone()).or_default().push(node);
        node
    }

    /// A constant that loses no digit.
    pub fn exact(&mut self, values: &Tensor<f64>) -> NodeId {
        self.constant(Constant::new(values, Precision::F64))
    }

    pub fn number(&mut self, number: f64) -> NodeId {
        self.exact(&Tensor::new([], vec![number]))
    }

    /// The one number that a constant holds in all its places.
    pub fn uniform(&self, node: NodeId) -> Option<f64> {
        let constant = self.graph.constant(node)?;
        let first = constant.get(0);
        (0..constant.shape().iter().product()).all(|at| constant.get(at) == first).then_some(first)
    }

    pub fn binary(&mut self, function: Binary, a: NodeId, b: NodeId) -> NodeId {
        self.push(Op::Binary { function }, &[a, b])
    }

    pub fn reshape(&mut self, node: NodeId, shape: &[usize]) -> NodeId {
        if self.shapes[node] == shape {
            return node;
        }
        self.push(Op::Reshape { shape: shape.iter().map(|&size| size as i64).collect() }, &[node])
    }

    pub fn permute(&mut self, node: NodeId, axes: &[usize]) -> NodeId {
        if axes.is_sorted() { node } else { self.push(Op::Permute { axes: axes.to_vec() }, &[node]) }
    }

    /// Stretches an axis that has size 1.
    pub fn repeat(&mut self, node: NodeId, axis: usize, size: usize) -> NodeId {
        if self.shapes[node][axis] == size {
            return node;
        }
        let zeros = self.exact(&Tensor::from_fn([size], |_| 0.0));
        self.push(Op::Gather { axis }, &[node, zeros])
    }
}
