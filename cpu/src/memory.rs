//! Aligned memory that is touched when it is made, so that no tick meets a page fault.

use super::mapping::{HUGE_PAGE_BYTES, Mapping};
use super::pool::{Block, Pool};
use bytemuck::{Pod, Zeroable};
use std::io;
use std::mem::MaybeUninit;
use std::ptr::NonNull;
use std::sync::Arc;

pub const LINE_BYTES: usize = 64;
/// How far ahead of a sequential read to fetch. It keeps memory busy while a norm or a softmax waits.
pub const PREFETCH_BYTES: usize = 3 << 10;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
pub struct Line([u8; LINE_BYTES]);

/// Zeroed bytes that start at a cache line.
pub enum Memory {
    /// Less than a huge page.
    Heap(Vec<Line>),
    /// A huge page or more.
    Mapped(Mapping),
    /// A part of a mapping that many streams share.
    Pooled(Block),
}

impl Default for Memory {
    fn default() -> Self {
        Self::Heap(Vec::new())
    }
}

impl Memory {
    /// Allocates at least `bytes`, and touches every page.
    pub fn new(bytes: usize) -> io::Result<Self> {
        if bytes < HUGE_PAGE_BYTES {
            let mut lines = Vec::new();
            lines.try_reserve_exact(bytes.div_ceil(LINE_BYTES))?;
            // `black_box` keeps this from becoming a request for lazily zeroed pages.
            lines.resize(bytes.div_ceil(LINE_BYTES), std::hint::black_box(Line::zeroed()));
            return Ok(Self::Heap(lines));
        }
        let mut mapping = Mapping::new(bytes.next_multiple_of(LINE_BYTES))?;
        mapping.bytes().fill(0);
        Ok(Self::Mapped(mapping))
    }

    /// The same from a pool, unless it is large enough for a mapping of its own.
    pub(super) fn in_pool(bytes: usize, pool: &Pool) -> io::Result<Self> {
        if !(1..HUGE_PAGE_BYTES).contains(&bytes) {
            return Self::new(bytes);
        }
        let mut block = pool.take(bytes.next_multiple_of(LINE_BYTES))?;
        block.bytes().fill(0);
        Ok(Self::Pooled(block))
    }

    /// All of it, to write.
    #[inline]
    pub fn bytes(&mut self) -> &mut [u8] {
        match self {
            Self::Heap(lines) => bytemuck::cast_slice_mut(lines),
            Self::Mapped(mapping) => mapping.bytes(),
            Self::Pooled(block) => block.bytes(),
        }
    }

    /// All of it, to read.
    #[inline]
    pub fn view(&self) -> &[u8] {
        match self {
            Self::Heap(lines) => bytemuck::cast_slice(lines),
            Self::Mapped(mapping) => mapping.view(),
            Self::Pooled(block) => block.view(),
        }
    }
}

/// Brings `bytes` into the nearest cache. Unlike a prefetch, a read is never dropped.
#[inline]
pub fn touch(bytes: &[u8]) {
    for line in bytes.chunks(LINE_BYTES) {
        // SAFETY: it is a byte of the slice.
        unsafe { line.as_ptr().read_volatile() };
    }
}

/// Copies bytes that this core will not read again. An ordinary store would first fetch the line that it
/// overwrites, and push out one that the next tick needs.
pub fn copy_past_caches(to: &mut [u8], from: &[u8]) {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::x86_64::{__m128i, _mm_sfence, _mm_stream_si128};
        let (start, vectors, end) = bytemuck::pod_align_to_mut::<u8, __m128i>(to);
        let (from_start, rest) = from.split_at(start.len());
        let (from_vectors, from_end) = rest.as_chunks::<{ size_of::<__m128i>() }>();
        start.copy_from_slice(from_start);
        end.copy_from_slice(from_end);
        for (vector, &bytes) in vectors.iter_mut().zip(from_vectors) {
            // SAFETY: a reference is aligned, and the fence comes before any other access to it.
            unsafe { _mm_stream_si128(vector, bytemuck::cast(bytes)) };
        }
        // SAFETY: every x86-64 processor has the instruction.
        unsafe { _mm_sfence() };
    }
    #[cfg(not(target_arch = "x86_64"))]
    to.copy_from_slice(from);
}

pub const STACK_BYTES: usize = 32 << 10;

