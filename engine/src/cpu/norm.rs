//! LayerNorm and RMSNorm.

use super::frame::{Frame, Kernel, vectors};
use super::memory::Packed;
use super::simd::Target;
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

impl<T: Target> Kernel<T> for Norm {
    #[inline(always)]
    fn run(&self, target: T, frame: &mut Frame) {
        let share = 1.0 / self.group as f32;
        let last = (self.group - 1) / T::LANES * T::LANES;
        let (len, tail) = (last + T::LANES, target.first(self.group - last));
        for row in 0..frame.count {
            let mut start = 0;
            while start < self.input.len {
                let input = &frame.rows.at(row, self.input)[start..][..len];
                let output = &frame.rows.at(row, self.output)[start..][..len];
                let mut mean = target.splat(0.0);
                if self.centered {
                    let mut sum = tail & target.load(input, last);
                    for at in vectors::<T>(last) {
                        sum = sum + target.load(input, at);
                    }
                    mean = target.splat(sum.sum() * share);
                }
                // A second pass, because the mean of squares less the squared mean can cancel to nothing.
                let end = tail & (target.load(input, last) - mean);
                let mut squares = end * end;
                for at in vectors::<T>(last) {
                    let centered = target.load(input, at) - mean;
                    squares = centered.mul_add(centered, squares);
                }
                let variance = squares.sum() * share + self.epsilon;
                // The root and the quotient run side by side, and an overflow comes out as NaN, not as 0.
                let scale = target.splat(variance.sqrt() * (1.0 / variance));
                let (gain, shift) = (&self.gain[start..][..len], &self.shift[start..][..len]);
                for at in vectors::<T>(len) {
                    let scaled = (target.load(input, at) - mean) * target.load(gain, at);
                    scaled.mul_add(scale, target.load(shift, at)).store_first(output, at, self.group - at);
                }
                start += self.group;
            }
        }
    }
}
