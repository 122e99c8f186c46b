//! Reductions along a row and across rows, and softmax.

use super::elementwise::binary;
use super::frame::{Frame, Kernel, Rows, vectors};
use super::simd::{MAX_LANES, Target, Vector};
use attick_models::graph::{self, Binary};
use attick_models::plan::Span;
use std::cell::Cell;
use std::f32::consts::LOG2_E;

/// The rows or vectors that are worked on together, so that none waits for its own last step.
const AT_ONCE: usize = 4;

/// Evaluates `$body` with the function that adds a number to a reduction, and the number that changes
/// nothing, as constants.
macro_rules! with_function {
    ($function:expr, |$combine:ident, $neutral:ident| $body:expr) => {
        match $function {
            graph::Reduce::Sum | graph::Reduce::Mean => with_function!(@ Add, 0.0, $combine, $neutral, $body),
            graph::Reduce::Max => with_function!(@ Max, f32::NEG_INFINITY, $combine, $neutral, $body),
            graph::Reduce::Min => with_function!(@ Min, f32::INFINITY, $combine, $neutral, $body),
        }
    };
    (@ $function:ident, $number:expr, $combine:ident, $neutral:ident, $body:expr) => {{
        const $combine: Binary = Binary::$function;
        const $neutral: f32 = $number;
        $body
    }};
}

#[inline(always)]
fn divisor(function: graph::Reduce, count: usize) -> f32 {
    if function == graph::Reduce::Mean { count as f32 } else { 1.0 }
}

/// Combines the first `len` numbers. Every lane of the result holds it.
#[inline(always)]
fn reduce<T: Target>(target: T, combine: Binary, neutral: f32, input: &[Cell<f32>], len: usize) -> Vector<T> {
    let last = (len - 1) / T::LANES * T::LANES;
    let input = &input[..last + T::LANES];
    let mut lanes = target.first(len - last).choose(target.load(input, last), target.splat(neutral));
    for at in vectors::<T>(last) {
        lanes = binary(combine, lanes, target.load(input, at));
    }
    if T::LANES > 8 {
        lanes = binary(combine, lanes, lanes.swap::<8>());
    }
    if T::LANES > 4 {
        lanes = binary(combine, lanes, lanes.swap::<4>());
    }
    lanes = binary(combine, lanes, lanes.swap::<2>());
    binary(combine, lanes, lanes.swap::<1>())
}

/// One number for each `group` of a row's columns.
pub struct Reduce {
    pub function: graph::Reduce,
    pub input: Span,
    pub group: usize,
    pub output: Span,
}

impl<T: Target> Kernel<T> for Reduce {
    #[inline(always)]
    fn run(&self, target: T, frame: &mut Frame) {
        let divisor = divisor(self.function, self.group);
        with_function!(self.function, |COMBINE, NEUTRAL| {
            for row in 0..frame.count {
                let input = frame.rows.at(row, self.input);
                for (group, to) in frame.rows.at(row, self.output)[..self.output.len].iter().enumerate() {
                    let all = reduce(target, COMBINE, NEUTRAL, &input[group * self.group..], self.group);
                    to.set(all.lane(0) / divisor);
                }
            }
        });
    }
}

/// e to the power of a number that is at most 0, within 7e-7 of the result for the numbers that matter to a
/// sum. As a square it goes all the way down to 0, where [`Vector::exp2_below_one`] stops at 2^-80.
#[inline(always)]
fn exp_below_one<T: Target>(target: T, x: Vector<T>) -> Vector<T> {
    let root = (x * target.splat(LOG2_E / 2.0)).exp2_below_one();
    root * root
}

pub struct Softmax {
    pub input: Span,
    pub group: usize,
    pub output: Span,
}

