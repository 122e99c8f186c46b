//! Operations that only move elements, within a tick or along time.

use super::elements::{Fixed, Rows, Timing, one_tick};
use super::importer::{Importer, Symbolic};
use super::refusal::Outcome;
use super::scores::Scores;
use crate::graph::Op;
use crate::tensor::Tensor;

const REORDERS: &str = "reverses, skips or reorders ticks, so a row is not a function of the ticks up to \
    its own. Keep every tick, in order: no strides, rolls or bidirectional layers along time";

impl Importer<'_> {
    /// Reshape, permute, slice, or gather by fixed indices.
    pub(super) fn rearrange(&mut self, op: &Op, x: &Symbolic) -> Outcome<Symbolic> {
        Ok(match (op, x) {
            (&Op::Slice { axis, start, step: 1, .. }, Symbolic::Rows(x)) if axis == x.axis => {
                let timing = self.advanced(x.timing, start, self.shape()[axis])?;
                Symbolic::Rows(Rows { timing, ..x.clone() })
            }
            (&Op::Gather { axis }, Symbolic::Rows(x)) if axis == x.axis => Symbolic::Rows(self.windows(x)?),
            (_, Symbolic::Rows(x)) => {
                let (elements, [axis]) = self.within_ticks(op, &x.elements, [x.axis])?;
                Symbolic::Rows(Rows { elements, axis, timing: x.timing })
            }
            (_, Symbolic::Scores(x)) => {
                let (heads, axes) = self.within_ticks(op, &x.heads, x.axes)?;
                Symbolic::Scores(Scores { heads, axes })
            }
            (_, Symbolic::Fixed(_)) => unreachable!("it has been folded"),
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
                let from = &self.trace.shapes[self.inputs()[0]];
                let to = self.shape();
                let place =
                    |shape: &[usize], axis: usize| (shape[..axis].iter().product::<usize>(), shape[axis]);
                let mut moved = times;
                for time in &mut moved {
                    let Some(axis) = (0..to.len()).find(|&axis| place(to, axis) == place(from, *time)) else {
                        return Err(self.refuse(format!(
                            "splits the time axis or merges it with another, from shape {from:?} to {to:?}. \
                             Keep the ticks on an axis of their own"
                        )));
                    };
                    *time = axis;
                }
                Ok((x.clone().reshape(one_tick(to, &moved)), moved))
            }
        }
    }

    /// The fixed indices of the gather at hand, into an axis of `size`.
    fn indices(&self, size: usize) -> Outcome<Tensor<usize>> {
        let indices = self.fixed(self.inputs()[1]).expect("computed indices are an embedding").values;
        if let Some(index) = indices.data.iter().find(|index| !(0.0..size as f64).contains(index)) {
            return Err(self.refuse(format!("expected indices below {size}, found {index}")));
        }
        Ok(indices.map(|&index| index as usize))
    }

    /// A gather along time in which each row takes the same offsets from its own place, as `unfold` does.
    fn windows(&mut self, x: &Rows) -> Outcome<Rows> {
        let indices = self.indices(x.timing.rows)?;
        let rows = indices.shape.first().copied().unwrap_or(1);
        let first = &indices.data[..indices.data.len() / rows];
        let slides = |(at, &index): (usize, &usize)| index == first[at % first.len()] + at / first.len();
        if !indices.data.iter().enumerate().all(slides) {
            return self.repeat_first(x, &indices);
        }
        let newest = *first.iter().max().expect("no axis is empty");
        let timing = self.advanced(x.timing, newest, rows)?;
        let lagged: Vec<_> = first
            .iter()
            .map(|&at| x.elements.map(|&element| x.timing.earlier(element, newest - at)))
            .collect();
        let elements = Tensor::concat(&lagged.iter().collect::<Vec<_>>(), x.axis);
        Ok(Rows { elements: elements.reshape(one_tick(self.shape(), &[x.axis])), axis: x.axis, timing })
    }

    /// A gather along time that only repeats the first row, and perhaps the last: 0, 0, 0, 1, 2, ...
    fn repeat_first(&mut self, x: &Rows, indices: &Tensor<usize>) -> Outcome<Rows> {
        let repeats = indices.data.iter().take_while(|&&index| index == 0).count().saturating_sub(1);
        let is_in_order =
            |(at, &index): (usize, &usize)| index == at.saturating_sub(repeats).min(x.timing.rows - 1);
        let rows = indices.data.len();
        if indices.shape.len() > 1 || repeats + 1 == rows || !indices.data.iter().enumerate().all(is_in_order)
        {
            return Err(self.refuse(REORDERS));
        }
        let mut x = self.on_time(x)?;
        let node = self.columns(&x.elements.data)?;
        x.elements.data = self.stream.elements(node);
        let true_rows = rows.min(x.timing.true_rows + repeats);
        x.timing = Timing { rows, true_rows, repeats_first: true, ..x.timing }.with_delay(repeats as isize);
        Ok(x)
    }

    pub(super) fn concat(&mut self, axis: usize, parts: &[Symbolic]) -> Outcome<Rows> {
        if parts.iter().any(|part| matches!(part, Symbolic::Scores(_))) {
            return Err(self.refuse("joins attention scores. Compute all heads of a layer in one product"));
        }
        let moving: Vec<_> = parts.iter().filter_map(Symbolic::rows).collect();
        if moving[0].axis == axis {
            return self.join_along_time(parts, moving[0]);
        }
        let (time, timing) = self.common_timing(&moving, self.shape().len())?;
        let mut elements = Vec::new();
        for part in parts {
            elements.push(match part {
                Symbolic::Fixed(fixed) => self.fixed_elements(fixed, &fixed.values.shape, time, timing)?,
                part => part.rows().expect("scores are refused above").at_delay(timing.delay),
            });
        }
        Ok(Rows { elements: Tensor::concat(&elements.iter().collect::<Vec<_>>(), axis), axis: time, timing })
    }

    fn join_along_time(&mut self, parts: &[Symbolic], x: &Rows) -> Outcome<Rows> {
        let zeros = |part: &&Fixed| part.values.data.iter().all(|&value| value == 0.0);
        let before: Vec<_> = parts.iter().map_while(Symbolic::fixed).collect();
        if !before.iter().all(zeros) || parts[before.len() + 1..].iter().any(|part| part.fixed().is_none()) {
            return Err(self.refuse(
                "puts something else before the ticks than zeros or the first of them, or joins two runs of \
                 them. Pad the start of the time axis with one of those",
            ));
        }
        let mut x = self.padded(x, before.iter().map(|part| part.values.shape[x.axis]).sum())?;
        x.timing.rows = self.shape()[x.axis];
        Ok(x)
    }
}
