//! What the hardware allows: how fast this core reads memory, and how fast it multiplies.

use rten_simd::ops::{BitOps, NumOps};
use rten_simd::{Isa, SimdOp};
use std::hint::black_box;
use std::time::Instant;

const HUGE_PAGE_BYTES: usize = 2 << 20;
/// Vectors read in one turn of the loop.
const UNROLL: usize = 8;
const BLOCK_BYTES: usize = UNROLL * 64;

/// As many bytes as one tick reads, on huge pages where they are offered.
pub struct Bytes {
    mapping: memmap2::MmapMut,
    range: std::ops::Range<usize>,
}

impl Bytes {
    /// Caches like one sequential stream and main memory likes several, so the floor is the best of these.
    pub const STREAMS: [usize; 4] = [1, 2, 4, 8];

    pub fn new(len: usize) -> std::io::Result<Self> {
        let mut mapping = memmap2::MmapMut::map_anon(len + 2 * HUGE_PAGE_BYTES)?;
        #[cfg(target_os = "linux")]
        let _ = mapping.advise(memmap2::Advice::HugePage);
        let start = mapping.as_ptr().align_offset(HUGE_PAGE_BYTES);
        let range = start..start + len - len % BLOCK_BYTES;
        // Bits that never change would cost the core less power than weights do.
        for (at, number) in
            bytemuck::cast_slice_mut::<u8, f32>(&mut mapping[range.clone()]).iter_mut().enumerate()
        {
            *number = (at as u32).wrapping_mul(0x9e37_79b9) as i32 as f32 / i32::MAX as f32;
        }
        Ok(Self { mapping, range })
    }

    pub fn read(&self, streams: usize) {
        let numbers = bytemuck::cast_slice(&self.mapping[self.range.clone()]);
        black_box(match streams {
            1 => Read::<1>(numbers).dispatch(),
            2 => Read::<2>(numbers).dispatch(),
            4 => Read::<4>(numbers).dispatch(),
            _ => Read::<8>(numbers).dispatch(),
        });
    }
}

struct Read<'a, const STREAMS: usize>(&'a [f32]);

impl<const STREAMS: usize> SimdOp for Read<'_, STREAMS> {
    type Output = f32;

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) -> f32 {
        let ops = isa.f32();
        let stream_len = self.0.len() / STREAMS;
        let step = UNROLL / STREAMS * ops.len();
        let mut sums = [ops.zero(); UNROLL];
        for turn in 0..stream_len / step {
            for (index, sum) in sums.iter_mut().enumerate() {
                let at = index % STREAMS * stream_len + turn * step + index / STREAMS * ops.len();
                // SAFETY: the vector lies within this turn's step, which lies within its stream.
                *sum = ops.add(*sum, unsafe { ops.load_ptr(self.0.as_ptr().add(at)) });
            }
        }
        black_box(&sums);
        ops.sum(sums[0])
    }
}

/// The float32 multiply-adds a second that this core reaches with nothing else to do.
pub fn peak_multiply_adds() -> f64 {
    (0..20).map(|_| MultiplyAdds.dispatch()).fold(0.0, f64::max)
}

struct MultiplyAdds;

impl SimdOp for MultiplyAdds {
    type Output = f64;

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) -> f64 {
        const CHAINS: usize = 12;
        const TURNS: usize = 100_000;
        let ops = isa.f32();
        let factor = ops.splat(black_box(0.999));
        let term = ops.splat(black_box(0.37));
        let start = Instant::now();
        let mut chains = black_box([ops.one(); CHAINS]);
        for _ in 0..TURNS {
            for chain in &mut chains {
                *chain = ops.mul_add(*chain, factor, term);
            }
        }
        black_box(chains);
        (CHAINS * TURNS * ops.len()) as f64 / start.elapsed().as_secs_f64()
    }
}
