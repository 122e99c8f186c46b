//! The functions that recurrent layers and GELU spend their time in, in about half of the library's steps.

use super::simd::{Target, Vector};
use std::f32::consts::LOG2_E;

/// No exponent goes above this, so that no power overflows.
const MAX_EXPONENT: f32 = 80.0;

#[derive(Clone, Copy)]
pub enum Squash {
    /// Within 3e-7 of the result.
    Sigmoid,
    /// Within 1e-6 of the result, also near 0.
    Tanh,
}

/// Each vector through its own function, a step of all at a time, so that none waits for its own last step.
#[inline(always)]
pub fn squash<T: Target, const N: usize>(
    target: T,
    functions: [Squash; N],
    mut x: [Vector<T>; N],
) -> [Vector<T>; N] {
    let one = target.splat(1.0);
    for index in 0..N {
        let factor = match functions[index] {
            Squash::Sigmoid => -LOG2_E,
            Squash::Tanh => 2.0 * LOG2_E,
        };
        x[index] = (x[index] * target.splat(factor)).at_most(target.splat(MAX_EXPONENT));
    }
    let (powers, growths) = Vector::exp2_parts_each(x);
    for index in 0..N {
        let power = powers[index];
        x[index] = match functions[index] {
            Squash::Sigmoid => one / power.mul_add(growths[index], power + one),
            Squash::Tanh => {
                let less_one = power.mul_add(growths[index], power - one);
                less_one / (less_one + target.splat(2.0))
            }
        };
    }
    x
}

#[inline(always)]
pub fn tanh<T: Target>(target: T, x: Vector<T>) -> Vector<T> {
    squash(target, [Squash::Tanh], [x])[0]
}

/// Within 3e-7, or 3e-7 of the result where that is more.
#[inline(always)]
pub fn gelu<T: Target>(target: T, x: Vector<T>) -> Vector<T> {
    // A fit to log2 of the normal distribution's tail on [0, 6], past which the tail is below 1e-9.
    const SERIES: [f32; 7] =
        [2.657_401_2e-5, -7.110_169e-4, 7.885_688e-3, -5.310_523e-2, -0.459_001_8, -1.151_127_7, -1.0];
    let distance = x.abs().at_most(target.splat(6.0));
    let mut log_tail = target.splat(SERIES[0]);
    for term in &SERIES[1..] {
        log_tail = log_tail.mul_add(distance, target.splat(*term));
    }
    x.at_least(target.splat(0.0)) - distance * log_tail.exp2_below_one()
}
