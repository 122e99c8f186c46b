//! Keeps track of which tick each row stands for, as rows are padded, cut and combined.

use super::elements::{Rows, Timing};
use super::importer::Importer;
use super::refusal::Outcome;
use crate::graph::Op;
use crate::tensor::Tensor;

impl Importer<'_> {
    /// `x` as attention needs it: one row for each tick.
    pub(super) fn whole_history(&self, x: &Rows) -> Outcome<Rows> {
        if x.timing.rows != self.ticks || x.timing.true_rows < self.ticks {
            self.require_on_time(x.timing)?;
            return Err(self.refuse("attends over padding or only some of the ticks. Give it one row a tick"));
        }
        self.on_time(x)
    }

    /// The timing of `rows` rows, of which the first is row `start` of `timing`.
    pub(super) fn advanced(&self, timing: Timing, start: usize, rows: usize) -> Outcome<Timing> {
        if rows == 1 {
            return Err(self.refuse(
                "picks out one tick, as a model of a fixed window or a Python loop over time does. A stream \
                 answers at every tick: return all the rows. For a loop or a scan, export its one step \
                 with state=, or use nn.LSTM or nn.GRU",
            ));
        }
        let delay = timing.delay - start as isize;
        let moved_by = if timing.delay < 0 { timing.moved_by } else { self.node };
        let true_rows = timing.true_rows.saturating_sub(start).min(rows);
        Ok(Timing { rows, true_rows, moved_by, ..timing.with_delay(delay) })
    }

    /// Puts `rows` of zeros before the first.
    pub(super) fn padded(&mut self, x: &Rows, rows: usize) -> Outcome<Rows> {
        let mut x = if rows > 0 && x.timing.repeats_first { x.undelayed() } else { x.clone() };
        if rows > 0 && x.timing.delay < 0 {
            // The zeros take the place of ticks that were cut off, as in a difference with a zero in front.
            let cut = x.timing.delay.unsigned_abs();
            self.reaches(cut + 1);
            let kept = self.stream.settling(&Tensor::from_fn([cut + 1, 1], |tick| f64::from(tick == cut)));
            let zero = self.stream.floats(&Tensor::new([1], vec![0.0]));
            let inputs = [self.columns(&kept)?, self.columns(&x.elements.data)?, zero];
            let node = self.stream.push(Op::Where, &inputs);
            x.elements.data = self.stream.elements(node);
        }
        x.timing.rows += rows;
        x.timing.true_rows += rows;
        x.timing.delay += rows as isize;
        Ok(x)
    }

    /// The time axis and timing of an operation of `rank` axes that combines `parts` row by row.
    pub(super) fn common_timing(&self, parts: &[&Rows], rank: usize) -> Outcome<(usize, Timing)> {
        let axis = |x: &Rows| x.axis + rank - x.elements.shape.len();
        if parts.iter().any(|x| axis(x) != axis(parts[0])) {
            return Err(self.refuse(
                "combines every tick with every other outside a matrix product. \
                 Write attention with matmul, einsum or scaled_dot_product_attention",
            ));
        }
        let newest =
            parts.iter().map(|x| x.timing).min_by_key(|timing| timing.delay).expect("one part moves");
        let true_rows = parts.iter().map(|x| x.timing.true_rows).min().expect("one part moves");
        Ok((axis(parts[0]), Timing { true_rows, ..newest.with_delay(newest.delay.min(0)) }))
    }

    /// `x` with row t at tick t, as attention, recurrence and the output need it.
    pub(super) fn on_time(&self, x: &Rows) -> Outcome<Rows> {
        self.require_on_time(x.timing)?;
        Ok(x.undelayed())
    }

    pub(super) fn require_on_time(&self, timing: Timing) -> Outcome<()> {
        if timing.delay >= 0 {
            return Ok(());
        }
        let problem = format!(
            "looks {} tick(s) ahead. Pad the start of the time axis only, by the whole reach: \
             (kernel size - 1) * dilation",
            -timing.delay
        );
        Err(self.refuse_at(timing.moved_by, problem))
    }
}
