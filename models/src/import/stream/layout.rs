//! Operations that only move elements, within a tick or along time.

use super::attention::Scores;
use super::symbolic::{Cell, Fixed, Rows, Span, Value, axis_last, one_tick};
use super::{Lifter, Outcome, Refusal};
use crate::Tensor;
use crate::graph::Op;

const REORDERS: &str = "reverses, skips or reorders ticks, so a row is not a function of the ticks up to its \
                        own. Keep every tick, in order: no strides, rolls or bidirectional layers along time";

impl Lifter<'_> {
    /// Reshape, permute, slice, or gather by fixed indices.
    pub(super) fn rearrange(&mut self, op: &Op, x: &Value) -> Outcome<Value> {
        Ok(match (op, x) {
            (&Op::Slice { axis, start, step: 1, .. }, Value::Rows(x)) if axis == x.axis => {
                let span = self.advanced(x.span, start, self.shape()[axis])?;
                Value::Rows(Rows { span, ..x.clone() })
            }
            (&Op::Gather { axis }, Value::Rows(x)) if axis == x.axis => Value::Rows(self.windows(x)?),
            (_, Value::Rows(x)) => {
                let (cells, [axis]) = self.within_ticks(op, &x.cells, [x.axis])?;
                Value::Rows(Rows { cells, axis, span: x.span })
            }
            (_, Value::Scores(x)) => {
                let (heads, axes) = self.within_ticks(op, &x.heads, x.axes)?;
                Value::Scores(Scores { heads, axes })
            }
            (_, Value::Fixed(_)) => unreachable!("it has been folded"),
        })
    }

    /// Moves the elements of one tick, and says where the time axes end up.
    fn within_ticks<T: Clone, const N: usize>(
        &self,
        op: &Op,
        x: &Tensor<T>,
        times: [usize; N],
    ) -> Outcome<(Tensor<T>, [usize; N])> {
        match *op {
            Op::Permute { ref axes } => {
                let moved = |time| axes.iter().position(|&axis| axis == time).expect("a permutation");
                Ok((x.permute(axes), times.map(moved)))
            }
            Op::Slice { axis, .. } | Op::Gather { axis } if times.contains(&axis) => {
                Err(self.refuse(REORDERS))
            }
            Op::Slice { axis, start, end, step } => Ok((x.slice(axis, start, end, step), times)),
            Op::Gather { axis } => {
                let indices = self.indices(x.shape[axis])?;
                let moved = |time| if time < axis { time } else { time + indices.shape.len() - 1 };
                Ok((x.gather(axis, &indices), times.map(moved)))
            }
            _ => {
                let from = &self.shapes[self.trace.nodes[self.node].inputs[0]];
                let to = self.shape();
                let place =
                    |shape: &[usize], axis: usize| (shape[..axis].iter().product::<usize>(), shape[axis]);
                let mut moved = times;
                for time in &mut moved {
                    *time = (0..to.len()).find(|&axis| place(to, axis) == place(from, *time)).ok_or_else(
                        || {
                            self.refuse(format!(
                            "splits the time axis or merges it with another, from shape {from:?} to {to:?}. \
                             Keep the ticks on an axis of their own"
                        ))
                        },
                    )?;
                }
                Ok((x.clone().reshape(one_tick(to, &moved)), moved))
            }
        }
    }

    /// The fixed indices of the gather at hand, into an axis of `size`.
    fn indices(&self, size: usize) -> Outcome<Tensor<usize>> {
        let indices = self.values[self.trace.nodes[self.node].inputs[1]].clone()?;
        let indices = &indices.fixed().expect("computed indices are an embedding").values;
        if let Some(index) = indices.data.iter().find(|index| !(0.0..size as f64).contains(index)) {
            return Err(self.refuse(format!("expected indices below {size}, found {index}")));
        }
        Ok(indices.map(|&index| index as usize))
    }

    /// The span of `rows` rows, of which the first is row `start` of `span`.
    pub(super) fn advanced(&self, span: Span, start: usize, rows: usize) -> Outcome<Span> {
        if rows == 1 {
            return Err(self.refuse(
                "picks out one tick, as a model of a fixed window or a Python loop over time does. A stream \
                 answers at every tick: return all the rows, and write recurrence as nn.LSTM or nn.GRU",
            ));
        }
        let delay = span.delay - start as isize;
        let moved_by = if span.delay < 0 { span.moved_by } else { self.node };
        let true_rows = span.true_rows.saturating_sub(start).min(rows);
        Ok(Span { rows, true_rows, moved_by, ..span.with_delay(delay) })
    }

    /// A gather along time in which each row takes the same offsets from its own place, as `unfold` does.
    fn windows(&mut self, x: &Rows) -> Outcome<Rows> {
        let indices = self.indices(x.span.rows)?;
        let rows = indices.shape.first().copied().unwrap_or(1);
        let first = &indices.data[..indices.data.len() / rows];
        let slides = |(at, &index): (usize, &usize)| index == first[at % first.len()] + at / first.len();
        if !indices.data.iter().enumerate().all(slides) {
            return self.repeat_first(x, &indices);
        }
        let newest = *first.iter().max().expect("no axis is empty");
        let span = self.advanced(x.span, newest, rows)?;
        let lagged: Vec<_> =
            first.iter().map(|&at| x.cells.map(|&cell| x.span.earlier(cell, newest - at))).collect();
        let cells = Tensor::concat(&lagged.iter().collect::<Vec<_>>(), x.axis);
        Ok(Rows { cells: cells.reshape(one_tick(self.shape(), &[x.axis])), axis: x.axis, span })
    }

    /// A gather along time that only repeats the first row, and perhaps the last: 0, 0, 0, 1, 2, ...
    fn repeat_first(&mut self, x: &Rows, indices: &Tensor<usize>) -> Outcome<Rows> {
        let repeats = indices.data.iter().take_while(|&&index| index == 0).count().saturating_sub(1);
        let is_in_order =
            |(at, &index): (usize, &usize)| index == at.saturating_sub(repeats).min(x.span.rows - 1);
        let rows = indices.data.len();
        if indices.shape.len() > 1 || repeats + 1 == rows || !indices.data.iter().enumerate().all(is_in_order)
        {
            return Err(self.refuse(REORDERS));
        }
        let mut x = self.on_time(x)?;
        let node = self.columns(&x.cells.data)?;
        x.cells.data = self.stream.cells(node);
        let true_rows = rows.min(x.span.true_rows + repeats);
        x.span = Span { rows, true_rows, repeats_first: true, ..x.span }.with_delay(repeats as isize);
        Ok(x)
    }

    pub(super) fn concat(&mut self, axis: usize, parts: &[Value]) -> Outcome<Rows> {
        if parts.iter().any(|part| matches!(part, Value::Scores(_))) {
            return Err(self.refuse("joins attention scores. Compute all heads of a layer in one product"));
        }
        let moving: Vec<_> = parts.iter().filter_map(Value::rows).collect();
        if moving[0].axis == axis {
            return self.join_along_time(parts, moving[0]);
        }
        let (time, span) = self.common_span(&moving, self.shape().len())?;
        let mut cells = Vec::new();
        for part in parts {
            cells.push(match part {
                Value::Fixed(fixed) => self.fixed_cells(fixed, &fixed.values.shape, time, span)?,
                part => part.rows().expect("scores are refused above").at_delay(span.delay),
            });
        }
        Ok(Rows { cells: Tensor::concat(&cells.iter().collect::<Vec<_>>(), axis), axis: time, span })
    }

    fn join_along_time(&mut self, parts: &[Value], x: &Rows) -> Outcome<Rows> {
        let zeros = |part: &&Fixed| part.values.data.iter().all(|&value| value == 0.0);
        let before: Vec<_> = parts.iter().map_while(Value::fixed).collect();
        if !before.iter().all(zeros) || parts[before.len() + 1..].iter().any(|part| part.fixed().is_none()) {
            return Err(self.refuse(
                "puts something else before the ticks than zeros or the first of them, or joins two runs of \
                 them. Pad the start of the time axis with one of those",
            ));
        }
        let mut x = self.padded(x, before.iter().map(|part| part.values.shape[x.axis]).sum())?;
        x.span.rows = self.shape()[x.axis];
        Ok(x)
    }

    /// Puts `rows` of zeros before the first.
    pub(super) fn padded(&mut self, x: &Rows, rows: usize) -> Outcome<Rows> {
        let mut x = if rows > 0 && x.span.repeats_first { x.undelayed() } else { x.clone() };
        if rows > 0 && x.span.delay < 0 {
            // The zeros take the place of ticks that were cut off, as in a difference with a zero in front.
            let cut = x.span.delay.unsigned_abs();
            self.reaches(cut + 1);
            let kept = self.stream.settling(&Tensor::from_fn([cut + 1, 1], |tick| f64::from(tick == cut)));
            let zero = self.stream.floats(&Tensor::new([1], vec![0.0]));
            let inputs = [self.columns(&kept)?, self.columns(&x.cells.data)?, zero];
            let node = self.stream.push(Op::Where, &inputs, &[x.cells.data.len()]);
            x.cells.data = self.stream.cells(node);
        }
        x.span.rows += rows;
        x.span.true_rows += rows;
        x.span.delay += rows as isize;
        Ok(x)
    }

    /// The time axis and span of an operation of `rank` axes that combines `parts` row by row.
    pub(super) fn common_span(&self, parts: &[&Rows], rank: usize) -> Outcome<(usize, Span)> {
        let axis = |x: &Rows| x.axis + rank - x.cells.shape.len();
        if parts.iter().any(|x| axis(x) != axis(parts[0])) {
            return Err(self.refuse(
                "combines every tick with every other outside a matrix product. \
                 Write attention with matmul, einsum or scaled_dot_product_attention",
            ));
        }
        let newest = parts.iter().map(|x| x.span).min_by_key(|span| span.delay).expect("one part moves");
        let true_rows = parts.iter().map(|x| x.span.true_rows).min().expect("one part moves");
        Ok((axis(parts[0]), Span { true_rows, ..newest.with_delay(newest.delay.min(0)) }))
    }

    /// `x` with row t at tick t, as attention, recurrence and the output need it.
    pub(super) fn on_time(&self, x: &Rows) -> Outcome<Rows> {
        self.require_on_time(x.span)?;
        Ok(x.undelayed())
    }

    pub(super) fn require_on_time(&self, span: Span) -> Outcome<()> {
        if span.delay >= 0 {
            return Ok(());
        }
        let problem = format!(
            "looks {} tick(s) ahead. Pad the start of the time axis only, by the whole reach: \
             (kernel size - 1) * dilation",
            -span.delay
        );
        Err(Refusal { node: span.moved_by, ..self.refuse(problem) })
    }
}

impl Rows {
    /// The cells that give the same rows at a smaller delay.
    pub fn at_delay(&self, delay: isize) -> Tensor<Cell> {
        self.cells.map(|&cell| self.span.earlier(cell, (self.span.delay - delay) as usize))
    }

    /// The same rows with any padding turned into lags, so that a function of them also covers the zeros.
    pub fn undelayed(&self) -> Self {
        let delay = self.span.delay.min(0);
        Self { cells: self.at_delay(delay), axis: self.axis, span: self.span.with_delay(delay) }
    }

    /// The cells, with each run along `axis` together.
    pub fn runs(&self, axis: usize) -> Tensor<Cell> {
        self.cells.permute(&axis_last(self.cells.shape.len(), axis))
    }
}
