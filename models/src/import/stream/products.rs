//! Matrix products. Where the time axes fall makes one a linear layer, a moving sum or attention.

use super::elements::{Element, Fixed, Rows, intern, one_tick};
use super::importer::{ABSOLUTE, ACROSS_TIME, Importer, Symbolic};
use super::mask::ROUNDING;
use super::refusal::Outcome;
use super::scores::{Head, Scores};
use crate::constant::Precision;
use crate::graph::{Binary, Op, Reduce};
use crate::tensor::{Tensor, with_rank};
use std::rc::Rc;

/// One operand of a product, with the axes `[batch..., rows, columns, inner]`: those of the result, then
/// the one summed over. The left operand has size 1 along `columns`, and the right along `rows`.
#[derive(Clone, Copy)]
struct Side {
    left: bool,
    /// The rank of the result.
    rank: usize,
}

impl Side {
    fn arrange<T: Clone>(self, x: &Tensor<T>) -> Tensor<T> {
        let x = x.clone().reshape(with_rank(&x.shape, self.rank));
        let mut axes: Vec<_> = (0..self.rank).collect();
        if !self.left {
            axes.swap(self.rank - 2, self.rank - 1);
        }
        let mut x = x.permute(&axes);
        x.shape.insert(self.rank - 2 + usize::from(self.left), 1);
        x
    }

    /// Where `axis` of an operand of `rank` axes lands. `self.rank` is the inner axis.
    fn place(self, axis: usize, rank: usize) -> usize {
        let inner = if self.left { rank - 1 } else { rank - 2 };
        if axis == inner { self.rank } else { axis + self.rank - rank }
    }

    fn time(self, x: &Rows) -> usize {
        self.place(x.axis, x.elements.shape.len())
    }
}

/// For each element of the result, the run of `x` along the inner axis that it reads.
fn runs_read<T>(x: &Tensor<T>, result: &[usize]) -> Vec<usize> {
    Tensor::from_fn(&x.shape[..result.len()], |run| run).broadcast(result).data
}

