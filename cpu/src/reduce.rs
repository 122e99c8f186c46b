//! Reductions along a row and across rows, and softmax.

use super::elementwise::{binary, larger, smaller};
use super::frame::{Frame, Kernel, vectors};
use super::simd::{Target, Vector};
use attick_models::graph::{self, Binary};
use attick_models::plan::Span;
use rten_vecmath::Exp;
use std::cell::Cell;

/// The number that changes nothing, and the function that adds another.
#[inline(always)]
const fn parts(function: graph::Reduce) -> (f32, Binary) {
    match function {
        graph::Reduce::Sum | graph::Reduce::Mean => (0.0, Binary::Add),
        graph::Reduce::Max => (f32::NEG_INFINITY, Binary::Max),
        graph::Reduce::Min => (f32::INFINITY, Binary::Min),
    }
}

#[inline(always)]
fn divisor(function: graph::Reduce, count: usize) -> f32 {
    if function == graph::Reduce::Mean { count as f32 } else { 1.0 }
}

#[inline(always)]
fn reduce<T: Target>(target: T, function: graph::Reduce, input: &[Cell<f32>], len: usize) -> f32 {
    let (neutral, combine) = parts(function);
    let mut lanes = target.splat(neutral);
    for at in vectors::<T>(len) {
        lanes = binary(
            combine,
            lanes,
            target.first(len - at).choose(target.load(input, at), target.splat(neutral)),
        );
    }
    match combine {
        Binary::Max => each_lane(lanes).fold(neutral, larger),
        Binary::Min => each_lane(lanes).fold(neutral, smaller),
        _ => lanes.sum() / divisor(function, len),
    }
}

#[inline(always)]
fn each_lane<T: Target>(x: Vector<T>) -> impl Iterator<Item = f32> {
    (0..T::LANES).map(move |lane| x.lane(lane))
}

pub struct Reduce {
    pub function: graph::Reduce,
    pub input: Span,
    pub group: usize,
    pub output: Span,
}

impl<T: Target> Kernel<T> for Reduce {
    #[inline(always)]
    fn run(&self, target: T, frame: &mut Frame) {
        for row in 0..frame.count {
            let input = frame.rows.at(row, self.input);
            for (group, to) in frame.rows.at(row, self.output)[..self.output.len].iter().enumerate() {
                to.set(reduce(target, self.function, &input[group * self.group..], self.group));
            }
        }
    }
}

pub struct Softmax {
    pub input: Span,
    pub group: usize,
    pub output: Span,
}

impl<T: Target> Kernel<T> for Softmax {
    #[inline(always)]
    fn run(&self, target: T, frame: &mut Frame) {
        let len = self.group;
        for row in 0..frame.count {
            for start in (0..self.input.len).step_by(len) {
                let [input, output] =
                    [self.input, self.output].map(|span| &frame.rows.at(row, span)[start..]);
                let peak = target.splat(reduce(target, graph::Reduce::Max, input, len));
                for at in vectors::<T>(len) {
                    (target.load(input, at) - peak).apply(Exp {}).store_first(output, at, len - at);
                }
                let total = target.splat(reduce(target, graph::Reduce::Sum, output, len));
                for at in vectors::<T>(len) {
                    (target.load(output, at) / total).store_first(output, at, len - at);
                }
            }
        }
    }
}

pub struct Fold {
    pub function: graph::Reduce,
    pub input: Span,
    pub count: usize,
    pub step: usize,
    pub output: Span,
}

impl<T: Target> Kernel<T> for Fold {
    #[inline(always)]
    fn run(&self, target: T, frame: &mut Frame) {
        let ((neutral, combine), divisor) = (parts(self.function), divisor(self.function, self.count));
        for row in 0..frame.count {
            let input = frame.rows.at(row, self.input);
            for at in vectors::<T>(self.output.len) {
                let mut result = target.splat(neutral);
                for member in 0..self.count {
                    result = binary(combine, result, target.load(input, member * self.step + at));
                }
                (result / target.splat(divisor)).store(frame.rows.at(row, self.output), at);
            }
        }
    }
}
