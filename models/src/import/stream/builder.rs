//! The stream graph under construction. Between operations every value is flat: `[T, columns]`.

use super::symbolic::{Cell, Source, intern};
use crate::graph::{Binary, NodeId, Op, Sweep};
use crate::{Constant, Graph, Precision, Tensor};
use std::collections::BTreeMap;

pub(super) struct Builder {
    graph: Graph,
    /// The shape of one tick of each node; empty for a constant.
    shapes: Vec<Vec<usize>>,
    origins: Vec<NodeId>,
    /// The traced operation on whose behalf nodes are being added.
    pub origin: NodeId,
}

impl Builder {
    pub fn new(ticks: usize, inputs: usize) -> Self {
        let mut builder = Self { graph: Graph::default(), shapes: vec![], origins: vec![], origin: 0 };
        builder.push(Op::Input { shape: vec![ticks, inputs], time_axis: 0 }, &[], &[inputs]);
        builder
    }

    /// Adds a node whose ticks have `shape`, unless the same one exists.
    pub fn push(&mut self, op: Op, inputs: &[NodeId], shape: &[usize]) -> NodeId {
        let known = self.graph.nodes.iter().position(|node| node.inputs == inputs && node.op == op);
        known.unwrap_or_else(|| {
            self.shapes.push(shape.to_vec());
            self.origins.push(self.origin);
            self.graph.push(op, inputs)
        })
    }

    pub fn constant(&mut self, constant: Constant) -> NodeId {
        let known = (0..self.shapes.len()).find(|&node| self.graph.constant(node) == Some(&constant));
        known.unwrap_or_else(|| {
            self.shapes.push(vec![]);
            self.origins.push(self.origin);
            self.graph.push_constant(constant)
        })
    }

    pub fn floats(&mut self, values: &Tensor<f64>) -> NodeId {
        self.constant(Constant::new(values, Precision::F32))
    }

    pub fn width(&self, node: NodeId) -> usize {
        self.shapes[node].iter().product()
    }

    pub fn cells(&self, node: NodeId) -> Vec<Cell> {
        (0..self.width(node)).map(|column| Cell::new(Source::Column { node, column })).collect()
    }

    pub fn reshape(&mut self, mut node: NodeId, shape: &[usize]) -> NodeId {
        if let Op::Reshape { .. } = self.graph.nodes[node].op {
            node = self.graph.nodes[node].inputs[0];
        }
        if self.shapes[node] == shape {
            return node;
        }
        let sizes = [-1].into_iter().chain(shape.iter().map(|&size| size as i64)).collect();
        self.push(Op::Reshape { shape: sizes }, &[node], shape)
    }

    /// Applies `op` to each run of `length` columns, which gives `outputs` columns.
    pub fn each_run(&mut self, op: Op, inputs: &[NodeId], length: usize, outputs: usize) -> NodeId {
        let runs = self.width(inputs[0]) / length;
        let shape = |last| if runs == 1 { vec![last] } else { vec![runs, last] };
        let x = self.reshape(inputs[0], &shape(length));
        let op = match op {
            Op::Reduce { function, .. } => Op::Reduce { function, axis: shape(length).len() },
            op => op,
        };
        self.push(op, &[&[x], &inputs[1..]].concat(), &shape(outputs))
    }

    /// A column of ones. It is made from the input, because only then does it have ticks.
    pub fn ones(&mut self) -> Cell {
        let first = self.select(0, &[0]);
        let zeros = self.with_numbers(Binary::Mul, first, vec![0.0]);
        Cell::new(Source::Column { node: self.with_numbers(Binary::Add, zeros, vec![1.0]), column: 0 })
    }

    /// Columns that take the rows of `table` at the first ticks, and keep its last row from then on.
    pub fn settling(&mut self, table: &Tensor<f64>) -> Vec<Cell> {
        let &[rows, width] = &table.shape[..] else { unreachable!("a table has two axes") };
        let mut distinct = Vec::new();
        let courses = table.permute(&[1, 0]);
        let picks: Vec<_> = courses.rows().map(|course| intern(&mut distinct, course)).collect();
        // A convolution over ones adds up the table's changes as they come into its reach.
        let changes = Tensor::from_fn([rows, 1, distinct.len()], |at| {
            let course = distinct[at % distinct.len()];
            let row = rows - 1 - at / distinct.len();
            course[row] - row.checked_sub(1).map_or(0.0, |before| course[before])
        });
        let ones = self.ones();
        let ones = self.gather(&[ones]);
        let changes = self.floats(&changes);
        let conv = Op::Conv { sweeps: vec![Sweep::causal(rows, 1)], groups: 1 };
        let node = self.push(conv, &[ones, changes], &[distinct.len()]);
        (0..width).map(|at| Cell::new(Source::Column { node, column: picks[at] })).collect()
    }

