//! LayerNorm and RMSNorm, in three passes over a group of columns: its mean, its variance, and the output.

use super::frame::{Frame, Kernel, Rows, Scratch, vectors};
use super::memory::Packed;
use super::simd::{MAX_LANES, Target};
use attick_models::plan::Span;

pub struct Norm {
    pub input: Span,
    pub output: Span,
    pub group: usize,
    pub centered: bool,
    pub epsilon: f32,
    pub gain: Packed<f32>,
    pub shift: Packed<f32>,
}

/// The rows that are worked on together, so that their waits for sums and roots overlap.
const AT_ONCE: usize = 4;

impl<T: Target> Kernel<T> for Norm {
    #[inline(always)]
    fn run(&self, target: T, frame: &mut Frame) {
        let input = frame.rows.from(self.input);
        let output = frame.rows.from(self.output);
        if frame.count == 1 {
            return self.groups::<T, 1>(target, input, output);
        }
        // In a function of its own, so that a step does not pay for setting it up.
        target.enter(
            #[inline(always)]
            || {
                let together = frame.count - frame.count % AT_ONCE;
                for row in (0..together).step_by(AT_ONCE) {
                    self.groups::<T, AT_ONCE>(target, input.after(row, 0), output.after(row, 0));
                }
                for row in together..frame.count {
                    self.groups::<T, 1>(target, input.after(row, 0), output.after(row, 0));
                }
            },
        );
    }
}

impl Norm {
    /// For a norm of whole rows, from row `first` on. Besides the output it gives each row's centred numbers
    /// times the gain, and returns each row's scale.
    #[inline(always)]
    pub fn run_apart<T: Target, const ROWS: usize>(
        &self,
        target: T,
        rows: Scratch,
        first: usize,
        unscaled: Rows,
    ) -> [f32; ROWS] {
        let input = rows.from(self.input).after(first, 0);
        let output = rows.from(self.output).after(first, 0);
        self.group(target, input, output, 0, Some(unscaled))
    }

    #[inline(always)]
    fn groups<T: Target, const ROWS: usize>(&self, target: T, input: Rows, output: Rows) {
        let mut start = 0;
        while start < self.input.len {
            self.group::<T, ROWS>(target, input.after(0, start), output.after(0, start), start, None);
            start += self.group;
        }
    }

    /// The group from column `start` on. Returns each row's scale.
    #[inline(always)]
    fn group<T: Target, const ROWS: usize>(
        &self,
        target: T,
        input: Rows,
        output: Rows,
        start: usize,
        unscaled: Option<Rows>,
    ) -> [f32; ROWS] {
        let share = 1.0 / self.group as f32;
        let last = (self.group - 1) / T::LANES * T::LANES;
        let len = last + T::LANES;
        let tail = target.first(self.group - last);
        let input = input.block(ROWS, len);
        let output = output.block(ROWS, len);
        let mut means = [target.splat(0.0); ROWS];
        if self.centered {
            // Summing distances from the first number keeps the digits of prices, and gives a constant row
            // exactly its own mean.
            let mut firsts = [target.splat(0.0); ROWS];
            for row in 0..ROWS {
                firsts[row] = target.splat(input.row(row)[0].get());
                means[row] = tail & (target.load(input.row(row), last) - firsts[row]);
            }
            for at in vectors::<T>(last) {
                for row in 0..ROWS {
                    means[row] = means[row] + (target.load(input.row(row), at) - firsts[row]);
                }
            }
            for row in 0..ROWS {
                means[row] = target.splat(means[row].sum()).mul_add(target.splat(share), firsts[row]);
            }
        }
        let gain = &self.gain[start..][..len];
        let shift = &self.shift[start..][..len];
        let unscaled = unscaled.map(|rows| rows.block(ROWS, len));
        // A second pass, because the mean of squares less the squared mean can cancel to nothing.
        let mut squares = [target.splat(0.0); ROWS];
        for at in vectors::<T>(len) {
            for row in 0..ROWS {
                let centered = target.load(input.row(row), at) - means[row];
                if let Some(unscaled) = unscaled {
                    (centered * target.load(gain, at)).store(unscaled.row(row), at);
                }
                let counted = if at == last { tail & centered } else { centered };
                squares[row] = counted.mul_add(counted, squares[row]);
            }
        }
        let mut scales = [0.0; ROWS];
        for row in 0..ROWS {
            let variance = squares[row].sum() * share + self.epsilon;
            // The root and the quotient run side by side, and an overflow comes out as NaN, not as 0.
            scales[row] = variance.sqrt() * (1.0 / variance);
        }
        // Only the last of several groups has to spare what follows it: the next overwrites the others' junk.
        let room = self.output.len.next_multiple_of(MAX_LANES) - start;
        for at in vectors::<T>(len) {
            let gain = target.load(gain, at);
            let shift = target.load(shift, at);
            for row in 0..ROWS {
                let scaled = (target.load(input.row(row), at) - means[row]) * gain;
                scaled.mul_add(target.splat(scales[row]), shift).store_first(output.row(row), at, room - at);
            }
        }
        scales
    }
}
