//! One vector type over every instruction set, so that each kernel is written once.
//!
//! Code gets an instruction set's features only by being inlined into [`Target::enter`], which is why
//! everything that touches a [`Vector`] is `#[inline(always)]`.

use super::dot::ByteProducts;
use half::{bf16, f16};
use rten_simd::ops::{BitOps, Extend, FloatOps, IntOps, NarrowSaturate, NumOps, ToFloat};
use rten_simd::{Simd, SimdUnaryOp, isa};
use std::cell::Cell;

pub const MAX_LANES: usize = 16;

/// Proof that this CPU has an instruction set.
pub trait Target: ByteProducts + Send + Sync + 'static {
    const LANES: usize;
    const REGISTERS: usize;
    /// Whether the maximum of a number and NaN, in that order, is NaN.
    const MAX_KEEPS_NAN: bool;

    /// Runs `kernel` in a function of its own, compiled for this instruction set.
    fn enter<R>(self, kernel: impl FnOnce() -> R) -> R;

    #[inline(always)]
    fn splat(self, x: f32) -> Vector<Self> {
        Vector(self.f32().splat(x), self)
    }

    /// The vector that starts at `from[at]`.
    #[inline(always)]
    fn load<E: Element>(self, from: &[E], at: usize) -> Vector<Self> {
        let from = &from[at..at + Self::LANES];
        // SAFETY: the slice holds a whole vector.
        unsafe { E::read(self, from.as_ptr()) }
    }

    #[inline(always)]
    fn lanes(self, lane: impl Fn(usize) -> f32) -> Vector<Self> {
        let mut lanes = [0.0; MAX_LANES];
        for (index, x) in lanes[..Self::LANES].iter_mut().enumerate() {
            *x = lane(index);
        }
        self.load(&lanes, 0)
    }

    /// Starts to fetch the line `bytes` past `from`, which need not exist.
    #[inline(always)]
    fn prefetch<E>(self, from: *const E, bytes: usize) {
        self.f32().prefetch(from.wrapping_byte_add(bytes).cast());
    }

    /// As `prefetch`, but where possible only as far as the second-level cache.
    #[inline(always)]
    fn prefetch_far<E>(self, from: *const E, bytes: usize) {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: every x86-64 CPU has SSE, and a prefetch reads nothing.
        unsafe {
            use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
            _mm_prefetch::<_MM_HINT_T1>(from.wrapping_byte_add(bytes).cast());
        }
        #[cfg(not(target_arch = "x86_64"))]
        self.prefetch(from, bytes);
    }

    /// All bits set in the first `count` lanes, and none in the rest.
    #[inline(always)]
    fn first(self, count: usize) -> Vector<Self> {
        static EDGE: [[f32; MAX_LANES]; 2] = [[ALL_BITS; MAX_LANES], [0.0; MAX_LANES]];
        self.load(EDGE.as_flattened(), MAX_LANES - count.min(MAX_LANES))
    }
}

pub const ALL_BITS: f32 = f32::from_bits(u32::MAX);

macro_rules! target {
    ($isa:ty, $lanes:literal, $registers:literal, $max_keeps_nan:literal $(, $features:literal)?) => {
        impl Target for $isa {
            const LANES: usize = $lanes;
            const REGISTERS: usize = $registers;
            const MAX_KEEPS_NAN: bool = $max_keeps_nan;

            #[inline(always)]
            fn enter<R>(self, kernel: impl FnOnce() -> R) -> R {
                #[inline(never)]
                $(#[target_feature(enable = $features)])?
                unsafe fn compiled<R>(kernel: impl FnOnce() -> R) -> R {
                    kernel()
                }
                // SAFETY: rten-simd hands out `self` only after detecting these features.
                unsafe { compiled(kernel) }
            }
        }
    };
}

#[cfg(target_arch = "x86_64")]
target!(isa::Avx512Isa, 16, 32, true, "avx512f,avx512vl,avx512bw,avx512dq,f16c");
#[cfg(target_arch = "x86_64")]
target!(isa::Avx2Isa, 8, 16, true, "avx,avx2,fma,f16c");
#[cfg(target_arch = "aarch64")]
target!(isa::ArmNeonIsa, 4, 32, true);
target!(isa::GenericIsa, 4, 16, false);

#[derive(Clone, Copy)]
pub struct Vector<T: Target>(pub(super) T::F32, pub(super) T);

macro_rules! operators {
    ($($trait:ident $method:ident $op:ident),*) => {$(
        impl<T: Target> std::ops::$trait for Vector<T> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self(self.1.f32().$op(self.0, other.0), self.1)
            }
        }
    )*};
}
operators!(Add add add, Sub sub sub, Mul mul mul, Div div div, BitAnd bitand and, BitOr bitor or);