    /// Convolves each column with its own column of `weights`, whose last row is for the current tick.
    pub fn depthwise(&mut self, node: NodeId, weights: Tensor<f64>, dilation: usize) -> NodeId {
        let taps = weights.shape[0];
        let width = self.width(node);
        let weights = self.floats(&weights.reshape([taps, 1, width]));
        let conv = Op::Conv { sweeps: vec![Sweep::causal(taps, dilation)], groups: width };
        self.push(conv, &[node, weights], &[width])
    }

    /// The flat node that holds these cells, all of which are columns.
    pub fn gather(&mut self, cells: &[Cell]) -> NodeId {
        let cells = self.without_held_lags(cells);
        let cells = self.with_histories(cells);
        let mut parts: Vec<((NodeId, usize), Vec<usize>)> = Vec::new();
        let mut known_places = BTreeMap::new();
        let mut places = Vec::new();
        for cell in &cells {
            let (node, column) = cell.column();
            let part = parts.iter().position(|part| part.0 == (node, cell.lag)).unwrap_or(parts.len());
            if part == parts.len() {
                parts.push(((node, cell.lag), vec![]));
            }
            let columns = &mut parts[part].1;
            let place = *known_places.entry((part, column)).or_insert(columns.len());
            if place == columns.len() {
                columns.push(column);
            }
            places.push((part, place));
        }
        let mut nodes = Vec::new();
        let mut starts = Vec::new();
        let mut width = 0;
        for ((node, lag), columns) in parts {
            let mut node = self.select(node, &columns);
            if lag > 0 {
                let oldest = Tensor::from_fn([2, columns.len()], |at| f64::from(at < columns.len()));
                node = self.depthwise(node, oldest, lag);
            }
            nodes.push(node);
            starts.push(width);
            width += columns.len();
        }
        let joined = match nodes[..] {
            [node] => node,
            _ => self.push(Op::Concat { axis: 1 }, &nodes, &[width]),
        };
        let order: Vec<_> = places.into_iter().map(|(part, place)| starts[part] + place).collect();
        let node = self.select(joined, &order);
        if cells.iter().all(|cell| cell.scale == 1.0) {
            return node;
        }
        self.with_numbers(Binary::Mul, node, cells.iter().map(|cell| cell.scale).collect())
    }

    /// Applies a function of each element to flat nodes, of which one at least has the full width.
    pub fn pointwise(&mut self, op: Op, inputs: &[NodeId]) -> NodeId {
        let width = inputs.iter().map(|&input| self.width(input)).max().expect("there is an operand");
        self.push(op, inputs, &[width])
    }

    pub fn with_numbers(&mut self, function: Binary, node: NodeId, numbers: Vec<f64>) -> NodeId {
        let numbers = self.floats(&compact(numbers));
        self.push(Op::Binary { function }, &[node, numbers], &[self.width(node)])
    }

    pub fn select(&mut self, node: NodeId, columns: &[usize]) -> NodeId {
        let node = self.reshape(node, &[self.width(node)]);
        let start = columns[0];
        let count = columns.len();
        if !columns.iter().copied().eq(start..start + count) {
            let indices = self.floats(&Tensor::from_fn([count], |at| columns[at] as f64));
            self.push(Op::Gather { axis: 1 }, &[node, indices], &[count])
        } else if count < self.width(node) {
            self.push(Op::Slice { axis: 1, start, end: start + count, step: 1 }, &[node], &[count])
        } else {
            node
        }
    }

    /// Drops what `output` does not need. Returns the graph and the origin of each node.
    pub fn finish(mut self, output: NodeId) -> (Graph, Vec<NodeId>) {
        let mut needed: Vec<_> = (0..=output).map(|node| node == 0 || node == output).collect();
        for node in (0..=output).rev() {
            if needed[node] {
                self.graph.nodes[node].inputs.iter().for_each(|&input| needed[input] = true);
            }
        }
        let mut graph = Graph::default();
        let mut origins = Vec::new();
        let mut renamed = vec![0; output + 1];
        for (id, node) in self.graph.nodes.into_iter().enumerate().take(output + 1) {
            if !needed[id] {
                continue;
            }
            let inputs: Vec<_> = node.inputs.iter().map(|&input| renamed[input]).collect();
            renamed[id] = match node.op {
                Op::Constant { name } => {
                    graph.push_constant(self.graph.constants.remove(&name).expect("added with its node"))
                }
                op => graph.push(op, &inputs),
            };
            origins.push(self.origins[id]);
        }
        (graph, origins)
    }
}

/// A row of numbers to broadcast against columns: one number, if they are all the same.
pub(super) fn compact(mut numbers: Vec<f64>) -> Tensor<f64> {
    if numbers.iter().all(|&number| number == numbers[0]) {
        numbers.truncate(1);
    }
    Tensor::new([numbers.len()], numbers)
}
