//! A hash table of orders with linear probing, in a block of a pool.
//!
//! An id's home, where its search starts, is its hash scaled to the table. So orders lie in the order of
//! their hashes whatever the capacity, and a table can be moved or copied a range of hashes at a time.

use std::hash::{BuildHasher, RandomState};
use std::ops::Range;

use super::order::Order;

const HASH_BITS: u32 = 32;
/// Every hash is below this.
pub(crate) const HASH_END: u64 = 1 << HASH_BITS;
/// 2^64 over the golden ratio, which spreads consecutive ids evenly.
const FIBONACCI_MULTIPLIER: u64 = 0x9E37_79B9_7F4A_7C15;

/// Its seed is random, so that no choice of ids piles orders up. It has no effect on any book.
#[derive(Clone, Copy)]
pub(super) struct IdHasher(u64);

impl IdHasher {
    pub fn new() -> Self {
        Self(RandomState::new().hash_one(0))
    }

    #[inline]
    pub fn hash(self, id: u64) -> u64 {
        (id ^ self.0).wrapping_mul(FIBONACCI_MULTIPLIER) >> (u64::BITS - HASH_BITS)
    }
}

/// Where a table lies in the pool. It always has an unused slot, at which a search ends.
#[derive(Clone, Copy, Default)]
pub(super) struct OrderTable {
    pub block: u32,
    /// A power of two, or 0 before the first order.
    pub capacity: u32,
}

impl OrderTable {
    #[inline]
    pub fn home(self, hash: u64) -> u32 {
        ((hash * u64::from(self.capacity)) >> HASH_BITS) as u32
    }

    /// Where in the pool the slot at `offset` lies, counting round the table's end.
    #[inline]
    pub fn index(self, offset: u32) -> usize {
        self.block as usize + (offset & self.capacity.wrapping_sub(1)) as usize
    }

    /// The offset of the order with this id and hash, or else of the unused slot where it would go.
    #[inline]
    pub fn search(self, pool: &[Order], id: u64, hash: u64) -> Result<u32, u32> {
        let mut offset = self.home(hash);
        loop {
            let slot = &pool[self.index(offset)];
            if slot.is_unused() {
                return Err(offset);
            }
            if slot.id == id {
                return Ok(offset);
            }
            offset += 1;
        }
    }

    /// Stores an order, and gives the one that had its id.
    #[inline(always)]
    pub fn put(self, pool: &mut [Order], order: Order, hash: u64) -> Option<Order> {
        match self.search(pool, order.id, hash) {
            Ok(offset) => Some(std::mem::replace(&mut pool[self.index(offset)], order)),
            Err(offset) => {
                pool[self.index(offset)] = order;
                None
            }
        }
    }

    /// Later orders move back into the hole if their search passes it, so no slot is ever a tombstone.
    #[inline(always)]
    pub fn remove(self, pool: &mut [Order], hasher: IdHasher, mut hole: u32) -> Order {
        let removed = pool[self.index(hole)];
        for offset in hole + 1.. {
            let order = pool[self.index(offset)];
            if order.is_unused() {
                break;
            }
            let from_home = self.distance_from_home(hasher.hash(order.id), offset);
            // Written in any case, as a branch here could not be predicted. The hole's content is not read.
            pool[self.index(hole)] = order;
            hole = std::hint::select_unpredictable(from_home >= offset - hole, offset, hole);
        }
        pool[self.index(hole)] = Order::UNUSED;
        removed
    }

    #[inline]
    fn distance_from_home(self, hash: u64, offset: u32) -> u32 {
        offset.wrapping_sub(self.home(hash)) & (self.capacity - 1)
    }

    /// A walk over the orders whose homes are in a range.
    pub fn walk(self, homes: Range<u32>) -> Walk {
        Walk { table: self, offset: homes.start, homes }
    }
}

/// It holds no reference, so that the walker may write to another table of the same pool.
pub(super) struct Walk {
    table: OrderTable,
    homes: Range<u32>,
    offset: u32,
}

impl Walk {
    /// The next order, and its hash. Those of the last homes may lie beyond them, up to an unused slot.
    #[inline]
    pub fn next(&mut self, pool: &[Order], hasher: IdHasher) -> Option<(Order, u64)> {
        if self.homes.is_empty() {
            return None;
        }
        loop {
            let offset = self.offset;
            self.offset += 1;
            let order = pool[self.table.index(offset)];
            if order.is_unused() {
                if self.offset >= self.homes.end {
                    return None;
                }
                continue;
            }
            let hash = hasher.hash(order.id);
            // Counted back from here, so that an order that lies round the table's end is met only once.
            if self.homes.contains(&offset.wrapping_sub(self.table.distance_from_home(hash, offset))) {
                return Some((order, hash));
            }
        }
    }
}