impl Importer<'_> {
    pub(super) fn matmul(&mut self, a: &Symbolic, b: &Symbolic) -> Outcome<Symbolic> {
        let [left, right] = [true, false].map(|left| Side { left, rank: self.shape().len() });
        let rows = match (a, b) {
            (Symbolic::Rows(x), Symbolic::Fixed(weights)) => self.weighted((x, left), (weights, right)),
            (Symbolic::Fixed(weights), Symbolic::Rows(x)) => self.weighted((x, right), (weights, left)),
            (Symbolic::Scores(weights), Symbolic::Rows(x)) => self.attended((weights, left), (x, right)),
            (Symbolic::Rows(x), Symbolic::Scores(weights)) => self.attended((weights, right), (x, left)),
            (Symbolic::Rows(a), Symbolic::Rows(b)) if left.time(a).max(right.time(b)) < left.rank => {
                if left.time(a) != right.time(b) {
                    return self.scores([(a, left), (b, right)]).map(Symbolic::Scores);
                }
                self.product_within_ticks([(a, left), (b, right)])
            }
            _ => Err(self.refuse(ACROSS_TIME)),
        };
        rows.map(Symbolic::Rows)
    }

    fn weighted(&mut self, (x, side): (&Rows, Side), (fixed, other): (&Fixed, Side)) -> Outcome<Rows> {
        let axis = side.time(x);
        let weights = other.arrange(&fixed.values);
        if axis == side.rank {
            return self.moving_sum((x, side), &weights);
        }
        if weights.shape[axis] != 1 {
            return Err(self.refuse(ABSOLUTE));
        }
        let elements = side.arrange(&x.elements);
        let tick = one_tick(self.shape(), &[axis]);
        let inner = elements.shape[side.rank];
        let outputs = weights.shape[side.rank - 2].max(weights.shape[side.rank - 1]);
        let matrices = weights.data.len() / (outputs * inner);
        if self.has_state && matrices > 1 && (outputs == 1 || inner == 1) {
            // Each row of a state meets its own weights. As a sum that is one stage, and not one for each
            // row.
            let terms = [&tick[..], &[inner]].concat();
            let read = self.columns(&elements.broadcast(&terms).data)?;
            let node = self.stream.weighted_sums(read, weights.broadcast(&terms).data, inner);
            return Ok(self.rows(node, axis, x.timing));
        }
        // Each matrix of the batch is one product, over the runs of `x` that meet it.
        let mut readers = vec![Vec::new(); matrices];
        let reads = runs_read(&elements, &tick).into_iter().zip(runs_read(&weights, &tick));
        let places: Vec<_> = reads
            .map(|(run, column)| {
                (column / outputs, intern(&mut readers[column / outputs], run) * outputs + column % outputs)
            })
            .collect();
        let mut products = Vec::new();
        for (runs, matrix) in readers.iter().zip(weights.data.chunks(outputs * inner)) {
            let read: Vec<_> =
                runs.iter().flat_map(|run| &elements.data[run * inner..][..inner]).copied().collect();
            let read = self.columns(&read)?;
            let matrix = Tensor::new([outputs, inner], matrix.to_vec()).permute(&[1, 0]);
            let matrix = self.stream.nodes.constant(fixed.store(&matrix));
            let node = self.stream.each_run(Op::Matmul, &[read, matrix], inner);
            products.push(self.stream.elements(node));
        }
        let elements = places.into_iter().map(|(matrix, column)| products[matrix][column]).collect();
        Ok(Rows { elements: Tensor::new(tick, elements), axis, timing: x.timing })
    }

    /// A product along time with a matrix whose rows are one set of weights by age, each times its own gain.
    fn moving_sum(&mut self, (x, side): (&Rows, Side), matrix: &Tensor<f64>) -> Outcome<Rows> {
        let x = self.on_time(x)?;
        let ticks = x.timing.rows;
        let axis = side.rank - 2 + usize::from(side.left);
        if matrix.shape[axis] != ticks || matrix.data.len() != ticks * ticks {
            return Err(self.refuse(ACROSS_TIME));
        }
        let by_age: Vec<_> = matrix.data[(ticks - 1) * ticks..].iter().rev().copied().collect();
        let newest = by_age.iter().position(|&weight| weight != 0.0).unwrap_or(0);
        let taps = by_age.iter().rposition(|&weight| weight != 0.0).unwrap_or(0) + 1;
        let gain = |now: usize| {
            now.checked_sub(newest).map_or(1.0, |then| matrix.data[now * ticks + then] / by_age[newest])
        };
        let fits = |(at, &weight): (usize, &f64)| match (at / ticks).checked_sub(at % ticks) {
            Some(age) => (weight - gain(at / ticks) * by_age[age]).abs() <= ROUNDING * weight.abs(),
            None => weight == 0.0,
        };
        if !matrix.data.iter().enumerate().all(fits) {
            return Err(self.refuse(ACROSS_TIME));
        }
        if taps == ticks {
            let problem = "sums over the whole history. Give the weights a band, or keep the total in a cell \
                           and export its one step with state=";
            return Err(self.refuse(problem).unless_longer());
        }
        self.reaches(taps);
        let elements = side.arrange(&x.elements).data;
        let weights = Tensor::from_fn([taps, elements.len()], |at| by_age[taps - 1 - at / elements.len()]);
        let node = self.columns(&elements)?;
        let node = self.stream.depthwise(node, weights, 1);
        let mut shape = vec![1; side.rank];
        shape[axis] = ticks;
        let gains = Tensor::from_fn(shape, |now| gain(now.min(taps - 1)));
        if (taps..ticks).any(|now| (gain(now) - 1.0).abs() > ROUNDING) {
            return Err(self.refuse(ABSOLUTE));
        }
        let gains = Symbolic::Fixed(Fixed { values: Rc::new(gains), precision: Precision::F32 });
        let sums = Symbolic::Rows(self.rows(node, axis, x.timing));
        self.pointwise(&Op::Binary { function: Binary::Mul }, &[sums, gains])
    }

    fn product_within_ticks(&mut self, operands: [(&Rows, Side); 2]) -> Outcome<Rows> {
        let [a, b] =
            operands.map(|(x, side)| Rows { elements: side.arrange(&x.elements), axis: side.time(x), ..*x });
        let rank = self.shape().len();
        let (axis, timing) = self.common_timing(&[&a, &b], rank + 1)?;
        let terms = [&one_tick(self.shape(), &[axis]), &a.elements.shape[rank..]].concat();
        let mut factors = Vec::new();
        for x in [a, b] {
            factors.push(self.columns(&x.at_delay(timing.delay).broadcast(&terms).data)?);
        }
        let node = self.stream.push(Op::Binary { function: Binary::Mul }, &factors);
        let is_outer_product = terms[rank] == 1;
        if is_outer_product {
            return Ok(self.rows(node, axis, timing));
        }
        let node = self.reduce_runs(Reduce::Sum, &Tensor::new(terms, self.stream.elements(node)))?;
        Ok(self.rows(node, axis, timing))
    }

    fn scores(&mut self, operands: [(&Rows, Side); 2]) -> Outcome<Scores> {
        let axes = operands.map(|(x, side)| side.time(x));
        let tick = one_tick(self.shape(), &axes);
        let mut vectors: Vec<Vec<Rc<[Element]>>> = Vec::new();
        for (x, side) in operands {
            let elements = side.arrange(&self.whole_history(x)?.elements);
            if axes.iter().any(|&axis| elements.shape[axis] != 1) {
                return Err(self.refuse(ACROSS_TIME));
            }
            let runs: Vec<Rc<[Element]>> = elements.rows().map(Rc::from).collect();
            vectors.push(runs_read(&elements, &tick).into_iter().map(|run| runs[run].clone()).collect());
        }
        let heads =
            Tensor::from_fn(tick, |at| Head::new([vectors[0][at].clone(), vectors[1][at].clone()], 1.0));
        Ok(Scores { heads, axes })
    }

    /// Attention weights times values.
    fn attended(&mut self, (weights, other): (&Scores, Side), (x, side): (&Rows, Side)) -> Outcome<Rows> {
        let mut weights = weights.clone();
        let rank = weights.heads.shape.len();
        if !weights.knows_its_query() && other.place(weights.axes[0], rank) == side.rank {
            weights.swap_sides();
        }
        let [axis, key_axis] = weights.axes.map(|axis| other.place(axis, rank));
        let heads = other.arrange(&weights.heads);
        let x = self.whole_history(x)?;
        let elements = side.arrange(&x.elements);
        if key_axis != side.rank || side.time(&x) != side.rank || elements.shape[axis] != 1 {
            return Err(self.refuse("mixes attention weights with something other than the keys' values"));
        }
        let tick = one_tick(self.shape(), &[axis]);
        let mut values = vec![Vec::new(); heads.data.len()];
        let mut places = Vec::new();
        for (head, element) in runs_read(&heads, &tick).into_iter().zip(runs_read(&elements, &tick)) {
            places.push((head, values[head].len()));
            values[head].push(elements.data[element]);
        }
        let results = self.attend(&heads.data, &values)?;
        let elements = places.into_iter().map(|(head, column)| results[head][column]).collect();
        Ok(Rows { elements: Tensor::new(tick, elements), axis, timing: x.timing })
    }
}
