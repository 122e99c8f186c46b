//! Operations within one tick: elementwise functions, reductions, embeddings.

use super::builder::compact;
use super::symbolic::{Cell, Fixed, Rows, Series, Source, Span, Sum, Value, one_tick};
use super::{Lifter, Outcome, Refusal};
use crate::graph::{Binary, NodeId, Op, Reduce, Unary};
use crate::{Graph, Tensor};

pub(super) const ABSOLUTE: &str = "uses absolute positions: a table that differs at every tick, which an \
    endless stream would run out of. Use relative ones: RoPE on queries and keys, or a bias by distance";
pub(super) const ACROSS_TIME: &str = "takes in all ticks, later ones too. Work along the columns of each tick \
    and return every row; for a moving mean, pad the start of the time axis and use avg_pool1d";

impl Lifter<'_> {
    /// The flat stream node that holds `cells`.
    pub(super) fn columns(&mut self, cells: &[Cell]) -> Outcome<NodeId> {
        for cell in cells {
            if let Source::Sum(sum) = cell.source {
                return Err(Refusal { node: self.sums[sum].origin, ..self.refuse(ABSOLUTE) }.unless_longer());
            }
            self.reaches(cell.lag + cell.held_lag + 1);
        }
        Ok(self.stream.gather(cells))
    }

    /// A fixed tensor, broadcast to `shape`, as cells. It may vary over the first ticks, as a count does.
    pub(super) fn fixed_cells(
        &mut self,
        fixed: &Fixed,
        shape: &[usize],
        axis: usize,
        span: Span,
    ) -> Outcome<Tensor<Cell>> {
        let series = fixed.series(shape, axis);
        let settled = settles_at(&series);
        let width = series.data.len();
        if settled == 0 {
            let one = self.stream.ones();
            return Ok(series.map(|series| one.times(series.at(0))));
        }
        self.require_on_time(span)?;
        let table = Tensor::from_fn([settled + 1, width], |at| series.data[at % width].at(at / width));
        if 2 * settled >= span.rows || !table.data.iter().all(|value| value.is_finite()) {
            return Err(self.refuse(ABSOLUTE).unless_longer());
        }
        self.reaches(settled + 1);
        Ok(Tensor::new(series.shape, self.stream.settling(&table)))
    }

    /// Unary, binary and where.
    pub(super) fn pointwise(&mut self, op: &Op, inputs: &[Value]) -> Outcome<Rows> {
        let shape = self.shape().to_vec();
        let moving: Vec<_> = inputs.iter().filter_map(Value::rows).collect();
        let (axis, span) = self.common_span(&moving, shape.len())?;
        let tick = one_tick(&shape, &[axis]);
        let stretched = |x: &Rows| x.at_delay(span.delay).broadcast(&tick);
        let deferred = match (op, inputs) {
            _ if self.feeds_decision[self.node] => None,
            (&Op::Binary { function }, [Value::Rows(a), Value::Rows(b)]) => {
                self.add_sums(function, &stretched(a), &stretched(b))
            }
            (
                &Op::Binary { function: function @ (Binary::Mul | Binary::Div) },
                [Value::Rows(x), Value::Fixed(by)],
            )
            | (&Op::Binary { function: function @ Binary::Mul }, [Value::Fixed(by), Value::Rows(x)]) => {
                self.scale(function, &stretched(x), &by.series(&shape, axis), span)
            }
            _ => None,
        };
        if let Some(cells) = deferred {
            return Ok(Rows { cells: Tensor::new(tick, cells), axis, span });
        }
        let mut operands = Vec::new();
        for input in inputs {
            let cells = match input {
                Value::Fixed(fixed) => {
                    let series = fixed.series(&shape, axis);
                    if settles_at(&series) == 0 {
                        let numbers = compact(series.map(|series| series.at(0)).data);
                        operands.push(self.stream.constant(fixed.store(&numbers)));
                        continue;
                    }
                    self.fixed_cells(fixed, &shape, axis, span)?
                }
                input => stretched(input.rows().expect("scores are handled apart")),
            };
            // One column broadcasts, so long as an operand before it has the full width.
            let repeated = cells.data.iter().all(|cell| *cell == cells.data[0]);
            let full = operands.iter().any(|&node| self.stream.width(node) > 1);
            operands.push(self.columns(&cells.data[..if repeated && full { 1 } else { cells.data.len() }])?);
        }
        let node = self.stream.push(op.clone(), &operands, &[tick.iter().product()]);
        Ok(self.rows(node, axis, span))
    }

    /// A product that needs no node yet: by one number, or by a table of positions that may be a rotation.
    fn scale(
        &mut self,
        function: Binary,
        x: &Tensor<Cell>,
        by: &Tensor<Series>,
        span: Span,
    ) -> Option<Vec<Cell>> {
        let settled = settles_at(by);
        let first = by.data[0].at(0);
        let pairs = x.data.iter().zip(&by.data);
        if settled == 0 {
            let factor =
                |series: &Series| if function == Binary::Mul { series.at(0) } else { 1.0 / series.at(0) };
            let uniform = by.data.iter().all(|series| series.at(0) == first && factor(series).is_finite());
            return (uniform || x.data.iter().any(is_sum))
                .then(|| pairs.map(|(cell, series)| cell.times(factor(series))).collect());
        }
        if function != Binary::Mul || span.delay != 0 || 2 * settled < span.rows || x.data.iter().any(is_sum)
        {
            return None;
        }
        let origin = self.node;
        let product = |(cell, series): (&Cell, &Series)| match series.settles_at() {
            0 => cell.times(series.at(0)),
            _ => self.new_sum(Sum { terms: vec![(*cell, Some(series.clone()))], origin }),
        };
        Some(pairs.map(product).collect())
    }

    /// The sum or difference of cells, if some hold tables of positions.
    fn add_sums(&mut self, function: Binary, a: &Tensor<Cell>, b: &Tensor<Cell>) -> Option<Vec<Cell>> {
        let sign = match function {
            Binary::Add => 1.0,
            Binary::Sub => -1.0,
            _ => return None,
        };
        let origin = a.data.iter().chain(&b.data).find_map(|cell| match cell.source {
            Source::Sum(sum) => Some(self.sums[sum].origin),
            Source::Column { .. } => None,
        })?;
        let add = |(&a, &b): (&Cell, &Cell)| {
            let terms = [self.terms(a)?, self.terms(b.times(sign))?].concat();
            Some(self.new_sum(Sum { terms, origin }))
        };
        a.data.iter().zip(&b.data).map(add).collect()
    }

    /// A cell as columns, each with its table. `None` for a lagged sum, whose tables no longer line up.
    pub(super) fn terms(&self, cell: Cell) -> Option<Vec<(Cell, Option<Series>)>> {
        let mut terms = match cell.source {
            _ if cell.held_lag > 0 => return None,
            Source::Column { .. } => vec![(cell, None)],
            Source::Sum(_) if cell.lag > 0 => return None,
            Source::Sum(sum) => self.sums[sum]
                .terms
                .iter()
                .map(|(term, table)| (term.times(cell.scale), table.clone()))
                .collect(),
        };
        if terms.iter().any(|(term, _)| term.scale != 0.0) {
            terms.retain(|(term, _)| term.scale != 0.0);
        }
        Some(terms)
    }

    fn new_sum(&mut self, sum: Sum) -> Cell {
        self.sums.push(sum);
        Cell::new(Source::Sum(self.sums.len() - 1))
    }

    pub(super) fn reduce(&mut self, function: Reduce, axis: usize, x: &Rows) -> Outcome<Rows> {
        if axis == x.axis {
            return Err(self.refuse(ACROSS_TIME));
        }
        let node = self.reduce_runs(function, &x.runs(axis))?;
        // Zeros reduce to zero, so rows of padding stay what they are.
        Ok(self.rows(node, x.axis, x.span))
    }

    /// Reduces each run along the last axis. A sum over the past of one column becomes a convolution.
    pub(super) fn reduce_runs(&mut self, function: Reduce, runs: &Tensor<Cell>) -> Outcome<NodeId> {
        let length = runs.shape[runs.shape.len() - 1];
        let oldest = runs.data.iter().map(|cell| cell.lag).max().unwrap_or(0);
        let one_column =
            runs.rows().all(|run| run.iter().all(|cell| cell.source == run[0].source && cell.held_lag == 0));
        if !(one_column && oldest > 0 && matches!(function, Reduce::Sum | Reduce::Mean)) {
            let x = self.columns(&runs.data)?;
            return Ok(self.stream.each_run(Op::Reduce { function, axis: 1 }, &[x], length, 1));
        }
        let share = if function == Reduce::Mean { 1.0 / length as f64 } else { 1.0 };
        let sources: Vec<_> = runs.rows().map(|run| Cell::new(run[0].source)).collect();
        let mut weights = Tensor::from_fn([oldest + 1, sources.len()], |_| 0.0);
        for (at, cell) in runs.data.iter().enumerate() {
            weights.data[(oldest - cell.lag) * sources.len() + at / length] += cell.scale * share;
        }
        self.reaches(oldest + 1);
        let x = self.columns(&sources)?;
        Ok(self.stream.depthwise(x, weights, 1))
    }

    /// Softmax and norm.
    pub(super) fn along_last_axis(&mut self, op: &Op, x: &Rows) -> Outcome<Rows> {
        let last = x.cells.shape.len() - 1;
        if x.axis == last {
            return Err(self.refuse(ACROSS_TIME));
        }
        let (x, length) = (x.undelayed(), x.cells.shape[last]);
        let node = self.columns(&x.cells.data)?;
        let node = self.stream.each_run(op.clone(), &[node], length, length);
        Ok(Rows { cells: Tensor::new(x.cells.shape, self.stream.cells(node)), ..x })
    }

    pub(super) fn embed(&mut self, table: &Fixed, indices: &Rows) -> Outcome<Rows> {
        let indices = indices.undelayed();
        let entries = table.values.shape[0];
        let count = indices.cells.data.len();
        let width = table.values.data.len() / entries;
        let table = self.stream.constant(table.store(&(*table.values).clone().reshape([entries, width])));
        let picks = self.columns(&indices.cells.data)?;
        let node = self.stream.push(Op::Gather { axis: 0 }, &[table, picks], &[count, width]);
        Ok(self.rows(node, indices.axis, indices.span))
    }
}

/// Marks the arithmetic whose result is rounded or compared. It must keep PyTorch's own steps to the last
/// bit: a price over 0.01 and the same price times 100 can have different floors.
pub(super) fn feeds_decision(trace: &Graph) -> Vec<bool> {
    let mut marks = vec![false; trace.nodes.len()];
    for (id, node) in trace.nodes.iter().enumerate().rev() {
        let marks_inputs = match node.op {
            Op::Unary { function: Unary::Floor | Unary::Round | Unary::Sign } => true,
            Op::Binary { function: Binary::Less | Binary::LessEqual | Binary::Equal | Binary::Fmod } => true,
            Op::Matmul | Op::Conv { .. } | Op::Attention { .. } | Op::Rnn { .. } => false,
            _ => marks[id],
        };
        node.inputs.iter().for_each(|&input| marks[input] |= marks_inputs);
    }
    marks
}

fn settles_at(series: &Tensor<Series>) -> usize {
    series.data.iter().map(Series::settles_at).max().unwrap_or(0)
}

fn is_sum(cell: &Cell) -> bool {
    matches!(cell.source, Source::Sum(_))
}
