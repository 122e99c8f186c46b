//! A pool of slots, cut into blocks whose sizes are powers of two. It never allocates.

use crate::MarketError;
use crate::memory::{prefault, reserve};

/// The size of a book's first block.
pub(super) const SMALLEST_BLOCK: u32 = 16;
const NO_BLOCK: u32 = u32::MAX;

/// A slot can hold a link, so that free blocks need no memory of their own.
pub(super) trait Slot: Copy {
    /// An unused slot.
    fn with_link(link: u32) -> Self;
    fn link(&self) -> u32;
}

pub(super) struct Blocks<T> {
    pub slots: Vec<T>,
    pub limit: usize,
    /// The first free block of each size. Its first slot links to the next.
    free: [u32; 32],
}

impl<T: Slot> Blocks<T> {
    pub fn new(limit: usize, what: &'static str) -> Result<Self, MarketError> {
        Ok(Self { slots: reserve(limit, what)?, limit, free: [NO_BLOCK; 32] })
    }

    pub fn prefault(&mut self) {
        prefault(&mut self.slots);
    }

    /// The start of a block of unused slots: a free one of this size, else a new one, else part of a larger.
    pub fn take(&mut self, capacity: u32) -> Option<u32> {
        let class = capacity.ilog2() as usize;
        let end = self.slots.len() + capacity as usize;
        if self.free[class] == NO_BLOCK && end <= self.limit {
            self.slots.resize(end, T::with_link(0));
            return Some(end as u32 - capacity);
        }
        let found = (class..self.free.len()).find(|&larger| self.free[larger] != NO_BLOCK)?;
        let block = self.free[found];
        self.free[found] = self.slots[block as usize].link();
        (class..found).for_each(|spare| self.give_back(block + (1 << spare), 1 << spare));
        self.slots[block as usize..][..capacity as usize].fill(T::with_link(0));
        Some(block)
    }

    pub fn give_back(&mut self, block: u32, capacity: u32) {
        if let Some(class) = capacity.checked_ilog2() {
            self.slots[block as usize] =
                T::with_link(std::mem::replace(&mut self.free[class as usize], block));
        }
    }
}
