//! A pool of slots, cut into blocks whose sizes are powers of two.
//!
//! It allocates only if it was told to take its memory as needed.

use std::ops::Range;

use bytemuck::Zeroable;

use crate::limits::MarketError;
use crate::memory::{Reservation, addresses, enlarge, prefault, reserve, touch, zeroed};

/// The size of a book's first block.
pub(super) const SMALLEST_BLOCK: u32 = 16;
/// What a pool that grows starts with: enough for a few deep books.
const FIRST_SLOTS: usize = 1 << 16;
const NO_BLOCK: u32 = u32::MAX;

/// A slot can hold a link, so that free blocks need no memory of their own.
pub(super) trait Link: Copy + Zeroable {
    fn with_link(link: u32) -> Self;
    fn link(&self) -> u32;
}

pub(super) struct Blocks<T> {
    pub slots: Vec<T>,
    pub limit: usize,
    /// The slots from here on have never been in a block.
    used: usize,
    what: &'static str,
    /// The first free block of each size. Its first slot links to the next.
    free: [u32; u32::BITS as usize],
}

impl<T: Link> Blocks<T> {
    pub fn new(limit: usize, what: &'static str, reservation: Reservation) -> Result<Self, MarketError> {
        let slots = match reservation {
            Reservation::AtOnce => zeroed(limit, what)?,
            Reservation::AsNeeded => reserve(limit.min(FIRST_SLOTS), what)?,
        };
        Ok(Self { slots, limit, used: 0, what, free: [NO_BLOCK; _] })
    }

    /// Empty while the pool may still grow, and so move.
    pub fn memory(&self) -> Range<usize> {
        if self.slots.capacity() < self.limit { 0..0 } else { addresses(&self.slots) }
    }

    pub fn prefault(&mut self) {
        touch(&mut self.slots);
        prefault(&mut self.slots);
    }

    /// Sees to it that this many more slots can be taken with no allocation and, in a pool that grows, no
    /// page fault.
    pub fn make_room(&mut self, count: usize) -> Result<(), MarketError> {
        let end = self.used.saturating_add(count).min(self.limit);
        if end > self.slots.capacity() {
            enlarge(&mut self.slots, end.next_power_of_two().min(self.limit), self.what)?;
        }
        if end > self.slots.len() {
            self.slots.resize(end, T::zeroed());
        }
        Ok(())
    }

    /// The start of a block: a free one of this size, else a new one, else part of a larger. `None` if the
    /// pool is full. Its slots hold whatever they last held, since clearing a large block would be a stall.
    pub fn take(&mut self, capacity: u32) -> Result<Option<u32>, MarketError> {
        let class = capacity.ilog2() as usize;
        if self.free[class] == NO_BLOCK && self.used + capacity as usize <= self.limit {
            self.make_room(capacity as usize)?;
            let block = self.used as u32;
            self.used += capacity as usize;
            return Ok(Some(block));
        }
        let Some(found) = (class..self.free.len()).find(|&larger| self.free[larger] != NO_BLOCK) else {
            return Ok(None);
        };
        let block = self.free[found];
        self.free[found] = self.slots[block as usize].link();
        (class..found).for_each(|spare| self.give_back(block + (1 << spare), 1 << spare));
        Ok(Some(block))
    }

    pub fn give_back(&mut self, block: u32, capacity: u32) {
        if let Some(class) = capacity.checked_ilog2() {
            self.slots[block as usize] =
                T::with_link(std::mem::replace(&mut self.free[class as usize], block));
        }
    }
}

/// The slots in all the blocks that something of this capacity passes through, doubling while `is_short`.
pub(super) fn doublings(capacity: u32, is_short: impl Fn(usize) -> bool) -> usize {
    let mut capacity = capacity as usize;
    let mut total = 0;
    while is_short(capacity) {
        capacity = (2 * capacity).max(SMALLEST_BLOCK as usize);
        total += capacity;
    }
    total
}
