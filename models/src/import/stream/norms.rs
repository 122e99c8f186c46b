//! Recognises LayerNorm and RMSNorm written out as arithmetic. One that is missed still streams, but slower.

use super::symbolic::{Rows, Value};
use super::{Lifter, Outcome};
use crate::graph::{Binary, NodeId, Op, Reduce, Unary};

impl Lifter<'_> {
    /// The value of the operation at hand, if it is `x / sqrt(mean(x * x) + epsilon)`, with or without a gain.
    pub(super) fn written_out_norm(&mut self) -> Option<Outcome<Rows>> {
        let (numerator, (x, epsilon)) = match self.operands(self.node, Binary::Div) {
            Some([numerator, root]) => (numerator, self.root_mean_square(root, Unary::Sqrt)?),
            None => self.either_way(self.node, Binary::Mul, |numerator, root| {
                Some((numerator, self.root_mean_square(root, Unary::Rsqrt)?))
            })?,
        };
        let uncentered = self.uncentered(x);
        let is_x = |node: NodeId| node == x || (uncentered.is_some() && self.uncentered(node) == uncentered);
        let gain = match is_x(numerator) {
            true => None,
            false => Some(self.either_way(numerator, Binary::Mul, |scaled, gain| {
                self.value(gain).filter(|gain| is_x(scaled) && gain.fixed().is_some()).cloned()
            })?),
        };
        let source = self.value(uncentered.unwrap_or(x))?.rows()?.clone();
        let normed = self.along_last_axis(&Op::Norm { centered: uncentered.is_some(), epsilon }, &source);
        let Some(gain) = gain else { return Some(normed) };
        Some(
            normed
                .and_then(|x| self.pointwise(&Op::Binary { function: Binary::Mul }, &[Value::Rows(x), gain])),
        )
    }

    /// `x` and `epsilon`, if `node` is `root(mean(x * x) + epsilon)`.
    fn root_mean_square(&self, node: NodeId, root: Unary) -> Option<(NodeId, f64)> {
        let node = &self.trace.nodes[node];
        let sum = (node.op == Op::Unary { function: root }).then(|| node.inputs[0])?;
        self.either_way(sum, Binary::Add, |mean, epsilon| {
            let [x, same] = self.operands(self.mean_of(mean)?, Binary::Mul)?;
            let epsilon = &self.value(epsilon)?.fixed()?.values;
            (x == same && epsilon.shape.is_empty() && epsilon.data[0] >= 0.0).then(|| (x, epsilon.data[0]))
        })
    }

    /// `x`, if `node` is `x - mean(x)`. A variance first takes one element from all, which changes nothing.
    fn uncentered(&self, node: NodeId) -> Option<NodeId> {
        let [x, _] = self.operands(node, Binary::Sub).filter(|&[x, mean]| self.mean_of(mean) == Some(x))?;
        let first_element = Op::Slice { axis: self.shapes[x].len() - 1, start: 0, end: 1, step: 1 };
        let unshifted = self.operands(x, Binary::Sub).filter(|&[whole, first]| {
            self.trace.nodes[first].op == first_element && self.trace.nodes[first].inputs == [whole]
        });
        Some(unshifted.map_or(x, |[whole, _]| whole))
    }

    fn mean_of(&self, node: NodeId) -> Option<NodeId> {
        let last = self.shapes[node].len().checked_sub(1)?;
        let node = &self.trace.nodes[node];
        (node.op == Op::Reduce { function: Reduce::Mean, axis: last }).then(|| node.inputs[0])
    }

    fn operands(&self, node: NodeId, function: Binary) -> Option<[NodeId; 2]> {
        let node = &self.trace.nodes[node];
        (node.op == Op::Binary { function }).then(|| [node.inputs[0], node.inputs[1]])
    }

    fn either_way<T>(
        &self,
        node: NodeId,
        function: Binary,
        matches: impl Fn(NodeId, NodeId) -> Option<T>,
    ) -> Option<T> {
        let [a, b] = self.operands(node, function)?;
        matches(a, b).or_else(|| matches(b, a))
    }

    fn value(&self, node: NodeId) -> Option<&Value> {
        self.values[node].as_ref().ok()
    }
}
