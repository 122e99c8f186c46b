//! Work on whole rows, in forms that the compiler turns into vector instructions.

const EXPONENT_BITS: u32 = 0x7f80_0000;
const EXPONENT_ONE: u32 = 0x0080_0000;

/// Runs `work` compiled for AVX2 where the processor has it; it must be inlined for that. No result changes,
/// since Rust neither fuses nor reorders float arithmetic.
#[inline(always)]
pub(super) fn with_wide_vectors<R>(work: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    if std::arch::is_x86_feature_detected!("avx2") {
        #[target_feature(enable = "avx2")]
        fn with_avx2<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        // SAFETY: the processor has AVX2.
        return unsafe { with_avx2(work) };
    }
    #[inline(never)]
    fn plainly<R>(work: impl FnOnce() -> R) -> R {
        work()
    }
    plainly(work)
}

/// Only an infinity or a NaN has an exponent of all ones, which carries into the sign when 1 is added to it.
#[inline(always)]
pub(super) fn all_finite(values: &[f32]) -> bool {
    let carries =
        values.iter().fold(0, |carries, value| carries | ((value.to_bits() & EXPONENT_BITS) + EXPONENT_ONE));
    carries as i32 >= 0
}