impl<T: Target> Kernel<T> for Softmax {
    #[inline(always)]
    fn run(&self, target: T, frame: &mut Frame) {
        let together = frame.count - frame.count % AT_ONCE;
        for start in (0..self.input.len).step_by(self.group) {
            let input = frame.rows.from(self.input).after(0, start);
            let output = frame.rows.from(self.output).after(0, start);
            let room = self.output.len.next_multiple_of(MAX_LANES) - start;
            for row in (0..together).step_by(AT_ONCE) {
                self.rows::<T, AT_ONCE>(target, input.after(row, 0), output.after(row, 0), room);
            }
            for row in together..frame.count {
                self.rows::<T, 1>(target, input.after(row, 0), output.after(row, 0), room);
            }
        }
    }
}

impl Softmax {
    /// One group of `ROWS` rows. It may write junk after the group, within `room` numbers of its start.
    #[inline(always)]
    #[expect(clippy::needless_range_loop, reason = "plain loops over constants unroll into registers")]
    fn rows<T: Target, const ROWS: usize>(&self, target: T, input: Rows, output: Rows, room: usize) {
        let last = (self.group - 1) / T::LANES * T::LANES;
        let used = target.first(self.group - last);
        let input = input.block(ROWS, last + T::LANES);
        let output = output.block(ROWS, last + T::LANES);
        // The last vector of each row stays in a register, with -inf and then 0 in its unused lanes.
        let mut ends = [target.splat(0.0); ROWS];
        for row in 0..ROWS {
            ends[row] = used.choose(target.load(input.row(row), last), target.splat(f32::NEG_INFINITY));
        }
        let mut peaks = ends;
        for at in vectors::<T>(last) {
            for row in 0..ROWS {
                peaks[row] = target.load(input.row(row), at).at_least(peaks[row]);
            }
        }
        for row in 0..ROWS {
            peaks[row] = peaks[row].peak();
            ends[row] = used & exp_below_one(target, ends[row] - peaks[row]);
        }
        let mut totals = ends;
        for at in vectors::<T>(last) {
            for row in 0..ROWS {
                let weights = exp_below_one(target, target.load(input.row(row), at) - peaks[row]);
                weights.store(output.row(row), at);
                totals[row] = totals[row] + weights;
            }
        }
        for row in 0..ROWS {
            let share = target.splat(1.0 / totals[row].sum());
            for at in vectors::<T>(last) {
                (target.load(output.row(row), at) * share).store(output.row(row), at);
            }
            (ends[row] * share).store_first(output.row(row), last, room - last);
        }
    }
}

/// Combines `count` members, each as long as the output and `step` after the one before.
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
        let len = self.output.len.next_multiple_of(T::LANES);
        let together = len - len % (AT_ONCE * T::LANES);
        with_function!(self.function, |COMBINE, _NEUTRAL| {
            for row in 0..frame.count {
                let members = Rows { cells: frame.rows.at(row, self.input), stride: self.step };
                let output = frame.rows.at(row, self.output);
                for at in (0..together).step_by(AT_ONCE * T::LANES) {
                    self.vectors::<T, AT_ONCE>(target, COMBINE, members.after(0, at), &output[at..]);
                }
                for at in (together..len).step_by(T::LANES) {
                    self.vectors::<T, 1>(target, COMBINE, members.after(0, at), &output[at..]);
                }
            }
        });
    }
}

impl Fold {
    #[inline(always)]
    #[expect(clippy::needless_range_loop, reason = "plain loops over constants unroll into registers")]
    fn vectors<T: Target, const VECTORS: usize>(
        &self,
        target: T,
        combine: Binary,
        members: Rows,
        output: &[Cell<f32>],
    ) {
        let members = members.block(self.count, VECTORS * T::LANES);
        let mut results = [target.splat(0.0); VECTORS];
        for vector in 0..VECTORS {
            results[vector] = target.load(members.row(0), vector * T::LANES);
        }
        for member in 1..self.count {
            for vector in 0..VECTORS {
                let x = target.load(members.row(member), vector * T::LANES);
                results[vector] = binary(combine, results[vector], x);
            }
        }
        let divisor = target.splat(divisor(self.function, self.count));
        for vector in 0..VECTORS {
            let result = if combine == Binary::Add { results[vector] / divisor } else { results[vector] };
            result.store(output, vector * T::LANES);
        }
    }
}