impl<T: Target> Vector<T> {
    #[inline(always)]
    pub fn mul_add(self, factor: Self, term: Self) -> Self {
        Self(self.1.f32().mul_add(self.0, factor.0, term.0), self.1)
    }

    /// The larger, or NaN if `self` is NaN.
    #[inline(always)]
    pub fn at_least(self, floor: Self) -> Self {
        let ops = self.1.f32();
        Self(
            if T::MAX_KEEPS_NAN {
                ops.max(floor.0, self.0)
            } else {
                ops.select(floor.0, self.0, ops.gt(floor.0, self.0))
            },
            self.1,
        )
    }

    /// The smaller, or NaN if `self` is NaN.
    #[inline(always)]
    pub fn at_most(self, ceiling: Self) -> Self {
        let ops = self.1.f32();
        let is_over = ops.lt(ceiling.0, self.0);
        Self(
            if T::MAX_KEEPS_NAN {
                ops.min(ceiling.0, self.0)
            } else {
                ops.select(ceiling.0, self.0, is_over)
            },
            self.1,
        )
    }

    /// `chosen` where this mask's bits are set, and `otherwise` elsewhere.
    #[inline(always)]
    pub fn choose(self, chosen: Self, otherwise: Self) -> Self {
        (self & chosen) | (Self(self.1.f32().not(self.0), self.1) & otherwise)
    }

    #[inline(always)]
    pub fn apply(self, function: impl SimdUnaryOp<f32>) -> Self {
        Self(function.eval(self.1, self.0), self.1)
    }

    #[inline(always)]
    pub fn lane(self, index: usize) -> f32 {
        self.0.to_array()[index]
    }

    /// The compiler turns a simple function of each lane back into vector instructions.
    #[inline(always)]
    pub fn map(self, function: impl Fn(f32) -> f32) -> Self {
        self.zip(self, |x, _| function(x))
    }

    #[inline(always)]
    pub fn zip(self, other: Self, function: impl Fn(f32, f32) -> f32) -> Self {
        let a = self.0.to_array();
        let b = other.0.to_array();
        self.1.lanes(|lane| function(a[lane], b[lane]))
    }

    #[inline(always)]
    pub fn store(self, to: &[Cell<f32>], at: usize) {
        let to = &to[at..at + T::LANES];
        // SAFETY: the slice holds a whole vector, and cells may be written through a shared reference.
        unsafe { self.1.f32().store_ptr(self.0, to.as_ptr().cast_mut().cast()) }
    }

    /// Stores the first `count` lanes. The numbers after them are not even written back as they were, since
    /// they may be a row that another thread is writing.
    #[inline(always)]
    pub fn store_first(self, to: &[Cell<f32>], at: usize, count: usize) {
        if count >= T::LANES {
            return self.store(to, at);
        }
        let to = &to[at..at + count];
        let ops = self.1.f32();
        let is_stored = ops.lt(self.1.lanes(|lane| lane as f32).0, ops.splat(count as u8 as f32));
        // SAFETY: the slice holds the lanes that are stored, and cells may be written through a shared
        // reference.
        unsafe { ops.store_ptr_mask(self.0, to.as_ptr().cast_mut().cast(), is_stored) }
    }

    /// The sum of the lanes.
    #[inline(always)]
    pub fn sum(self) -> f32 {
        self.1.f32().sum(self.0)
    }

