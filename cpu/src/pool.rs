//! The memory of many streams, side by side in a few large mappings.
//!
//! An engine makes and frees streams by the hundred, at each swap and checkpoint, on whichever thread asks.
//! The C library's allocator would keep what is freed, once over for each of those threads. A mapping goes
//! back to the system with its last stream. It also takes one page fault where the heap takes 512, and
//! unmapping it interrupts the ticking core once, not once a stream.

use super::mapping::Mapping;
use std::io;
use std::ptr::NonNull;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

/// The most that one stream keeps from going back to the system, beyond its own size.
const CHUNK_BYTES: usize = 16 << 20;

/// Gives memory to the streams of one runner.
pub struct Pool {
    expected_streams: usize,
    /// Oldest first, and filled in that order, so that the newest are the first to empty.
    chunks: Mutex<Vec<Weak<Chunk>>>,
}

struct Chunk {
    block_bytes: usize,
    /// The last is taken next.
    vacant: Mutex<Vec<Place>>,
    /// Owns the bytes of every place; nothing reads them through it.
    _mapping: Mapping,
}

/// The only pointer to some bytes of a chunk.
struct Place(NonNull<[u8]>);

// SAFETY: it is the only way to its bytes, as a `Box` would be.
unsafe impl Send for Place {}
// SAFETY: as above.
unsafe impl Sync for Place {}

/// One stream's part of a chunk.
pub struct Block {
    place: Place,
    chunk: Arc<Chunk>,
}

fn lock<T>(list: &Mutex<T>) -> MutexGuard<'_, T> {
    list.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Pool {
    /// It takes no memory yet. `expected_streams` is no limit, and only keeps a small pool's mappings small.
    pub fn new(expected_streams: usize) -> Self {
        Self { expected_streams, chunks: Mutex::default() }
    }

    /// A block of any contents. `bytes` is not 0, and a multiple of the alignment that the block needs.
    pub(super) fn take(&self, bytes: usize) -> io::Result<Block> {
        let mut chunks = lock(&self.chunks);
        chunks.retain(|chunk| chunk.strong_count() > 0);
        let mut fitting = chunks.iter().filter_map(Weak::upgrade).filter(|chunk| chunk.block_bytes == bytes);
        if let Some(block) = fitting.find_map(Chunk::take) {
            return Ok(block);
        }
        let blocks = (CHUNK_BYTES / bytes).min(self.expected_streams).max(1);
        let chunk = Chunk::new(bytes, blocks)?;
        chunks.push(Arc::downgrade(&chunk));
        Ok(chunk.take().expect("a new chunk has room"))
    }
}

impl Chunk {
    fn new(block_bytes: usize, blocks: usize) -> io::Result<Arc<Self>> {
        let mut mapping = Mapping::new(block_bytes * blocks)?;
        let places = mapping.bytes().chunks_exact_mut(block_bytes).rev().map(|bytes| Place(bytes.into()));
        let vacant = Mutex::new(places.collect());
        Ok(Arc::new(Self { block_bytes, vacant, _mapping: mapping }))
    }

    fn take(self: Arc<Self>) -> Option<Block> {
        let place = lock(&self.vacant).pop()?;
        Some(Block { place, chunk: self })
    }
}

impl Block {
    #[inline]
    pub fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: `chunk` keeps the bytes mapped, and no other block has this place.
        unsafe { self.place.0.as_mut() }
    }

    #[inline]
    pub fn view(&self) -> &[u8] {
        // SAFETY: as in `bytes`.
        unsafe { self.place.0.as_ref() }
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        lock(&self.chunk.vacant).push(Place(self.place.0));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_do_not_overlap_and_a_chunk_goes_with_the_last_of_them() {
        let pool = Pool::new(4);
        let mapped = || lock(&pool.chunks).iter().filter(|chunk| chunk.strong_count() > 0).count();
        let mut blocks: Vec<_> = (0..9).map(|_| pool.take(192).unwrap()).collect();
        blocks.iter_mut().zip(1..).for_each(|(block, mark)| block.bytes().fill(mark));
        assert!(blocks.iter().zip(1..).all(|(block, mark)| block.view() == [mark; 192]));
        assert_eq!(mapped(), 3);

        let vacated = blocks.remove(1).view().as_ptr();
        blocks.truncate(4);
        assert_eq!(mapped(), 2);
        assert_eq!(pool.take(192).unwrap().view().as_ptr(), vacated);
        assert_eq!(pool.take(64).unwrap().view().len(), 64);
        blocks.clear();
        assert_eq!(mapped(), 0);
    }
}
