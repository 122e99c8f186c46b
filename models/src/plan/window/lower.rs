//! Walks a window graph, and turns each operation into tables or just into a new arrangement of origins.

use super::origin::{Lowered, Origin, Origins};
use super::tables::{TICK, TICKS, Tables, require_room, require_total_room};
use super::{attention, convolution, elementwise, lookup, products, recurrence, reductions};
use crate::graph::Op;
use crate::plan::limits::{require_few_operations, require_few_weights};
use crate::plan::program::Category;
use crate::plan::ring::Ring;
use crate::plan::stage::Span;
use crate::{Constant, Error, Graph, Tensor, reference};
use std::collections::BTreeMap;

pub struct Lowering {
    pub tables: Tables,
    pub output: Span,
    pub rings: Vec<Ring>,
    /// The fewest entries among the embeddings that each input column indexes.
    entries: BTreeMap<usize, usize>,
    /// The origins of the window's first tick.
    input_row: Vec<Origin>,
}

pub fn lower(graph: &Graph) -> Result<Lowering, Error> {
    let ticks = graph.window().ok_or_else(|| Error::Model("expected a window graph".into()))?;
    require_few_operations(graph)?;
    let shapes = graph.shapes(ticks)?;
    require_limits(graph, &shapes)?;
    let mut last_reader = vec![0; graph.nodes.len()];
    for (id, node) in graph.nodes.iter().enumerate() {
        node.inputs.iter().for_each(|&input| last_reader[input] = id);
    }
    let (tables, input) = Tables::new(ticks, graph.inputs(), graph.statics).map_err(Error::Model)?;
    let mut lowering = Lowering {
        tables,
        output: Span::default(),
        rings: Vec::new(),
        entries: BTreeMap::new(),
        input_row: input[..graph.inputs()].to_vec(),
    };
    let mut results = vec![Some(Lowered::Varying(Tensor::new(shapes[0].clone(), input)))];
    for (id, (node, shape)) in graph.nodes.iter().zip(&shapes).enumerate().skip(1) {
        let inputs: Vec<_> = node.inputs.iter().flat_map(|&input| &results[input]).collect();
        let result = if let Some(constant) = graph.constant(id) {
            Lowered::Constant(constant.clone())
        } else if let Some(constant) = folded(&node.op, &inputs, shape) {
            Lowered::Constant(constant)
        } else {
            let origins = lowering.node(&node.op, &inputs, shape);
            Lowered::Varying(Tensor::new(shape.clone(), origins.map_err(|problem| graph.error(id, problem))?))
        };
        results.push(Some(result));
        for &input in node.inputs.iter().filter(|&&input| last_reader[input] == id) {
            results[input] = None;
        }
    }
    let answer = results.pop().flatten().expect("nothing reads the last node");
    let answer = &answer.origins().data;
    lowering.output = lowering.tables.operand(answer, answer.len()).map_err(Error::Model)?;
    Ok(lowering)
}

fn require_limits(graph: &Graph, shapes: &[Vec<usize>]) -> Result<(), Error> {
    let size = |node: usize| shapes[node].iter().product::<usize>();
    let mut numbers = 0;
    let mut weights = 0;
    for (id, node) in graph.nodes.iter().enumerate().filter(|&(id, _)| graph.constant(id).is_none()) {
        numbers += size(id);
        let constants = node.inputs.iter().filter(|&&input| graph.constant(input).is_some());
        weights += constants.map(|&input| size(input)).sum::<usize>();
        let fits = require_room(size(id)).and(require_total_room(numbers)).and(require_few_weights(weights));
        fits.map_err(|problem| graph.error(id, problem))?;
    }
    Ok(())
}

fn folded(op: &Op, inputs: &[&Lowered], shape: &[usize]) -> Option<Constant> {
    let constants: Vec<_> = inputs.iter().map(|input| input.constant("").ok()).collect::<Option<_>>()?;
    reference::fold(op, &constants, shape)
}

impl Lowering {
    pub fn categories(&self) -> Vec<Category> {
        self.entries.iter().map(|(&column, &entries)| Category { column, entries }).collect()
    }

    /// The row-major origins of a node's result, which has `shape`.
    fn node(&mut self, op: &Op, inputs: &[&Lowered], shape: &[usize]) -> Result<Vec<Origin>, String> {
        let tables = &mut self.tables;
        let x = || inputs[0].origins();
        let stretched = |input: usize| inputs[input].origins().broadcast(shape);
        match op {
            Op::Input { .. } | Op::Constant { .. } => unreachable!("they have no inputs"),
            Op::Reshape { .. } => Ok(x().data.clone()),
            Op::Permute { axes } => Ok(x().permute(axes).data),
            &Op::Slice { axis, start, end, step } => Ok(x().slice(axis, start, end, step).data),
            &Op::Concat { axis } => {
                let parts: Vec<_> = inputs.iter().map(|input| input.origins()).collect();
                Ok(Tensor::concat(&parts.iter().map(|part| &**part).collect::<Vec<_>>(), axis).data)
            }
            &Op::Gather { axis } => match inputs[1] {
                Lowered::Constant(indices) => Ok(lookup::pick(&x(), axis, indices)),
                Lowered::Varying(indices) => {
                    let embedding = inputs[0].constant("the table")?;
                    self.note_categories(indices, embedding.shape()[axis]);
                    lookup::look_up(&mut self.tables, embedding, axis, indices)
                }
            },
            &Op::Unary { function } => Ok(elementwise::unary(tables, function, &x())?.data),
            &Op::Binary { function } => {
                Ok(elementwise::binary(tables, function, &stretched(0), &stretched(1))?.data)
            }
            Op::Where => Ok(elementwise::choose(tables, [0, 1, 2].map(stretched).each_ref())?.data),
            &Op::Reduce { function, axis } => reductions::reduce(tables, function, &x(), axis),
            Op::Matmul => products::matmul(tables, inputs[0], inputs[1], shape),
            Op::Conv { axes, groups } => {
                convolution::convolve(tables, &x(), inputs[1].constant("the kernel")?, axes, *groups, shape)
            }
            Op::Pool { function, kernel, axes } => {
                convolution::pool(tables, *function, &x(), kernel, axes, shape)
            }
            Op::Softmax => reductions::softmax(tables, &x()),
            &Op::Norm { centered, epsilon } => reductions::norm(tables, &x(), centered, epsilon),
            &Op::Attention { scale, band } => attention::attention(tables, inputs, scale, band),
            &Op::Rnn { cell } => recurrence::recur(tables, &mut self.rings, cell, inputs),
            Op::Rope { rates } => Ok(elementwise::rotate(tables, &x(), rates)?.data),
            Op::TimeRope { .. } | Op::History { .. } | Op::State { .. } => {
                unreachable!("a window graph with one has no shapes")
            }
        }
    }

    /// Records that the input columns among `indices` have to be below `entries`.
    fn note_categories(&mut self, indices: &Origins, entries: usize) {
        let columns: Vec<_> = indices.data.iter().filter_map(|&origin| self.input_column(origin)).collect();
        for column in columns {
            let fewest = self.entries.entry(column).or_insert(entries);
            *fewest = entries.min(*fewest);
        }
    }

    fn input_column(&self, origin: Origin) -> Option<usize> {
        let address = origin.address()?;
        match self.tables.owner(address) {
            TICK => None,
            TICKS => Some(self.tables.list[TICKS].place_of(address).1),
            _ => self.input_row.iter().position(|&input| input == origin),
        }
    }
}
