//! The functions that recurrent layers and GELU spend their time in, in about half of the library's steps.

use super::simd::{Target, Vector};
use std::f32::consts::LOG2_E;

/// Within 3e-7 of the result.
#[inline(always)]
pub fn sigmoid<T: Target>(target: T, x: Vector<T>) -> Vector<T> {
    let (power, growth) = (x * target.splat(-LOG2_E)).at_most(target.splat(80.0)).exp2_parts();
    target.splat(1.0) / power.mul_add(growth, power + target.splat(1.0))
}

/// Within 1e-6 of the result, also near 0.
#[inline(always)]
pub fn tanh<T: Target>(target: T, x: Vector<T>) -> Vector<T> {
    let (power, growth) = (x * target.splat(2.0 * LOG2_E)).at_most(target.splat(80.0)).exp2_parts();
    let less_one = power.mul_add(growth, power - target.splat(1.0));
    less_one / (less_one + target.splat(2.0))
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