    /// The largest lane, in every lane.
    #[inline(always)]
    pub fn peak(mut self) -> Self {
        self = self.at_least(self.swap::<8>());
        self = self.at_least(self.swap::<4>());
        self = self.at_least(self.swap::<2>());
        self.at_least(self.swap::<1>())
    }

    /// Each lane trades places with the one `DISTANCE` away, if there is one.
    #[inline(always)]
    pub fn swap<const DISTANCE: usize>(self) -> Self {
        let lanes = self.0.to_array();
        self.1.lanes(|lane| lanes[(lane ^ DISTANCE) % T::LANES])
    }

    /// Each lane plus the one `DISTANCE` away: of this vector where the lane comes first of the two, and else
    /// of the other.
    #[inline(always)]
    pub fn fold_with<const DISTANCE: usize>(self, other: Self) -> Self {
        let both = [self.0.to_array(), other.0.to_array()];
        let side = |lane: usize| lane / DISTANCE % 2;
        self.1.lanes(|lane| both[side(lane)][lane])
            + self.1.lanes(|lane| both[side(lane)][(lane ^ DISTANCE) % T::LANES])
    }

    /// The lanes of one half of this vector and of the other, in turn.
    #[inline(always)]
    pub fn weave<const HALF: usize>(self, other: Self) -> Self {
        let both = [self.0.to_array(), other.0.to_array()];
        self.1.lanes(|lane| both[lane % 2][HALF * T::LANES / 2 + lane / 2])
    }

    /// Rounds four vectors of numbers from 0 to 255 to one of bytes, in order.
    #[inline(always)]
    pub fn to_bytes([a, b, c, d]: [Self; 4]) -> Self {
        let target = a.1;
        let floats = target.f32();
        let low = target.i32().narrow_saturate(floats.to_int_round(a.0), floats.to_int_round(b.0));
        let high = target.i32().narrow_saturate(floats.to_int_round(c.0), floats.to_int_round(d.0));
        Self(target.i16().narrow_saturate(low, high).reinterpret_cast(), target)
    }

    /// For a vector of bytes, weights of 8 bits and sums that are whole numbers: see [`ByteProducts`].
    #[inline(always)]
    pub fn add_byte_products<const HAS_DOT: bool>(self, weights: Self, sum: Self) -> Self {
        Self(self.1.add_byte_products::<HAS_DOT>(self.0, weights.0, sum.0), self.1)
    }

    /// For vectors whose lanes hold whole numbers of 32 bits.
    #[inline(always)]
    pub fn add_whole(self, other: Self) -> Self {
        Self(
            self.1.i32().add(self.0.reinterpret_cast(), other.0.reinterpret_cast()).reinterpret_cast(),
            self.1,
        )
    }

    /// # Safety
    /// `from` points to a vector's worth of readable bytes.
    #[inline(always)]
    pub unsafe fn read_bits(target: T, from: *const i16) -> Self {
        // SAFETY: the caller's promise.
        Self(unsafe { target.i16().load_ptr(from) }.reinterpret_cast(), target)
    }

    #[inline(always)]
    pub fn whole_to_float(self) -> Self {
        Self(self.1.i32().to_float(self.0.reinterpret_cast()), self.1)
    }

    #[inline(always)]
    pub fn abs(self) -> Self {
        Self(self.1.f32().abs(self.0), self.1)
    }
}

/// A way to store numbers that vectors can be read from.
pub trait Element: Sized {
    /// # Safety
    /// `from` points to `T::LANES` readable elements.
    unsafe fn read<T: Target>(target: T, from: *const Self) -> Vector<T>;
}

/// An element of a cache.
pub trait Stored: Element + bytemuck::Pod + Send + Sync {
    fn round(x: f32) -> Self;

    #[inline(always)]
    fn write<T: Target>(x: Vector<T>, to: &mut [Self]) {
        for (lane, to) in to[..T::LANES].iter_mut().enumerate() {
            *to = Self::round(x.lane(lane));
        }
    }
}

