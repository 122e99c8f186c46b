//! Powers of 2, from which softmax and the activations are made.
//!
//! An exponent is split into a whole number, which goes straight into a float's exponent bits, and a
//! fraction, for which a short series does.

use super::simd::{Target, Vector};
use rten_simd::Simd;
use rten_simd::ops::IntOps;

impl<T: Target> Vector<T> {
    /// 2 to the power of a number that is at most 0, within 3e-7 of the result. It stops at 2^-80, so that
    /// nothing made from it is denormal. NaN stays NaN.
    #[inline(always)]
    pub fn exp2_below_one(self) -> Self {
        Self::exp2_below_one_each([self])[0]
    }

    /// The same for several vectors, a step of all at a time, so that none waits for its own last step.
    #[inline(always)]
    pub fn exp2_below_one_each<const N: usize>(exponents: [Self; N]) -> [Self; N] {
        let (mut powers, growths) = Self::exp2_parts_each(exponents);
        for (power, growth) in powers.iter_mut().zip(growths) {
            *power = power.mul_add(growth, *power);
        }
        powers
    }

    /// A whole power of 2, and the share by which 2 to the power of this number, at most 127, exceeds it.
    #[inline(always)]
    pub fn exp2_parts(self) -> (Self, Self) {
        let ([power], [growth]) = Self::exp2_parts_each([self]);
        (power, growth)
    }

    #[inline(always)]
    pub fn exp2_parts_each<const N: usize>(exponents: [Self; N]) -> ([Self; N], [Self; N]) {
        // A fit to (2^x - 1) / x on [-0.5, 0.5].
        const SERIES: [f32; 5] =
            [1.326_472e-3, 9.671_513e-3, 5.550_733_6e-2, 2.402_224_2e-1, std::f32::consts::LN_2 - 1.8e-7];
        // Adding this rounds to a whole number, and leaves it in the low bits with the exponent's bias.
        const ROUNDER: f32 = (3 << 22) as f32 + 127.0;
        let target = exponents[0].1;
        let mut powers = exponents;
        let mut fractions = exponents;
        for (power, fraction) in powers.iter_mut().zip(&mut fractions) {
            let x = fraction.at_least(target.splat(-80.0));
            let rounded = x + target.splat(ROUNDER);
            *fraction = x - (rounded - target.splat(ROUNDER));
            *power =
                Self(target.i32().shift_left::<23>(rounded.0.reinterpret_cast()).reinterpret_cast(), target);
        }
        let mut growths = [target.splat(SERIES[0]); N];
        for term in &SERIES[1..] {
            for (growth, fraction) in growths.iter_mut().zip(fractions) {
                *growth = growth.mul_add(fraction, target.splat(*term));
            }
        }
        for (growth, fraction) in growths.iter_mut().zip(fractions) {
            *growth = *growth * fraction;
        }
        (powers, growths)
    }
}
