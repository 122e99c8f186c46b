//! Attention whose scores go through more than a scale, a bias and a softmax: a soft cap, a decay, or no
//! softmax at all.
//!
//! The graph's attention cannot do those, so the scores are written out as one row a tick, `[heads, band]` by
//! age: the query times each lag of the key. Each step on the `[T, T]` scores then becomes a step on that
//! row, and the result is the sum over ages of the row times the same lag of the value.

use super::builder::compact;
use super::elements::Element;
use super::importer::Importer;
use super::mask::ROUNDING;
use super::refusal::Outcome;
use super::scores::{Adjustment, Head, PairTable};
use crate::graph::{Binary, NodeId, Op, Reduce};
use crate::import::hiding::Hiding;
use crate::reference;

const NOT_BY_AGE: &str = "weights or shifts its scores by a table that depends on absolute positions. \
    Build it from the distance between ticks alone";
const UNMASKED: &str = "gives weight to ticks that its softmax hides. After the softmax, only multiply";

/// A score after `steps`, if by then it no longer depends on the input.
fn fixed_score(steps: &[Adjustment], now: usize, then: usize) -> Option<f64> {
    let hidden = |bias: f64| Hiding::MILDEST.is_mask(bias).then_some(f64::NEG_INFINITY);
    steps.iter().fold(None, |score, step| match step {
        Adjustment::Scale(factor) => score.map(|score| score * factor),
        Adjustment::Add { bias, sign } => {
            let term = sign * bias.at(now, then);
            hidden(term).or(score.map(|score| score + term))
        }
        Adjustment::Fill { mask, when, value } if (mask.at(now, then) != 0.0) == *when => {
            hidden(*value).or(Some(*value))
        }
        Adjustment::Fill { .. } => score,
        Adjustment::Weigh(table) if table.at(now, then) == 0.0 => Some(0.0),
        Adjustment::Weigh(table) => score.map(|score| score * table.at(now, then)),
        &Adjustment::Apply(function) => score.map(|score| reference::unary(function, score)),
        Adjustment::Softmax => (score == Some(f64::NEG_INFINITY)).then_some(0.0),
    })
}