impl Element for f32 {
    #[inline(always)]
    unsafe fn read<T: Target>(target: T, from: *const Self) -> Vector<T> {
        // SAFETY: the caller's promise.
        Vector(unsafe { target.f32().load_ptr(from) }, target)
    }
}

impl Element for Cell<f32> {
    #[inline(always)]
    unsafe fn read<T: Target>(target: T, from: *const Self) -> Vector<T> {
        // SAFETY: the caller's promise; a cell is laid out as its content.
        unsafe { f32::read(target, from.cast()) }
    }
}

/// A vector's worth of 16-bit numbers, in the low half of an array that fills a register.
///
/// # Safety
/// `from` points to `T::LANES` readable elements.
#[inline(always)]
unsafe fn low_half<T: Target, E: Copy + Default>(from: *const E) -> [E; 2 * MAX_LANES] {
    let mut elements = [E::default(); 2 * MAX_LANES];
    // SAFETY: the caller's promise.
    elements[..T::LANES].copy_from_slice(unsafe { std::slice::from_raw_parts(from, T::LANES) });
    elements
}

impl Element for f16 {
    #[inline(always)]
    unsafe fn read<T: Target>(target: T, from: *const Self) -> Vector<T> {
        // SAFETY: the caller's promise; both crates' `f16` are a bare `u16`.
        let halves = unsafe { low_half::<T, rten_simd::f16>(from.cast()) };
        Vector(target.f16().extend_low(target.f16().load(&halves)), target)
    }
}

impl Element for bf16 {
    #[inline(always)]
    unsafe fn read<T: Target>(target: T, from: *const Self) -> Vector<T> {
        // SAFETY: the caller's promise; a `bf16` is 16 bits of any pattern.
        let halves = unsafe { low_half::<T, i16>(from.cast()) };
        let widened = target.i16().extend_low(target.i16().load(&halves));
        Vector(target.i32().shift_left::<16>(widened).reinterpret_cast(), target)
    }
}

impl Element for i8 {
    #[inline(always)]
    unsafe fn read<T: Target>(target: T, from: *const Self) -> Vector<T> {
        // SAFETY: the caller's promise.
        let whole = unsafe { std::slice::from_raw_parts(from, T::LANES) };
        target.lanes(|lane| whole[lane].into())
    }
}

impl Stored for f32 {
    #[inline(always)]
    fn round(x: f32) -> Self {
        x
    }
}

impl Stored for f16 {
    fn round(x: f32) -> Self {
        Self::from_f32(x)
    }

    #[inline(always)]
    fn write<T: Target>(x: Vector<T>, to: &mut [Self]) {
        let halves = x.1.f32().narrow_saturate(x.0, x.0).to_array();
        for (lane, to) in to[..T::LANES].iter_mut().enumerate() {
            *to = Self::from_bits(halves[lane].to_bits());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Instructions;

    /// The cells end with the stored lanes, so a whole vector could not be read from them or written back.
    fn store_each_count<T: Target>(target: T) {
        for count in 0..=T::LANES {
            let mut numbers = [-1.0; 1 + MAX_LANES];
            let cells = Cell::from_mut(&mut numbers[..1 + count]).as_slice_of_cells();
            target.enter(|| target.lanes(|lane| lane as f32).store_first(cells, 1, count));
            let stored = (0..MAX_LANES).map(|lane| if lane < count { lane as f32 } else { -1.0 });
            assert!(numbers.into_iter().eq([-1.0].into_iter().chain(stored)), "{count}: {numbers:?}");
        }
    }

    #[test]
    fn a_store_of_the_first_lanes_touches_no_others() {
        for instructions in Instructions::available() {
            match instructions {
                #[cfg(target_arch = "x86_64")]
                Instructions::Avx512(target) => store_each_count(target),
                #[cfg(target_arch = "x86_64")]
                Instructions::Avx2(target) => store_each_count(target),
                #[cfg(target_arch = "aarch64")]
                Instructions::Neon(target) => store_each_count(target),
                Instructions::Portable(target) => store_each_count(target),
            }
        }
    }
}
