//! The one step of a product in 8 bits that differs between instruction sets: in each 32-bit lane, four
//! unsigned bytes times four signed ones, added to a whole number.
//!
//! The dot instructions are written as assembly, so that one compiled form of each kernel's surroundings
//! serves CPUs with and without them. Both forms give the same sums.

use bytemuck::Pod;
use rten_simd::ops::BitOps;
use rten_simd::{Isa, Simd, isa};

pub trait ByteProducts: Isa {
    /// The largest input byte.
    const TOP_BYTE: u8 = u8::MAX;
    /// What is taken off each input byte before it is multiplied.
    const BYTE_OFFSET: u8 = 0;

    /// Whether this CPU has one instruction for it.
    fn has_dot(self) -> bool;

    /// The vectors carry bits and not floats. `HAS_DOT` is true only if [`Self::has_dot`] is.
    fn add_byte_products<const HAS_DOT: bool>(
        self,
        x: Self::F32,
        weights: Self::F32,
        sum: Self::F32,
    ) -> Self::F32;
}

/// A vector's bits as a register type of the same size.
#[inline(always)]
fn bits<R: Pod>(vector: impl Simd<Elem = f32>) -> R {
    bytemuck::pod_read_unaligned(bytemuck::cast_slice(vector.to_array().as_ref()))
}

#[inline(always)]
fn vector<I: Isa>(isa: I, register: impl Pod) -> I::F32 {
    isa.f32().load(bytemuck::cast_slice(&[register]))
}

impl ByteProducts for isa::GenericIsa {
    fn has_dot(self) -> bool {
        false
    }

    #[inline(always)]
    fn add_byte_products<const HAS_DOT: bool>(
        self,
        x: Self::F32,
        weights: Self::F32,
        sum: Self::F32,
    ) -> Self::F32 {
        let x: [u8; 16] = bits(x);
        let weights: [i8; 16] = bits(weights);
        let mut sums: [i32; 4] = bits(sum);
        for at in 0..16 {
            sums[at / 4] += i32::from(x[at]) * i32::from(weights[at]);
        }
        vector(self, sums)
    }
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use super::{ByteProducts, bits, isa, vector};
    use std::arch::asm;
    use std::arch::x86_64::*;

    impl ByteProducts for isa::Avx2Isa {
        /// Without the instruction, two products are added in 16 bits, which larger bytes would overflow.
        const TOP_BYTE: u8 = 127;

        fn has_dot(self) -> bool {
            is_x86_feature_detected!("avxvnni")
        }

        #[inline(always)]
        fn add_byte_products<const HAS_DOT: bool>(
            self,
            x: Self::F32,
            weights: Self::F32,
            sum: Self::F32,
        ) -> Self::F32 {
            // SAFETY: `self` proves AVX2, and `HAS_DOT` AVX-VNNI.
            vector(self, unsafe { avx2::<HAS_DOT>(bits(x), bits(weights), bits(sum)) })
        }
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    unsafe fn avx2<const HAS_DOT: bool>(x: __m256i, weights: __m256i, mut sum: __m256i) -> __m256i {
        if !HAS_DOT {
            return _mm256_add_epi32(
                sum,
                _mm256_madd_epi16(_mm256_maddubs_epi16(x, weights), _mm256_set1_epi16(1)),
            );
        }
        // SAFETY: the caller has found the instruction, which touches only these registers.
        unsafe {
            asm!(
                "{{vex}} vpdpbusd {}, {}, {}",
                inout(ymm_reg) sum, in(ymm_reg) x, in(ymm_reg) weights,
                options(pure, nomem, nostack, preserves_flags),
            );
        }
        sum
    }

    impl ByteProducts for isa::Avx512Isa {
        fn has_dot(self) -> bool {
            is_x86_feature_detected!("avx512vnni")
        }

        #[inline(always)]
        fn add_byte_products<const HAS_DOT: bool>(
            self,
            x: Self::F32,
            weights: Self::F32,
            sum: Self::F32,
        ) -> Self::F32 {
            // SAFETY: `self` proves AVX-512 F and BW, and `HAS_DOT` VNNI.
            vector(self, unsafe { avx512::<HAS_DOT>(bits(x), bits(weights), bits(sum)) })
        }
    }

    #[inline]
    #[target_feature(enable = "avx512f,avx512bw")]
    unsafe fn avx512<const HAS_DOT: bool>(x: __m512i, weights: __m512i, mut sum: __m512i) -> __m512i {
        if !HAS_DOT {
            // Even and odd bytes go apart, so that each sum in 16 bits has one product and cannot overflow.
            let even = _mm512_set1_epi16(0x00ff);
            for x in [_mm512_and_si512(even, x), _mm512_andnot_si512(even, x)] {
                sum = _mm512_add_epi32(
                    sum,
                    _mm512_madd_epi16(_mm512_maddubs_epi16(x, weights), _mm512_set1_epi16(1)),
                );
            }
            return sum;
        }
        // SAFETY: the caller has found the instruction, which touches only these registers.
        unsafe {
            asm!(
                "vpdpbusd {}, {}, {}",
                inout(zmm_reg) sum, in(zmm_reg) x, in(zmm_reg) weights,
                options(pure, nomem, nostack, preserves_flags),
            );
        }
        sum
    }
}

#[cfg(target_arch = "aarch64")]
mod arm {
    use super::{ByteProducts, bits, isa, vector};
    use std::arch::aarch64::*;
    use std::arch::{asm, is_aarch64_feature_detected};

    impl ByteProducts for isa::ArmNeonIsa {
        /// NEON multiplies signed bytes by signed bytes.
        const BYTE_OFFSET: u8 = 128;

        fn has_dot(self) -> bool {
            is_aarch64_feature_detected!("dotprod")
        }

        #[inline(always)]
        fn add_byte_products<const HAS_DOT: bool>(
            self,
            x: Self::F32,
            weights: Self::F32,
            sum: Self::F32,
        ) -> Self::F32 {
            // SAFETY: `self` proves NEON, and `HAS_DOT` its dot products.
            vector(self, unsafe { neon::<HAS_DOT>(bits(x), bits(weights), bits(sum)) })
        }
    }

    #[inline]
    #[target_feature(enable = "neon")]
    unsafe fn neon<const HAS_DOT: bool>(x: int8x16_t, weights: int8x16_t, mut sum: int32x4_t) -> int32x4_t {
        let x = veorq_s8(x, vdupq_n_s8(i8::MIN));
        if !HAS_DOT {
            let low = vpaddlq_s16(vmull_s8(vget_low_s8(x), vget_low_s8(weights)));
            let high = vpaddlq_s16(vmull_high_s8(x, weights));
            return vaddq_s32(sum, vpaddq_s32(low, high));
        }
        // SAFETY: the caller has found the instruction, which touches only these registers.
        unsafe {
            asm!(
                ".arch_extension dotprod",
                "sdot {:v}.4s, {:v}.16b, {:v}.16b",
                inout(vreg) sum, in(vreg) x, in(vreg) weights,
                options(pure, nomem, nostack, preserves_flags),
            );
        }
        sum
    }
}
