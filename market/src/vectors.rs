//! Work on whole rows, columns and blocks of text, in forms that the compiler turns into vector instructions.

const EXPONENT_BITS: u32 = 0x7f80_0000;
const EXPONENT_ONE: u32 = 0x0080_0000;
/// The bytes that are searched at once, one for each bit of a word.
pub(crate) const BLOCK_BYTES: usize = 64;

/// Runs `work` compiled for AVX2 where the processor has it; it must be inlined for that. No result changes,
/// since Rust neither fuses nor reorders float arithmetic.
#[inline(always)]
pub(crate) fn with_wide_vectors<R>(work: impl FnOnce() -> R) -> R {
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
pub(crate) fn all_finite(values: &[f32]) -> bool {
    let carries =
        values.iter().fold(0, |carries, value| carries | ((value.to_bits() & EXPONENT_BITS) + EXPONENT_ONE));
    carries as i32 >= 0
}

/// A bit for each byte of the block that is wanted, the first byte's lowest. It is for bytes that lie too
/// close together to repay a call to `memchr`.
#[inline(always)]
pub(crate) fn places_in(block: &[u8; BLOCK_BYTES], is_wanted: impl Fn(u8) -> bool) -> u64 {
    /// Multiplying by this gathers the low bits of a word's bytes in its top byte.
    const GATHERER: u64 = 0x0102_0408_1020_4080;
    let mut matches = [0; BLOCK_BYTES];
    for (found, &byte) in matches.iter_mut().zip(block) {
        *found = u8::from(is_wanted(byte));
    }
    let words = matches.as_chunks().0.iter().map(|&bytes| u64::from_le_bytes(bytes));
    words.enumerate().fold(0, |places, (at, word)| places | word.wrapping_mul(GATHERER) >> 56 << (8 * at))
}