impl Importer<'_> {
    /// Each head's weighted sum of its own `values`.
    pub(super) fn attend_by_age(
        &mut self,
        heads: &[Head],
        values: &[Vec<Element>],
    ) -> Outcome<Vec<Vec<Element>>> {
        let mut band = 1;
        for head in heads {
            band = band.max(self.ages_that_count(&head.adjustments)?);
        }
        let one = self.stream.ones();
        let ages = || heads.iter().flat_map(|_| 0..band);
        let exists = self.columns(&ages().map(|age| one.lagged(age)).collect::<Vec<_>>())?;

        let mut scores = self.scores_by_age(heads, band)?;
        for step in 0..heads[0].adjustments.len() {
            let steps: Vec<_> = heads.iter().map(|head| &head.adjustments[step]).collect();
            scores = self.adjust_by_age(scores, &steps, band, exists)?;
        }
        // The values are zero before the first tick, but a weight there need not be finite.
        let weights = self.fill_unless(exists, scores, 0.0);
        let weights = self.stream.elements(weights);

        let mut terms = Vec::new();
        for (weights, values) in weights.chunks(band).zip(values) {
            for value in values {
                terms.extend((0..band).map(|age| (weights[age], value.lagged(age))));
            }
        }
        let sums = self.sums_of_products(terms, band)?;
        Ok(self.stream.elements(sums).chunks(values[0].len()).map(<[_]>::to_vec).collect())
    }

    /// The band: the ages that a softmax takes in or, without one, that keep a weight.
    fn ages_that_count(&mut self, steps: &[Adjustment]) -> Outcome<usize> {
        let through_softmax = steps.iter().position(|step| *step == Adjustment::Softmax).map(|at| at + 1);
        let deciding = &steps[..through_softmax.unwrap_or(steps.len())];
        let is_hidden = |steps, now, then| fixed_score(steps, now, then) == Some(0.0);
        let bias = |now, then| if is_hidden(deciding, now, then) { f64::NEG_INFINITY } else { 0.0 };
        let band = self.band_of(bias)?.len();
        if !is_hidden(steps, 0, 1) || !is_hidden(steps, band, 0) {
            return Err(self.refuse(UNMASKED));
        }
        Ok(band)
    }

    /// With RoPE, the key of age a is turned back by a times each pair's rate.
    fn scores_by_age(&mut self, heads: &[Head], band: usize) -> Outcome<NodeId> {
        let vectors: Vec<_> =
            heads.iter().map(|head| head.vectors.each_ref().map(|side| &side[..])).collect();
        let (rates, vectors) = self.unrotate(&vectors)?;
        let mut terms = Vec::new();
        for [query, key] in &vectors {
            for age in 0..band {
                for (column, &element) in query.iter().enumerate() {
                    let Some(rate) = rates.get(column / 2) else {
                        terms.push((element, key[column].lagged(age)));
                        continue;
                    };
                    let (sin, cos) = (age as f64 * rate).sin_cos();
                    let across = if column % 2 == 0 { sin } else { -sin };
                    terms.push((element, key[column].lagged(age).times(cos)));
                    terms.push((element, key[column ^ 1].lagged(age).times(across)));
                }
            }
        }
        let length = terms.len() / (heads.len() * band);
        self.sums_of_products(terms, length)
    }

    /// The sum of each run of `length` products.
    fn sums_of_products(&mut self, terms: Vec<(Element, Element)>, length: usize) -> Outcome<NodeId> {
        let (left, right): (Vec<_>, Vec<_>) = terms.into_iter().unzip();
        let factors = [self.columns(&left)?, self.columns(&right)?];
        let products = self.stream.push(Op::Binary { function: Binary::Mul }, &factors);
        let sums = self.stream.each_run(Op::Reduce { function: Reduce::Sum, axis: 1 }, &[products], length);
        Ok(self.stream.reshape(sums, &[left.len() / length]))
    }

    /// Takes one step, of which each head has its own numbers. `exists` is 0 at ages before the first tick.
    fn adjust_by_age(
        &mut self,
        scores: NodeId,
        steps: &[&Adjustment],
        band: usize,
        exists: NodeId,
    ) -> Outcome<NodeId> {
        let mut numbers = Vec::new();
        for step in steps {
            numbers.extend(match step {
                Adjustment::Scale(factor) => vec![*factor; band],
                Adjustment::Add { bias, sign } => {
                    self.by_age(bias, band)?.iter().map(|bias| sign * bias).collect()
                }
                Adjustment::Fill { mask, when, .. } => {
                    self.by_age(mask, band)?.iter().map(|&truth| f64::from((truth != 0.0) != *when)).collect()
                }
                Adjustment::Weigh(table) => self.by_age(table, band)?,
                Adjustment::Apply(_) | Adjustment::Softmax => Vec::new(),
            });
        }
        Ok(match *steps[0] {
            Adjustment::Scale(_) | Adjustment::Weigh(_) => {
                self.stream.with_numbers(Binary::Mul, scores, numbers)
            }
            Adjustment::Add { .. } => self.stream.with_numbers(Binary::Add, scores, numbers),
            Adjustment::Fill { .. } if numbers.iter().all(|&is_kept| is_kept == 1.0) => scores,
            Adjustment::Fill { value, .. } => {
                let is_kept = self.stream.floats(&compact(numbers));
                self.fill_unless(is_kept, scores, value)
            }
            Adjustment::Apply(function) => self.stream.push(Op::Unary { function }, &[scores]),
            Adjustment::Softmax => {
                let scores = self.fill_unless(exists, scores, f64::NEG_INFINITY);
                let weights = self.stream.each_run(Op::Softmax, &[scores], band);
                self.stream.reshape(weights, &[steps.len() * band])
            }
        })
    }

    fn fill_unless(&mut self, is_kept: NodeId, scores: NodeId, fill: f64) -> NodeId {
        let fill = self.stream.floats(&compact(vec![fill]));
        self.stream.push(Op::Where, &[is_kept, scores, fill])
    }

    /// A table's number at each age in the band, which must be the same at every tick.
    fn by_age(&self, table: &PairTable, band: usize) -> Outcome<Vec<f64>> {
        let by_age: Vec<_> = (0..band).map(|age| table.at(age, 0)).collect();
        for (age, &expected) in by_age.iter().enumerate() {
            let fits =
                |found: f64| found == expected || (found - expected).abs() <= ROUNDING * expected.abs();
            if !(age..self.ticks).all(|now| fits(table.at(now, now - age))) {
                return Err(self.refuse(NOT_BY_AGE));
            }
        }
        Ok(by_age)
    }
}
