//! The taps of a causal convolution.
//!
//! The ring holds the last rows of the input. With weights, each column gets the weighted sum of its own
//! taps. Without, the taps are laid side by side for a linear stage, and all but the newest can be laid
//! ahead.

use super::frame::{Frame, Half, Kernel, vectors};
use super::memory::Packed;
use super::ring::RingLayout;
use super::simd::{MAX_LANES, Target, Vector};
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
        let &mut Frame { rows, half, runs, .. } = frame;
        for run in runs {
            let ring = Cell::from_mut(self.ring.elements::<f32>(frame.state(run))).as_slice_of_cells();
            for (row, position) in run.row_range().zip(run.position..) {
                self.tick(target, half, ring, position, rows.at(row, self.input), rows.at(row, self.output));
            }
        }
    }
}

impl Conv {
    #[inline(always)]
    fn tick<T: Target>(
        &self,
        target: T,
        half: Half,
        ring: &[Cell<f32>],
        position: u64,
        input: &[Cell<f32>],
        output: &[Cell<f32>],
    ) {
        let width = self.input.len;
        let slots = (self.taps - 1) * self.dilation + 1;
        let stride = width.next_multiple_of(MAX_LANES);
        let newest = (position % slots as u64) as usize;
        if half != Half::Ahead {
            for at in vectors::<T>(width) {
                target.load(input, at).store(ring, newest * stride + at);
            }
        }
        let taps = match half {
            Half::Both => 0..self.taps,
            Half::Ahead => 0..self.taps - 1,
            Half::Tick => self.taps - 1..self.taps,
        };
        for tap in taps {
            let age = (self.taps - 1 - tap) * self.dilation;
            let slot = if age <= newest { newest - age } else { newest + slots - age };
            // A slot from before position 0 may hold anything, and counts as zeros.
            let is_real = target.first(if age as u64 <= position { T::LANES } else { 0 });
            for at in vectors::<T>(width) {
                let x: Vector<T> = is_real & target.load(ring, slot * stride + at);
                if let Some(weights) = &self.weights {
                    let sum = if tap == 0 { target.splat(0.0) } else { target.load(output, at) };
                    x.mul_add(target.load(weights, tap * width + at), sum).store(output, at);
                } else {
                    x.store_first(output, tap * width + at, width - at);
                }
            }
        }
    }
}
