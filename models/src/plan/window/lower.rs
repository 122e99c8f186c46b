//! Walks a window graph, and turns each operation into tables or just into a new arrangement of cells.

use super::layout::Layout;
use super::tables::{Cell, TICK, TICKS, Tables, require_room, require_total_room};
use crate::graph::Op;
use crate::plan::limits::{require_few_operations, require_few_weights};
use crate::plan::ring::Owner;
use crate::plan::{Category, General, Kind, Matrix, Ring, Rnn, Shards, Span};
use crate::{Constant, Error, Graph, Precision, Tensor, reference};
use std::borrow::Cow;
use std::collections::BTreeMap;

pub type Cells = Tensor<Cell>;

pub struct Lowering {
    pub tables: Tables,
    pub output: Span,
    pub rings: Vec<Ring>,
    /// The fewest entries among the tables that each input column indexes.
    entries: BTreeMap<usize, usize>,
    input_row: Vec<Cell>,
}

/// A node's value. A constant gets cells only where it mixes with the input, so weights never do.
#[derive(Clone)]
pub enum Value {
    Fixed(Constant),
    Cells(Cells),
}

impl Value {
    pub fn cells(&self) -> Cow<'_, Cells> {
        match self {
            Self::Fixed(constant) => {
                Cow::Owned(Tensor::from_fn(constant.shape(), |at| Cell::of(constant.get(at))))
            }
            Self::Cells(cells) => Cow::Borrowed(cells),
        }
    }

    pub fn shape(&self) -> &[usize] {
        match self {
            Self::Fixed(constant) => constant.shape(),
            Self::Cells(cells) => &cells.shape,
        }
    }

    pub fn constant(&self, role: &str) -> Result<&Constant, String> {
        match self {
            Self::Fixed(constant) => Ok(constant),
            Self::Cells(_) => Err(format!("expected {role} to be constant, but the input changes it")),
        }
    }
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
    let mut values = vec![Some(Value::Cells(Tensor::new(shapes[0].clone(), input)))];
    for (id, (node, shape)) in graph.nodes.iter().zip(&shapes).enumerate().skip(1) {
        let inputs: Vec<_> = node.inputs.iter().flat_map(|&input| &values[input]).collect();
        let value = if let Some(constant) = graph.constant(id) {
            Value::Fixed(constant.clone())
        } else if let Some(constant) = folded(&node.op, &inputs, shape) {
            Value::Fixed(constant)
        } else {
            let cells =
                lowering.node(&node.op, &inputs, shape).map_err(|problem| graph.error(id, problem))?;
            Value::Cells(Tensor::new(shape.clone(), cells))
        };
        values.push(Some(value));
        node.inputs.iter().filter(|&&input| last_reader[input] == id).for_each(|&input| values[input] = None);
    }
    let answer = values.pop().flatten().expect("nothing reads the last node");
    let answer = &answer.cells().data;
    lowering.output = lowering.tables.operand(answer, answer.len()).map_err(Error::Model)?;
    Ok(lowering)
}

fn require_limits(graph: &Graph, shapes: &[Vec<usize>]) -> Result<(), Error> {
    let (size, mut numbers, mut weights) = (|node: usize| shapes[node].iter().product::<usize>(), 0, 0);
    for (id, node) in graph.nodes.iter().enumerate().filter(|&(id, _)| graph.constant(id).is_none()) {
        numbers += size(id);
        weights += node
            .inputs
            .iter()
            .filter(|&&input| graph.constant(input).is_some())
            .map(|&input| size(input))
            .sum::<usize>();
        let fits = require_room(size(id)).and(require_total_room(numbers)).and(require_few_weights(weights));
        fits.map_err(|problem| graph.error(id, problem))?;
    }
    Ok(())
}

fn folded(op: &Op, inputs: &[&Value], shape: &[usize]) -> Option<Constant> {
    let constants: Vec<_> = inputs.iter().map(|input| input.constant("").ok()).collect::<Option<_>>()?;
    let values: Vec<_> = constants.into_iter().map(Constant::values).collect();
    let result = reference::apply(op, &values.iter().collect::<Vec<_>>(), shape);
    Some(Constant::new(&Tensor::new(shape, result), Precision::F64))
}

impl Lowering {
    pub fn categories(&self) -> Vec<Category> {
        self.entries.iter().map(|(&column, &entries)| Category { column, entries }).collect()
    }

