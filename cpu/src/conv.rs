//! The taps of a causal convolution.

use super::frame::{Frame, Kernel, vectors};
use super::memory::Packed;
use super::ring::RingLayout;
use super::simd::{MAX_LANES, Target};
use attick_models::plan::Span;
use std::cell::Cell;

pub struct Conv {
    pub input: Span,
    pub output: Span,
    pub taps: usize,
    pub dilation: usize,
    pub weights: Option<Packed<f32>>,
    pub ring: RingLayout,
}

impl<T: Target> Kernel<T> for Conv {
    #[inline(always)]
    fn run(&self, target: T, frame: &mut Frame) {
        let (width, slots) = (self.input.len, (self.taps - 1) * self.dilation + 1);
        let stride = width.next_multiple_of(MAX_LANES);
        let ring = Cell::from_mut(self.ring.elements::<f32>(frame.rings)).as_slice_of_cells();
        for row in 0..frame.count {
            let position = frame.position + row as u64;
            let newest = (position % slots as u64) as usize;
            let (input, output) = (frame.rows.at(row, self.input), frame.rows.at(row, self.output));
            for at in vectors::<T>(width) {
                target.load(input, at).store(ring, newest * stride + at);
                let mut sum = target.splat(0.0);
                for tap in 0..self.taps {
                    let age = (self.taps - 1 - tap) * self.dilation;
                    let slot = if age <= newest { newest - age } else { newest + slots - age };
                    let x = if age as u64 <= position {
                        target.load(ring, slot * stride + at)
                    } else {
                        target.splat(0.0)
                    };
                    match &self.weights {
                        Some(weights) => sum = x.mul_add(target.load(weights, tap * width + at), sum),
                        None => x.store_first(output, tap * width + at, width - at),
                    }
                }
                if self.weights.is_some() {
                    sum.store(output, at);
                }
            }
        }
    }
}
