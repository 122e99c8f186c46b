//! A tick's time as a model takes it: the 64 bits of its nanoseconds, cut into three input columns.
//!
//! One float32 steps by two minutes at today's Unix times, but holds any 24-bit piece exactly.

/// The bits in each column, the highest first.
pub const BITS: [u32; 3] = [16, 24, 24];

/// The nanoseconds in the columns, each truncated as a category is. A time before 1970 wraps.
#[inline(always)]
pub fn join(columns: [f32; 3]) -> u64 {
    columns.into_iter().zip(BITS).fold(0, |time, (piece, bits)| time << bits | u64::from(piece as u32))
}
