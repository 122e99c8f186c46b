//! Operations within one tick: elementwise functions, reductions, embeddings.

use super::builder::compact;
use super::elements::{Element, Fixed, Rows, Series, Source, TableSum, Timing, one_tick};
use super::importer::{ABSOLUTE, ACROSS_TIME, Importer, Symbolic};
use super::refusal::Outcome;
use crate::graph::{Binary, Graph, Node, NodeId, Op, Reduce, Unary};
use crate::tensor::Tensor;

impl Importer<'_> {
    /// A fixed tensor, broadcast to `shape`, as elements. It may vary over the first ticks, as a count does.
    pub(super) fn fixed_elements(
        &mut self,
        fixed: &Fixed,
        shape: &[usize],
        axis: usize,
        timing: Timing,
    ) -> Outcome<Tensor<Element>> {
        let series = fixed.series(shape, axis);
        let settled = settles_at(&series);
        let width = series.data.len();
        if settled == 0 {
            let one = self.stream.ones();
            return Ok(series.map(|series| one.times(series.at(0))));
        }
        self.require_on_time(timing)?;
        let table = Tensor::from_fn([settled + 1, width], |at| series.data[at % width].at(at / width));
        if 2 * settled >= timing.rows || !table.data.iter().all(|value| value.is_finite()) {
            return Err(self.refuse(ABSOLUTE).unless_longer());
        }
        self.reaches(settled + 1);
        Ok(Tensor::new(series.shape, self.stream.settling(&table)))
    }

    /// Unary, binary and where.
    pub(super) fn pointwise(&mut self, op: &Op, inputs: &[Symbolic]) -> Outcome<Rows> {
        use Binary::{Div, Mul};
        let shape = self.shape().to_vec();
        let moving: Vec<_> = inputs.iter().filter_map(Symbolic::rows).collect();
        let (axis, timing) = self.common_timing(&moving, shape.len())?;
        let tick = one_tick(&shape, &[axis]);
        let stretched = |x: &Rows| x.at_delay(timing.delay).broadcast(&tick);
        let deferred = match (op, inputs) {
            _ if self.feeds_decision[self.node] => None,
            (&Op::Binary { function }, [Symbolic::Rows(a), Symbolic::Rows(b)]) => {
                self.add_sums(function, &stretched(a), &stretched(b))
            }
            (&Op::Binary { function: function @ (Mul | Div) }, [Symbolic::Rows(x), Symbolic::Fixed(by)])
            | (&Op::Binary { function: function @ Mul }, [Symbolic::Fixed(by), Symbolic::Rows(x)]) => {
                self.scale(function, &stretched(x), &by.series(&shape, axis), timing)
            }
            _ => None,
        };
        if let Some(elements) = deferred {
            return Ok(Rows { elements: Tensor::new(tick, elements), axis, timing });
        }
        let mut operands = Vec::new();
        for input in inputs {
            let elements = match input {
                Symbolic::Fixed(fixed) => {
                    let series = fixed.series(&shape, axis);
                    if settles_at(&series) == 0 {
                        let numbers = compact(series.map(|series| series.at(0)).data);
                        operands.push(self.stream.nodes.constant(fixed.store(&numbers)));
                        continue;
                    }
                    self.fixed_elements(fixed, &shape, axis, timing)?
                }
                input => stretched(input.rows().expect("scores are handled apart")),
            };
            // One column broadcasts, so long as an operand before it has the full width.
            let repeated = elements.data.iter().all(|element| *element == elements.data[0]);
            let is_wide =
                |node| self.stream.nodes.graph.constant(node).is_none() && self.stream.width(node) > 1;
            let full = operands.iter().copied().any(is_wide);
            operands.push(
                self.columns(&elements.data[..if repeated && full { 1 } else { elements.data.len() }])?,
            );
        }
        let node = self.stream.push(op.clone(), &operands);
        Ok(self.rows(node, axis, timing))
    }

    /// A product that needs no node yet: by one number, or by a table of positions that may be a rotation.
    fn scale(
        &mut self,
        function: Binary,
        x: &Tensor<Element>,
        by: &Tensor<Series>,
        timing: Timing,
    ) -> Option<Vec<Element>> {
        let settled = settles_at(by);
        let first = by.data[0].at(0);
        let pairs = x.data.iter().zip(&by.data);
        if settled == 0 {
            let factor =
                |series: &Series| if function == Binary::Mul { series.at(0) } else { 1.0 / series.at(0) };
            let uniform = by.data.iter().all(|series| series.at(0) == first && factor(series).is_finite());
            return (uniform || x.data.iter().any(is_sum))
                .then(|| pairs.map(|(element, series)| element.times(factor(series))).collect());
        }
        if function != Binary::Mul
            || timing.delay != 0
            || 2 * settled < timing.rows
            || x.data.iter().any(is_sum)
        {
            return None;
        }
        let origin = self.node;
        let product = |(element, series): (&Element, &Series)| match series.settles_at() {
            0 => element.times(series.at(0)),
            _ => self.new_sum(TableSum { terms: vec![(*element, Some(series.clone()))], origin }),
        };
        Some(pairs.map(product).collect())
    }

    /// The sum or difference of elements, if some hold tables of positions.
    fn add_sums(
        &mut self,
        function: Binary,
        a: &Tensor<Element>,
        b: &Tensor<Element>,
    ) -> Option<Vec<Element>> {
        let sign = match function {
            Binary::Add => 1.0,
            Binary::Sub => -1.0,
            _ => return None,
        };
        let origin = a.data.iter().chain(&b.data).find_map(|element| match element.source {
            Source::Sum(sum) => Some(self.sums[sum].origin),
            Source::Column { .. } => None,
        })?;
        let add = |(&a, &b): (&Element, &Element)| {
            let terms = [self.terms(a)?, self.terms(b.times(sign))?].concat();
            Some(self.new_sum(TableSum { terms, origin }))
        };
        a.data.iter().zip(&b.data).map(add).collect()
    }

    fn new_sum(&mut self, sum: TableSum) -> Element {
        self.sums.push(sum);
        Element::new(Source::Sum(self.sums.len() - 1))
    }

    pub(super) fn reduce(&mut self, function: Reduce, axis: usize, x: &Rows) -> Outcome<Rows> {
        if axis == x.axis {
            return Err(self.refuse(ACROSS_TIME));
        }
        let node = self.reduce_runs(function, &x.runs(axis))?;
        // Zeros reduce to zero, so rows of padding stay what they are.
        Ok(self.rows(node, x.axis, x.timing))
    }

    /// Reduces each run along the last axis. A sum over the past of one column becomes a convolution.
    pub(super) fn reduce_runs(&mut self, function: Reduce, runs: &Tensor<Element>) -> Outcome<NodeId> {
        let length = runs.shape[runs.shape.len() - 1];
        let oldest = runs.data.iter().map(|element| element.lag).max().unwrap_or(0);
        let one_column = runs
            .rows()
            .all(|run| run.iter().all(|element| element.source == run[0].source && element.held_lag == 0));
        if !(one_column && oldest > 0 && matches!(function, Reduce::Sum | Reduce::Mean)) {
            let x = self.columns(&runs.data)?;
            return Ok(self.stream.each_run(Op::Reduce { function, axis: 1 }, &[x], length));
        }
        let share = if function == Reduce::Mean { 1.0 / length as f64 } else { 1.0 };
        let sources: Vec<_> = runs.rows().map(|run| Element::new(run[0].source)).collect();
        let mut weights = Tensor::from_fn([oldest + 1, sources.len()], |_| 0.0);
        for (at, element) in runs.data.iter().enumerate() {
            weights.data[(oldest - element.lag) * sources.len() + at / length] += element.scale * share;
        }
        self.reaches(oldest + 1);
        let x = self.columns(&sources)?;
        Ok(self.stream.depthwise(x, weights, 1))
    }

    /// Softmax and norm.
    pub(super) fn along_last_axis(&mut self, op: &Op, x: &Rows) -> Outcome<Rows> {
        let last = x.elements.shape.len() - 1;
        if x.axis == last {
            return Err(self.refuse(ACROSS_TIME));
        }
        let length = x.elements.shape[last];
        let x = x.undelayed();
        let node = self.columns(&x.elements.data)?;
        let node = self.stream.each_run(op.clone(), &[node], length);
        Ok(Rows { elements: Tensor::new(x.elements.shape, self.stream.elements(node)), ..x })
    }

    pub(super) fn embed(&mut self, table: &Fixed, indices: &Rows) -> Outcome<Rows> {
        let indices = indices.undelayed();
        let entries = table.values.shape[0];
        let width = table.values.data.len() / entries;
        let table =
            self.stream.nodes.constant(table.store(&(*table.values).clone().reshape([entries, width])));
        let picks = self.columns(&indices.elements.data)?;
        let node = self.stream.push(Op::Gather { axis: 0 }, &[table, picks]);
        Ok(self.rows(node, indices.axis, indices.timing))
    }
}

