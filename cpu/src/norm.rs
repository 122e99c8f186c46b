//! LayerNorm and RMSNorm.

use super::frame::{Frame, Kernel, Rows, vectors};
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
    #[inline(always)]
    fn groups<T: Target, const ROWS: usize>(&self, target: T, input: Rows, output: Rows) {
        let mut start = 0;
        while start < self.input.len {
            self.group::<T, ROWS>(target, input.after(0, start), output.after(0, start), start);
            start += self.group;
        }
    }

    /// The group from column `start` on.
    #[inline(always)]
    #[expect(clippy::needless_range_loop, reason = "plain loops over constants unroll into registers")]
    fn group<T: Target, const ROWS: usize>(&self, target: T, input: Rows, output: Rows, start: usize) {
        let share = 1.0 / self.group as f32;
        let last = (self.group - 1) / T::LANES * T::LANES;
        let len = last + T::LANES;
        let tail = target.first(self.group - last);
        let input = input.block(ROWS, len);
        let output = output.block(ROWS, len);
        let (mut means, mut scales) = ([target.splat(0.0); ROWS], [target.splat(0.0); ROWS]);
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
        // A second pass, because the mean of squares less the squared mean can cancel to nothing.
        for row in 0..ROWS {
            let end = tail & (target.load(input.row(row), last) - means[row]);
            scales[row] = end * end;
        }
        for at in vectors::<T>(last) {
            for row in 0..ROWS {
                let centered = target.load(input.row(row), at) - means[row];
                scales[row] = centered.mul_add(centered, scales[row]);
            }
        }
        for row in 0..ROWS {
            let variance = scales[row].sum() * share + self.epsilon;
            // The root and the quotient run side by side, and an overflow comes out as NaN, not as 0.
            scales[row] = target.splat(variance.sqrt() * (1.0 / variance));
        }
        let gain = &self.gain[start..][..len];
        let shift = &self.shift[start..][..len];
        // Only the last of several groups has to spare what follows it: the next group overwrites the others' junk.
        let room = self.output.len.next_multiple_of(MAX_LANES) - start;
        for at in vectors::<T>(len) {
            let gain = target.load(gain, at);
            let shift = target.load(shift, at);
            for row in 0..ROWS {
                let scaled = (target.load(input.row(row), at) - means[row]) * gain;
                scaled.mul_add(scales[row], shift).store_first(output.row(row), at, room - at);
            }
        }
    }
}