/// Lends `work` up to [`STACK_BYTES`] of zeros. It is not inlined, since so large a frame takes time to
/// enter.
#[inline(never)]
pub fn on_stack<R>(bytes: usize, work: impl FnOnce(&mut [u8]) -> R) -> R {
    let mut stack = [const { MaybeUninit::<Line>::uninit() }; STACK_BYTES / LINE_BYTES];
    let lines = &mut stack[..bytes.div_ceil(LINE_BYTES)];
    lines.fill(MaybeUninit::zeroed());
    // SAFETY: they were just zeroed.
    work(bytemuck::cast_slice_mut(unsafe { lines.assume_init_mut() }))
}

/// Lays constants end to end, in the order in which a tick reads them.
pub struct Packer {
    /// Owns the bytes that `free` and every [`Packed`] point to; nothing reads them through it.
    memory: Arc<Memory>,
    free: NonNull<[u8]>,
    expected_bytes: usize,
    placed: Vec<Packed<u8>>,
}

/// Numbers that a [`Packer`] has placed.
#[derive(Clone)]
pub struct Packed<E> {
    elements: NonNull<[E]>,
    _memory: Arc<Memory>,
}

// SAFETY: the elements are never written after `pack`, and `_memory` keeps them alive.
unsafe impl<E: Sync> Send for Packed<E> {}
// SAFETY: as above.
unsafe impl<E: Sync> Sync for Packed<E> {}

impl<E> Packed<E> {
    /// The same elements without the first `count`.
    pub fn skip(&self, count: usize) -> Self {
        Self { elements: NonNull::from(&self[count..]), _memory: self._memory.clone() }
    }
}

impl<E: Pod> Packed<E> {
    pub fn into_bytes(self) -> Packed<u8> {
        Packed { elements: bytemuck::cast_slice(&self).into(), _memory: self._memory.clone() }
    }
}

impl Packed<u8> {
    /// The same bytes, in pieces of up to `most`.
    pub fn pieces(&self, most: usize) -> impl Iterator<Item = Self> {
        self.chunks(most).map(|piece| Self { elements: piece.into(), _memory: self._memory.clone() })
    }
}

impl<E> std::ops::Deref for Packed<E> {
    type Target = [E];

    #[inline(always)]
    fn deref(&self) -> &[E] {
        // SAFETY: the elements are never written after `pack`, and `_memory` keeps them alive.
        unsafe { self.elements.as_ref() }
    }
}

impl Packer {
    pub fn new(expected_bytes: usize) -> Self {
        Self { memory: Arc::default(), free: NonNull::from(&mut [][..]), expected_bytes, placed: Vec::new() }
    }

    /// The bytes of all that it has placed since the last call.
    pub fn take_placed(&mut self) -> Vec<Packed<u8>> {
        std::mem::take(&mut self.placed)
    }

    /// Places `len` elements, which `fill` finds zeroed.
    pub fn pack_with<E: Pod>(&mut self, len: usize, fill: impl FnOnce(&mut [E])) -> io::Result<Packed<E>> {
        let bytes = (len * size_of::<E>()).max(1).next_multiple_of(LINE_BYTES);
        if self.free.len() < bytes {
            // One huge page also keeps a small model's lines from colliding in the second-level cache.
            self.memory =
                Arc::new(Memory::new(bytes.max(self.expected_bytes).next_multiple_of(HUGE_PAGE_BYTES))?);
            self.free = Arc::get_mut(&mut self.memory).expect("just made").bytes().into();
        }
        self.expected_bytes = self.expected_bytes.saturating_sub(bytes);
        // SAFETY: `memory` keeps the free bytes alive, and no `Packed` points into them.
        let (taken, free) = unsafe { self.free.as_mut() }.split_at_mut(bytes);
        let elements = &mut bytemuck::cast_slice_mut(taken)[..len];
        fill(elements);
        self.free = free.into();
        let packed = Packed { elements: elements.into(), _memory: self.memory.clone() };
        self.placed.push(packed.clone().into_bytes());
        Ok(packed)
    }

    /// Places `numbers`, and zeros after them so that a vector can be read from any one.
    pub fn pack(&mut self, numbers: &[f32]) -> io::Result<Packed<f32>> {
        self.pack_with(numbers.len() + super::simd::MAX_LANES, |to| {
            to[..numbers.len()].copy_from_slice(numbers)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_past_the_caches_takes_any_start_and_length() {
        let from: Vec<u8> = (1..=100).collect();
        for start in 0..20 {
            for length in 0..=80 {
                let mut memory = Memory::new(2 * LINE_BYTES).unwrap();
                let mut expected = memory.view().to_vec();
                expected[start..][..length].copy_from_slice(&from[3..][..length]);
                copy_past_caches(&mut memory.bytes()[start..][..length], &from[3..][..length]);
                assert_eq!(memory.view(), expected);
            }
        }
    }
}
