//! The forms in which a panel holds its weights.

use crate::simd::{Element, Target, Vector};
use bytemuck::{Pod, Zeroable};
use half::{bf16, f16};

pub trait Weight: Pod + Send + Sync {
    /// The consecutive inputs that share a line.
    const INPUTS: usize = 1;
    /// The neighbouring vectors that are stored together. A tile starts at a multiple of it.
    const GROUP: usize = 1;
    /// The elements before a line that are read with it. A pointer to a line points to the first of them.
    const LEAD: usize = 0;
    /// Whether it holds whole numbers, which its column's scale turns into weights.
    const IS_SCALED: bool = false;
    /// What a stored 1 is read as.
    const READ_AS: f32 = 1.0;
    /// Whether its inputs are bytes, and its sums whole numbers.
    const TAKES_BYTES: bool = false;

    /// The elements in a line of this many vectors.
    #[inline(always)]
    fn line_len<T: Target>(vectors: usize) -> usize {
        vectors.next_multiple_of(Self::GROUP) * T::LANES
    }

    /// Stores the weights of one of a line's inputs, one for each element.
    fn fill<T: Target>(line: &mut [Self], input: usize, weights: &[f32]);

    /// # Safety
    /// `line` points to the start of a group, in a line that has this many more vectors and one.
    unsafe fn vector<T: Target>(target: T, line: *const Self, index: usize) -> Vector<T>;

    #[inline(always)]
    fn add_product<T: Target>(x: Vector<T>, weights: Vector<T>, sum: Vector<T>) -> Vector<T> {
        x.mul_add(weights, sum)
    }
}

/// The forms that are one number for each weight, in order.
macro_rules! plain {
    ($($type:ty, $is_scaled:literal, $round:expr;)*) => {$(
        impl Weight for $type {
            const IS_SCALED: bool = $is_scaled;

            fn fill<T: Target>(line: &mut [Self], _: usize, weights: &[f32]) {
                line.iter_mut().zip(weights).for_each(|(to, &weight)| *to = $round(weight));
            }

            #[inline(always)]
            unsafe fn vector<T: Target>(target: T, line: *const Self, index: usize) -> Vector<T> {
                // SAFETY: the caller's promise.
                unsafe { Self::read(target, line.wrapping_add(index * T::LANES)) }
            }
        }
    )*};
}
plain! {
    f32, false, std::convert::identity;
    f16, false, f16::from_f32;
    bf16, false, bf16::from_f32;
    i8, true, |weight: f32| weight.round() as i8;
}

/// Whole numbers of 16 bits, with the weights of two vectors in turn.
///
/// A load gives each 32-bit lane one vector's weight as its high half, and a load 16 bits further on gives
/// the other's. The low half is the number that lies before the weight. It counts as a fraction, which the
/// weight's rounding has allowed for. So a weight becomes a float in one step, as fast as a float16 does.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
pub struct Paired(i16);

impl Weight for Paired {
    const GROUP: usize = 2;
    const LEAD: usize = 1;
    const IS_SCALED: bool = true;
    const READ_AS: f32 = (1 << i16::BITS) as f32;

    fn fill<T: Target>(line: &mut [Self], _: usize, weights: &[f32]) {
        // What lies before a line is not known here.
        let mut fraction = 0.5;
        for (group, weights) in line.chunks_mut(2 * T::LANES).zip(weights.chunks(2 * T::LANES)) {
            for (at, to) in group.iter_mut().enumerate() {
                to.0 = (weights[at % 2 * T::LANES + at / 2] - fraction).round() as i16;
                fraction = f32::from(to.0.cast_unsigned()) / Self::READ_AS;
            }
        }
    }

    #[inline(always)]
    unsafe fn vector<T: Target>(target: T, line: *const Self, index: usize) -> Vector<T> {
        let start = line.wrapping_add(index / 2 * 2 * T::LANES + index % 2);
        // SAFETY: a line holds its lead and whole groups, each as large as a vector.
        unsafe { Vector::read_bits(target, start.cast()) }.whole_to_float()
    }
}

/// One column's 8-bit weights for four inputs. `HAS_DOT` says that the CPU has an instruction for them.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
pub struct Quad<const HAS_DOT: bool>([i8; 4]);

impl<const HAS_DOT: bool> Weight for Quad<HAS_DOT> {
    const INPUTS: usize = 4;
    const IS_SCALED: bool = true;
    const TAKES_BYTES: bool = true;

    fn fill<T: Target>(line: &mut [Self], input: usize, weights: &[f32]) {
        line.iter_mut().zip(weights).for_each(|(to, weight)| to.0[input] = weight.round() as i8);
    }

    #[inline(always)]
    unsafe fn vector<T: Target>(target: T, line: *const Self, index: usize) -> Vector<T> {
        // SAFETY: the caller's promise; a quad is 32 bits of any pattern, and lines are aligned for floats.
        unsafe { f32::vector(target, line.cast(), index) }
    }

    #[inline(always)]
    fn add_product<T: Target>(x: Vector<T>, weights: Vector<T>, sum: Vector<T>) -> Vector<T> {
        x.add_byte_products::<HAS_DOT>(weights, sum)
    }
}
