//! Attention, whether it comes as one operation or as a product, a mask, a softmax and another product.

use super::mask::{Adjustment, MOVING_MASK, Matrix};
use super::symbolic::{Cell, Fixed, Rows, Value, intern, one_tick};
use super::{Lifter, Outcome};
use crate::Tensor;
use crate::graph::{Binary, Op};
use std::rc::Rc;

/// A tensor with two time axes: the scores, or after the softmax the weights, of some heads.
#[derive(Clone)]
pub(super) struct Scores {
    /// Has the traced shape, but size 1 on the time axes.
    pub heads: Tensor<Head>,
    /// The time axis of each of a head's vectors.
    pub axes: [usize; 2],
}

#[derive(Clone)]
pub(super) struct Head {
    /// The two sides of the dot product. The softmax shows which is the query, and puts it first.
    pub vectors: [Rc<[Cell]>; 2],
    scale: f64,
    pub adjustments: Vec<Adjustment>,
    /// The bias by age, up to the oldest tick seen. Known while the last step is a softmax of plain scores.
    band: Option<Rc<[f64]>>,
}

impl Head {
    pub const fn new(vectors: [Rc<[Cell]>; 2], scale: f64) -> Self {
        Self { vectors, scale, adjustments: Vec::new(), band: None }
    }
}

const NOT_ATTENTION: &str = "changes attention scores in a way that a stream cannot. Between the two products, \
    use only functions of one score, tables by distance, and softmax over the keys";

impl Lifter<'_> {
    /// `x` as attention needs it: one row for each tick.
    pub(super) fn whole_history(&self, x: &Rows) -> Outcome<Rows> {
        if x.span.rows != self.ticks || x.span.true_rows < self.ticks {
            self.require_on_time(x.span)?;
            return Err(self.refuse("attends over padding or only some of the ticks. Give it one row a tick"));
        }
        self.on_time(x)
    }

    pub(super) fn attention(&mut self, scale: f64, band: Option<usize>, inputs: &[Value]) -> Outcome<Rows> {
        let mut sides: Vec<Vec<Rc<[Cell]>>> = Vec::new();
        for input in &inputs[..3] {
            let Some(x) = input.rows().filter(|x| x.axis == 0) else {
                return Err(self.refuse(
                    "attends along an axis other than time, or with a fixed query or key. \
                     Check batch_first and time_axis; write attention within a tick with matmul and softmax",
                ));
            };
            sides.push(self.whole_history(x)?.cells.rows().map(Rc::from).collect());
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
        let cells = self.attend(&scores.heads.data, &values)?.concat();
        let span = super::Span::whole(self.ticks);
        Ok(Rows { cells: Tensor::new(one_tick(self.shape(), &[0]), cells), axis: 0, span })
    }

    /// A scale, bias, mask, function or softmax on scores.
    pub(super) fn adjust_scores(&mut self, op: &Op, inputs: &[Value]) -> Outcome<Scores> {
        let shape = self.shape().to_vec();
        let Some((place, Value::Scores(scores))) =
            inputs.iter().enumerate().find(|(_, input)| matches!(input, Value::Scores(_)))
        else {
            unreachable!("one input holds scores")
        };
        let axes = scores.axes.map(|axis| axis + shape.len() - scores.heads.shape.len());
        let mut scores = Scores { heads: scores.heads.broadcast(&one_tick(&shape, &axes)), axes };
        let fixed: Vec<_> = inputs.iter().filter_map(Value::fixed).collect();
        for head in &mut scores.heads.data {
            if head.band.take().is_some() {
                head.adjustments.push(Adjustment::Softmax);
            }
        }
        if inputs.iter().any(|input| input.rows().is_some()) {
            return Err(self.refuse(MOVING_MASK));
        }
        match (op, place, &fixed[..]) {
            (Op::Softmax, _, []) if axes.contains(&(shape.len() - 1)) => self.take_softmax(&mut scores)?,
            (&Op::Unary { function }, _, []) => scores
                .heads
                .data
                .iter_mut()
                .for_each(|head| head.adjustments.push(Adjustment::Apply(function))),
            (Op::Binary { function: Binary::Mul }, _, [by]) if by.positions(&shape, axes).1 != [0, 0] => {
                scores.adjust(by, &shape, Adjustment::Weigh)
            }
            (Op::Binary { function: Binary::Add }, _, [bias]) => scores.adjust(bias, &shape, Adjustment::add),
            (Op::Binary { function: Binary::Sub }, 0, [bias]) => {
                scores.adjust(bias, &shape, Adjustment::subtract)
            }
            (Op::Where, 1 | 2, [condition, fill])
                if fill.values.data.iter().all(|&x| x == fill.values.data[0]) =>
            {
                scores.adjust(condition, &shape, |mask| Adjustment::Fill {
                    mask,
                    when: place == 2,
                    value: fill.values.data[0],
                })
            }
            (Op::Binary { function: function @ Binary::Mul }, _, [by])
            | (Op::Binary { function: function @ Binary::Div }, 0, [by]) => {
                let (positions, strides) = by.positions(&shape, axes);
                for (head, position) in scores.heads.data.iter_mut().zip(positions.data) {
                    let by = by.values.data[position];
                    let factor = if *function == Binary::Mul { by } else { 1.0 / by };
                    if strides != [0, 0] || !factor.is_finite() {
                        return Err(self.refuse(NOT_ATTENTION));
                    }
                    head.scale *= factor;
                    head.adjustments.push(Adjustment::Scale(factor));
                }
            }
            _ => return Err(self.refuse(NOT_ATTENTION)),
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
    pub(super) fn attend(&mut self, heads: &[Head], values: &[Vec<Cell>]) -> Outcome<Vec<Vec<Cell>>> {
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
                if common != 0.0 && side.iter().all(|cell| cell.scale == common) {
                    side.iter_mut().for_each(|cell| cell.scale = 1.0);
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

        let query =
            |&head: &usize| vectors[head][0].iter().map(|cell| cell.times(scales[head] / scale)).collect();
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
                _ => self.stream.push(Op::Rope { rates: rates.to_vec() }, &[node], &shape),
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
        let node =
            self.stream.push(Op::Attention { scale, band: Some(band) }, &inputs, &[heads.len(), width]);
        let mut results = vec![Vec::new(); heads.len()];
        for (&head, cells) in order.iter().zip(self.stream.cells(node).chunks(width)) {
            results[head] = cells.to_vec();
        }
        Ok(results)
    }
}

impl Scores {
    /// Whether a softmax has shown which side is the query.
    pub fn knows_its_query(&self) -> bool {
        let head = &self.heads.data[0];
        head.band.is_some() || head.adjustments.contains(&Adjustment::Softmax)
    }

    /// Takes the other side of each dot product as the query.
    pub fn swap_sides(&mut self) {
        self.axes.reverse();
        for head in &mut self.heads.data {
            head.vectors.reverse();
            head.adjustments.iter_mut().for_each(Adjustment::transpose);
        }
    }

    /// Gives each head its own matrix out of `fixed`, which broadcasts to `shape`.
    fn adjust(&mut self, fixed: &Fixed, shape: &[usize], kind: impl Fn(Matrix) -> Adjustment) {
        let (starts, strides) = fixed.positions(shape, self.axes);
        for (head, start) in self.heads.data.iter_mut().zip(starts.data) {
            head.adjustments.push(kind(Matrix { table: fixed.values.clone(), start, strides }));
        }
    }
}