    fn node(&mut self, op: &Op, inputs: &[&Value], shape: &[usize]) -> Result<Vec<Cell>, String> {
        let x = || inputs[0].cells();
        let stretched = |input: usize| inputs[input].cells().broadcast(shape);
        match op {
            Op::Input { .. } | Op::Constant { .. } => unreachable!("they have no inputs"),
            Op::Reshape { .. } => Ok(x().data.clone()),
            Op::Permute { axes } => Ok(x().permute(axes).data),
            &Op::Slice { axis, start, end, step } => Ok(x().slice(axis, start, end, step).data),
            &Op::Concat { axis } => {
                let parts: Vec<_> = inputs.iter().map(|input| input.cells()).collect();
                Ok(Tensor::concat(&parts.iter().map(|part| &**part).collect::<Vec<_>>(), axis).data)
            }
            &Op::Gather { axis } => match inputs[1] {
                Value::Fixed(indices) => Ok(pick(&x(), axis, indices)),
                Value::Cells(indices) => self.lookup(inputs[0].constant("the table")?, axis, indices),
            },
            &Op::Unary { function } => self.unary(function, &x()),
            &Op::Binary { function } => Ok(self.binary(function, &stretched(0), &stretched(1))?.data),
            Op::Where => self.choose([0, 1, 2].map(stretched)),
            &Op::Reduce { function, axis } => self.reduce(function, &x(), axis),
            Op::Matmul => self.matmul(inputs[0], inputs[1], shape),
            Op::Conv { sweeps, groups } => {
                self.conv(&x(), inputs[1].constant("the kernel")?, sweeps, *groups, shape)
            }
            Op::Pool { function, kernel, sweeps } => self.pool(*function, &x(), kernel, sweeps, shape),
            Op::Softmax => self.softmax(&x()),
            &Op::Norm { centered, epsilon } => self.norm(&x(), centered, epsilon),
            &Op::Attention { scale, band } => self.attention(inputs, scale, band),
            &Op::Rnn { cell } => self.rnn(cell, inputs),
            Op::Rope { rates } => self.rope(&x(), rates),
            Op::TimeRope { .. } | Op::History { .. } | Op::State { .. } => {
                unreachable!("a window graph with one has no shapes")
            }
        }
    }

    fn lookup(&mut self, table: &Constant, axis: usize, indices: &Cells) -> Result<Vec<Cell>, String> {
        let (entries, shape) = (table.shape()[axis], table.shape());
        let (outer, inner): (usize, usize) =
            (shape[..axis].iter().product(), shape[axis + 1..].iter().product());
        let by_entry = table.values().reshape([outer, entries, inner]).permute(&[1, 0, 2]);
        let table =
            Matrix::whole(&Constant::new(&by_entry.reshape([entries, outer * inner]), table.precision()));
        let input_columns: Vec<_> = indices.data.iter().filter_map(|&cell| self.input_column(cell)).collect();
        for column in input_columns {
            self.entries.entry(column).and_modify(|fewest| *fewest = entries.min(*fewest)).or_insert(entries);
        }
        let layout = Layout::by_rows(&self.tables, &indices.data, 1);
        let lookup = General::Lookup { indices: layout.operand(&mut self.tables, &indices.data)?, table };
        let span = self.tables.compute(layout.rows(), outer * inner, Kind::General(lookup))?;
        let found = Tensor::new([layout.rows(), outer, inner], layout.resized(outer * inner).cells(span));
        Ok(found.permute(&[1, 0, 2]).data)
    }

    fn input_column(&self, cell: Cell) -> Option<usize> {
        let (address, ticks) = (cell.address()?, &self.tables.list[TICKS]);
        match self.tables.owner(address) {
            TICK => None,
            TICKS => Some((address - ticks.span.offset) % ticks.span.stride),
            _ => self.input_row.iter().position(|&input| input == cell),
        }
    }

    fn rnn(&mut self, cell: crate::graph::Cell, inputs: &[&Value]) -> Result<Vec<Cell>, String> {
        let (gates, weights) = (inputs[0].cells(), Matrix::whole(inputs[1].constant("the weights")?));
        let bias = inputs[2].constant("the bias")?.values().data.iter().map(|&bias| bias as f32).collect();
        let (rows, width) = (gates.shape[0], weights.rows());
        let remembered = if cell == crate::graph::Cell::Lstm { 2 * width } else { width };
        self.rings.push(Ring {
            rows: 1,
            precision: Precision::F32,
            workers: 1,
            columns: Shards::shared((0..remembered).collect()),
            owner: Owner { node: self.rings.len(), part: 0, rows: 1, width: remembered },
        });
        let gates = self.tables.operand(&gates.data, weights.columns())?;
        let rnn = Rnn { restarts: true, cell, gates, weights, bias, ring: self.rings.len() - 1 };
        Ok(Layout::in_order(rows, width).cells(self.tables.compute(rows, width, Kind::Rnn(rnn))?))
    }
}

/// An index outside the table picks NaN.
fn pick(table: &Cells, axis: usize, indices: &Constant) -> Vec<Cell> {
    let entries = table.shape[axis];
    let missing = table.slice(axis, 0, 1, 1).map(|_| Cell::of(f64::NAN));
    let indices =
        indices.values().map(|&index| if index > -1.0 { (index as usize).min(entries) } else { entries });
    Tensor::concat(&[table, &missing], axis).gather(axis, &indices).data
}
