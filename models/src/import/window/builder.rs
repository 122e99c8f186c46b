//! A window graph under construction. An operation on constants alone becomes a constant as it is added.

use crate::graph::{Binary, NodeId, Op};
use crate::{Constant, Graph, Precision, Tensor, reference};

pub(super) struct Builder {
    pub graph: Graph,
    pub shapes: Vec<Vec<usize>>,
}

impl Builder {
    /// Copies a valid graph, but for the nodes that `replace` builds otherwise from the copies of earlier
    /// ones. Also returns each node's new place.
    pub fn rewrite(
        graph: &Graph,
        mut replace: impl FnMut(&mut Self, NodeId, &[NodeId]) -> Option<NodeId>,
    ) -> (Self, Vec<NodeId>) {
        let empty = Graph { mode: graph.mode, statics: graph.statics, ..Graph::default() };
        let mut builder = Self { graph: empty, shapes: vec![] };
        let mut renamed = Vec::new();
        for (id, node) in graph.nodes.iter().enumerate() {
            let copy = replace(&mut builder, id, &renamed).unwrap_or_else(|| match graph.constant(id) {
                Some(constant) => builder.constant(constant.clone()),
                None => {
                    let inputs: Vec<_> = node.inputs.iter().map(|&input| renamed[input]).collect();
                    builder.push(node.op.clone(), &inputs)
                }
            });
            renamed.push(copy);
        }
        (builder, renamed)
    }

    /// # Panics
    /// If the operation does not fit its inputs.
    pub fn push(&mut self, op: Op, inputs: &[NodeId]) -> NodeId {
        let node = self.graph.push(op, inputs);
        let shape =
            self.graph.next_shape(&self.shapes, self.graph.unanswered() + 1).expect("inputs that fit");
        let fixed: Option<Vec<_>> = inputs.iter().map(|&input| self.graph.constant(input)).collect();
        let Some(fixed @ [first, ..]) = fixed.as_deref() else {
            self.shapes.push(shape);
            return node;
        };
        let op = &self.graph.nodes[node].op;
        let precision = match op {
            Op::Reshape { .. } | Op::Permute { .. } | Op::Slice { .. } | Op::Gather { .. } => {
                first.precision()
            }
            _ => Precision::F64,
        };
        let operands: Vec<_> = fixed.iter().map(|constant| constant.values()).collect();
        let values = reference::apply(op, &operands.iter().collect::<Vec<_>>(), &shape);
        self.graph.nodes.pop();
        self.constant(Constant::new(&Tensor::new(shape, values), precision))
    }

    fn constant(&mut self, constant: Constant) -> NodeId {
        let known = (0..self.shapes.len()).find(|&node| self.graph.constant(node) == Some(&constant));
        known.unwrap_or_else(|| {
            self.shapes.push(constant.shape().to_vec());
            self.graph.push_constant(constant)
        })
    }

    pub fn floats(&mut self, values: &Tensor<f64>) -> NodeId {
        self.constant(Constant::new(values, Precision::F64))
    }

    pub fn number(&mut self, number: f64) -> NodeId {
        self.floats(&Tensor::new([], vec![number]))
    }

    /// The one number that a constant holds in all its places.
    pub fn uniform(&self, node: NodeId) -> Option<f64> {
        let values = self.graph.constant(node)?.values().data;
        values.iter().all(|&value| value == values[0]).then_some(values[0])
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

    /// Only the input and what `output` needs, with `output` last.
    pub fn pruned(&self, output: NodeId) -> Self {
        let needed = self.graph.needed_by(output);
        Self::rewrite(&self.graph, |_, node, _| (node > 0 && !needed[node]).then_some(0)).0
    }

    /// The graph, with float32 in place of float64.
    pub fn narrowed(mut self) -> Graph {
        let limit = f64::from(f32::MAX);
        for constant in self.graph.constants.values_mut().filter(|each| each.precision() == Precision::F64) {
            // A module that fills with its dtype's lowest number means a finite one.
            let values = constant.values().map(|&x| if x.is_finite() { x.clamp(-limit, limit) } else { x });
            *constant = Constant::new(&values, Precision::F32);
        }
        self.graph
    }
}
