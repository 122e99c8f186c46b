//! The stream graph under construction. Between operations every value is flat: `[T, columns]`.

use super::elements::{Element, Source};
use crate::constant::{Constant, Precision};
use crate::graph::{Binary, Graph, KernelAxis, NodeId, Op, Reduce};
use crate::import::builder::GraphBuilder;
use crate::tensor::Tensor;

pub(super) struct StreamBuilder {
    pub nodes: GraphBuilder,
}

impl StreamBuilder {
    pub fn new(ticks: usize, inputs: usize) -> Self {
        let mut nodes = GraphBuilder::new(&Graph::default(), ticks);
        nodes.push(Op::Input { shape: vec![ticks, inputs], time_axis: 0 }, &[]);
        Self { nodes }
    }

    pub fn push(&mut self, op: Op, inputs: &[NodeId]) -> NodeId {
        self.nodes.push(op, inputs)
    }

    pub fn floats(&mut self, values: &Tensor<f64>) -> NodeId {
        self.nodes.constant(Constant::stored(values, Precision::F64))
    }

    /// The numbers in one tick of a node that is no constant.
    pub fn width(&self, node: NodeId) -> usize {
        self.nodes.shapes[node][1..].iter().product()
    }

    pub fn elements(&self, node: NodeId) -> Vec<Element> {
        (0..self.width(node)).map(|column| Element::new(Source::Column { node, column })).collect()
    }

    /// Gives each tick of `node` this shape.
    pub fn reshape(&mut self, mut node: NodeId, shape: &[usize]) -> NodeId {
        if let Op::Reshape { .. } = self.nodes.graph.nodes[node].op {
            node = self.nodes.graph.nodes[node].inputs[0];
        }
        if self.nodes.shapes[node][1..] == *shape {
            return node;
        }
        let sizes = [-1].into_iter().chain(shape.iter().map(|&size| size as i64)).collect();
        self.push(Op::Reshape { shape: sizes }, &[node])
    }

    /// Applies `op` to each run of `length` columns.
    pub fn each_run(&mut self, op: Op, inputs: &[NodeId], length: usize) -> NodeId {
        let runs = self.width(inputs[0]) / length;
        let shape = if runs == 1 { vec![length] } else { vec![runs, length] };
        let x = self.reshape(inputs[0], &shape);
        let op = match op {
            Op::Reduce { function, .. } => Op::Reduce { function, axis: shape.len() },
            op => op,
        };
        self.push(op, &[&[x], &inputs[1..]].concat())
    }

    /// The sum of each run of `length` columns of a flat node, each column times its own weight.
    pub fn weighted_sums(&mut self, node: NodeId, weights: Vec<f64>, length: usize) -> NodeId {
        let terms = self.with_numbers(Binary::Mul, node, weights);
        if length == 1 {
            return terms;
        }
        self.each_run(Op::Reduce { function: Reduce::Sum, axis: 1 }, &[terms], length)
    }

    /// A column of ones. It is made from the input, because only then does it have ticks.
    pub fn ones(&mut self) -> Element {
        let first = self.select(0, &[0]);
        let zeros = self.with_numbers(Binary::Mul, first, vec![0.0]);
        Element::new(Source::Column { node: self.with_numbers(Binary::Add, zeros, vec![1.0]), column: 0 })
    }

    /// Convolves each column with its own column of `weights`, whose last row is for the current tick.
    pub fn depthwise(&mut self, node: NodeId, weights: Tensor<f64>, dilation: usize) -> NodeId {
        let taps = weights.shape[0];
        let width = self.width(node);
        let weights = self.floats(&weights.reshape([taps, 1, width]));
        let conv = Op::Conv { axes: vec![KernelAxis::causal(taps, dilation)], groups: width };
        self.push(conv, &[node, weights])
    }

    /// `function` of each column of a flat node and its own number.
    pub fn with_numbers(&mut self, function: Binary, node: NodeId, numbers: Vec<f64>) -> NodeId {
        let numbers = self.floats(&compact(numbers));
        self.push(Op::Binary { function }, &[node, numbers])
    }

    /// The flat node that holds these columns of `node`.
    pub fn select(&mut self, node: NodeId, columns: &[usize]) -> NodeId {
        let node = self.reshape(node, &[self.width(node)]);
        let start = columns[0];
        let count = columns.len();
        if !columns.iter().copied().eq(start..start + count) {
            let indices = self.floats(&Tensor::from_fn([count], |at| columns[at] as f64));
            self.push(Op::Gather { axis: 1 }, &[node, indices])
        } else if count < self.width(node) {
            self.push(Op::Slice { axis: 1, start, end: start + count, step: 1 }, &[node])
        } else {
            node
        }
    }

    /// Drops what `output` does not need. Returns the graph and the origin of each node.
    pub fn finish(self, output: NodeId) -> (Graph, Vec<NodeId>) {
        let (mut nodes, outputs) = self.nodes.pruned(&[output]);
        let output = outputs[0];
        if output + 1 < nodes.graph.nodes.len() {
            // A state's next value came later, and a graph ends with its output.
            nodes.graph.push(Op::Reshape { shape: vec![-1, nodes.shapes[output][1] as i64] }, &[output]);
            nodes.origins.push(nodes.origins[output]);
        }
        (nodes.graph, nodes.origins)
    }
}

/// A row of numbers to broadcast against columns: one number, if they are all the same.
pub(super) fn compact(mut numbers: Vec<f64>) -> Tensor<f64> {
    if numbers.iter().all(|&number| number == numbers[0]) {
        numbers.truncate(1);
    }
    Tensor::new([numbers.len()], numbers)
}