/// Marks the arithmetic whose result is rounded or compared. It must keep PyTorch's own steps to the last
/// bit: a price over 0.01 and the same price times 100 can have different floors.
pub(super) fn feeds_decision(trace: &Graph) -> Vec<bool> {
    let decides = |node: &&Node| {
        matches!(
            node.op,
            Op::Unary { function: Unary::Floor | Unary::Round | Unary::Sign }
                | Op::Binary { function: Binary::Less | Binary::LessEqual | Binary::Equal | Binary::Fmod }
        )
    };
    let mut marks = vec![false; trace.nodes.len()];
    let mut pending: Vec<_> = trace.nodes.iter().filter(decides).flat_map(Node::sources).collect();
    while let Some(id) = pending.pop() {
        let node = &trace.nodes[id];
        // No order of summing is PyTorch's own, so nothing before a product can be kept to the last bit.
        let is_product =
            matches!(node.op, Op::Matmul | Op::Conv { .. } | Op::Attention { .. } | Op::Rnn { .. });
        if !std::mem::replace(&mut marks[id], true) && !is_product {
            pending.extend(node.sources());
        }
    }
    marks
}

fn settles_at(series: &Tensor<Series>) -> usize {
    series.data.iter().map(Series::settles_at).max().unwrap_or(0)
}

fn is_sum(element: &Element) -> bool {
    matches!(element.source, Source::Sum(_))
}
