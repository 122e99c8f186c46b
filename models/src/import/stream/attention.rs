//! Attention, whether it comes as one operation or as a product, a mask, a softmax and another product.

use super::elements::{Element, Fixed, Rows, Timing, intern, one_tick};
use super::importer::{Importer, Symbolic};
use super::refusal::Outcome;
use super::scores::{Adjustment, Head, Scores};
use crate::graph::{Binary, Op};
use crate::import::score_step::{ScoreStep, scale_factor};
use crate::tensor::Tensor;
use std::rc::Rc;

const NOT_ATTENTION: &str = "changes attention scores in a way that a stream cannot. Between the two \
    products, use only functions of one score, tables by distance, and softmax over the keys";
const MOVING_MASK: &str = "takes an attention mask or bias that depends on the input. \
    Build it from the distance between ticks alone";

impl Importer<'_> {
    pub(super) fn attention(
        &mut self,
        scale: f64,
        band: Option<usize>,
        inputs: &[Symbolic],
    ) -> Outcome<Rows> {
        let mut sides: Vec<Vec<Rc<[Element]>>> = Vec::new();
        for input in &inputs[..3] {
            let Some(x) = input.rows().filter(|x| x.axis == 0) else {
                return Err(self.refuse(
                    "attends along an axis other than time, or with a fixed query or key. \
                     Check batch_first and time_axis; write attention within a tick with matmul and softmax",
                ));
            };
            sides.push(self.whole_history(x)?.elements.rows().map(Rc::from).collect());
        }
        let count = sides[0].len();
        let group = sides[0].len() / sides[1].len();
        let head = |at: usize| Head::new([sides[0][at].clone(), sides[1][at / group].clone()], scale);
        let mut scores = Scores { heads: Tensor::from_fn([count, 1, 1], head), axes: [1, 2] };
        let bias =
            inputs.get(3).map(|bias| bias.fixed().ok_or_else(|| self.refuse(MOVING_MASK))).transpose()?;
        if let Some(band) = band {
            // A band that is stated need not be shown, so it may be longer than the trace.
            for (at, head) in scores.heads.data.iter_mut().enumerate() {
                let by_age = |age: usize| bias.map_or(0.0, |bias| bias.values.data[at * band + age]);
                head.band = Some((0..band).map(by_age).collect());
            }
        } else {
            if let Some(bias) = bias {
                scores.adjust(bias, &[count, self.ticks, self.ticks], Adjustment::add);
            }
            self.take_softmax(&mut scores)?;
        }
        let values: Vec<_> = (0..count).map(|head| sides[2][head / group].to_vec()).collect();
        let elements = self.attend(&scores.heads.data, &values)?.concat();
        let timing = Timing::whole(self.ticks);
        Ok(Rows { elements: Tensor::new(one_tick(self.shape(), &[0]), elements), axis: 0, timing })
    }

    /// The operation at hand, which is a step on scores.
    pub(super) fn adjust_scores(&mut self, inputs: &[Symbolic]) -> Outcome<Scores> {
        if inputs.iter().any(|input| input.rows().is_some()) {
            return Err(self.refuse(MOVING_MASK));
        }
        let Some((place, Symbolic::Scores(scores))) =
            inputs.iter().enumerate().find(|(_, input)| matches!(input, Symbolic::Scores(_)))
        else {
            unreachable!("one input holds scores")
        };
        let shape = self.shape().to_vec();
        let axes = scores.axes.map(|axis| axis + shape.len() - scores.heads.shape.len());
        let mut scores = Scores { heads: scores.heads.broadcast(&one_tick(&shape, &axes)), axes };
        for head in &mut scores.heads.data {
            if head.band.take().is_some() {
                head.adjustments.push(Adjustment::Softmax);
            }
        }
        let not_attention = self.refuse(NOT_ATTENTION);
        let table = |node| self.fixed(node).ok_or_else(|| not_attention.clone());
        match ScoreStep::read(self.trace, self.node, place) {
            Some(ScoreStep::Softmax) if axes.contains(&(shape.len() - 1)) => {
                self.take_softmax(&mut scores)?
            }
            Some(ScoreStep::Apply(function)) => {
                for head in &mut scores.heads.data {
                    head.adjustments.push(Adjustment::Apply(function));
                }
            }
            Some(ScoreStep::Shift { function, by }) => {
                let sign = if function == Binary::Sub { -1.0 } else { 1.0 };
                scores.adjust(&table(by)?, &shape, |bias| Adjustment::Add { bias, sign });
            }
            Some(ScoreStep::Fill { condition, when, fill }) => {
                scores.adjust(&table(condition)?, &shape, |mask| Adjustment::Fill {
                    mask,
                    when,
                    value: fill,
                });
            }
            Some(ScoreStep::Scale { function, by }) => {
                scale(&mut scores, function, &table(by)?, &shape).ok_or(not_attention)?;
            }
            Some(ScoreStep::Softmax) | None => return Err(not_attention),
        }
        Ok(scores)
    }

    /// Takes the last axis as that of the keys, and reads each head's band off its mask.
    fn take_softmax(&mut self, scores: &mut Scores) -> Outcome<()> {
        if scores.axes[0] > scores.axes[1] {
            scores.swap_sides();
        }
        let heads = &mut scores.heads.data;
        if !heads[0].adjustments.iter().all(Adjustment::is_plain) {
            heads.iter_mut().for_each(|head| head.adjustments.push(Adjustment::Softmax));
            return Ok(());
        }
        for at in 0..heads.len() {
            heads[at].band = match heads[..at].iter().find(|head| head.adjustments == heads[at].adjustments) {
                Some(twin) => twin.band.clone(),
                None => Some(self.band(&heads[at].adjustments)?.into()),
            };
        }
        Ok(())
    }

    /// Adds one attention node for `heads`, each over its own `values`. Returns each head's result.
    pub(super) fn attend(&mut self, heads: &[Head], values: &[Vec<Element>]) -> Outcome<Vec<Vec<Element>>> {
        let bands = heads.iter().map(|head| head.band.as_deref()).collect::<Option<Vec<_>>>();
        let Some(bands) = bands else { return self.attend_by_age(heads, values) };
        let vectors: Vec<_> =
            heads.iter().map(|head| head.vectors.each_ref().map(|side| &side[..])).collect();
        let (rates, mut vectors) = self.unrotate(&vectors)?;

        // Scales cost nothing in the node's own, so move there what the heads have in common.
        let mut scales: Vec<_> = heads.iter().map(|head| head.scale).collect();
        for (sides, scale) in vectors.iter_mut().zip(&mut scales) {
            for side in sides {
                let common = side[0].scale;
                if common != 0.0 && side.iter().all(|element| element.scale == common) {
                    side.iter_mut().for_each(|element| element.scale = 1.0);
                    *scale *= common;
                }
            }
        }
        let scale =
            if scales.iter().all(|&scale| scale == scales[0] && scale > 0.0) { scales[0] } else { 1.0 };

        // Heads that read the same keys and values share one cache, and must then be neighbours.
        let mut caches = Vec::new();
        let mut cache_of: Vec<_> =
            vectors.iter().zip(values).map(|([_, key], value)| intern(&mut caches, (key, value))).collect();
        let readers = |cache| cache_of.iter().filter(|&&read| read == cache).count();
        if (0..caches.len()).any(|cache| readers(cache) != readers(0)) {
            cache_of = (0..heads.len()).collect();
            caches = vectors.iter().zip(values).map(|([_, key], value)| (key, value)).collect();
        }
        let mut order: Vec<_> = (0..heads.len()).collect();
        order.sort_by_key(|&head| cache_of[head]);

        let query = |&head: &usize| {
            vectors[head][0].iter().map(|element| element.times(scales[head] / scale)).collect()
        };
        let mut inputs = Vec::new();
        for (side, rates) in [
            (order.iter().map(query).collect::<Vec<Vec<_>>>(), &rates[..]),
            (caches.iter().map(|cache| cache.0.clone()).collect(), &rates[..]),
            (caches.iter().map(|cache| cache.1.clone()).collect(), &[]),
        ] {
            let flat = self.columns(&side.concat())?;
            let shape = [side.len(), side[0].len()];
            let node = self.stream.reshape(flat, &shape);
            inputs.push(match rates {
                [] => node,
                _ => self.stream.push(Op::Rope { rates: rates.to_vec() }, &[node]),
            });
        }
        let band = bands.iter().map(|band| band.len()).max().expect("there is a head");
        let bias = Tensor::from_fn([heads.len(), band], |at| {
            bands[order[at / band]].get(at % band).copied().unwrap_or(f64::NEG_INFINITY)
        });
        if bias.data.iter().any(|&bias| bias != 0.0) {
            inputs.push(self.stream.floats(&bias));
        }
        let width = values[0].len();
        let node = self.stream.push(Op::Attention { scale, band: Some(band) }, &inputs);
        let mut results = vec![Vec::new(); heads.len()];
        for (&head, elements) in order.iter().zip(self.stream.elements(node).chunks(width)) {
            results[head] = elements.to_vec();
        }
        Ok(results)
    }
}

/// Scales each head by its own number, or weighs its scores by a table. `None` if `by` allows neither.
fn scale(scores: &mut Scores, function: Binary, by: &Fixed, shape: &[usize]) -> Option<()> {
    let (positions, strides) = by.positions(shape, scores.axes);
    if strides != [0, 0] {
        return (function == Binary::Mul).then(|| scores.adjust(by, shape, Adjustment::Weigh));
    }
    for (head, position) in scores.heads.data.iter_mut().zip(positions.data) {
        let factor = Some(scale_factor(function, by.values.data[position])).filter(|x| x.is_finite())?;
        head.scale *= factor;
        head.adjustments.push(Adjustment::Scale(factor));
    }
    Some(())
}
