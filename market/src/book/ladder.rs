//! Sorted price levels, in blocks cut from one pool.
//!
//! A side is a sorted run in the middle of its block, with room at both ends. A change moves the shorter
//! part, so both an update near the top and a snapshot that arrives best first cost next to nothing.

use std::ops::Range;

use super::{Level, exact_sum};
use crate::limits::{prefault, reserve};
use crate::{Limits, MarketError, Side};

const SMALLEST_BLOCK: u32 = 16;
/// Most updates are this near the top, where a scan beats a binary search.
const SCANNED_LEVELS: usize = 8;
const NO_BLOCK: u32 = u32::MAX;

/// One side of one book: `len` levels from `start`, inside the block of `capacity` slots at `block`.
#[derive(Clone, Copy, Default)]
pub(super) struct Ladder {
    block: u32,
    capacity: u32,
    start: u32,
    len: u32,
}

impl Ladder {
    pub fn clear(&mut self) {
        self.len = 0;
        self.start = self.block + self.capacity / 4;
    }

    #[inline]
    fn range(&self) -> Range<usize> {
        self.start as usize..self.start as usize + self.len as usize
    }
}

pub(super) struct LevelPool {
    slots: Vec<Level>,
    limit: usize,
    /// The first free block of each power-of-two size. A free block's first slot names the next in `orders`.
    free: [u32; 32],
}

impl LevelPool {
    pub fn new(limit: usize) -> Result<Self, MarketError> {
        Ok(Self { slots: reserve(limit, "price levels")?, limit, free: [NO_BLOCK; 32] })
    }

    pub fn prefault(&mut self) {
        prefault(&mut self.slots);
    }

    #[inline]
    pub fn levels(&self, ladder: &Ladder) -> &[Level] {
        &self.slots[ladder.range()]
    }

    #[inline]
    pub fn both_mut(&mut self, sides: &[Ladder; 2]) -> [&mut [Level]; 2] {
        self.slots.get_disjoint_mut([sides[0].range(), sides[1].range()]).expect("blocks never overlap")
    }

    /// Adds one order to its level.
    #[inline]
    pub fn add(&mut self, ladder: &mut Ladder, side: Side, price: i64, size: f64) -> Result<(), MarketError> {
        match self.search(ladder, side, price) {
            Ok(depth) => {
                let level = &mut self.slots[ladder.start as usize + depth];
                *level = Level::new(price, exact_sum(level.size, size), level.orders + 1);
                Ok(())
            }
            Err(depth) => self.insert(ladder, depth, Level::new(price, size, 1)),
        }
    }

    /// Takes `size` and a count of `orders` from a level, which goes with its last order.
    #[inline]
    pub fn subtract(&mut self, ladder: &mut Ladder, side: Side, price: i64, size: f64, orders: u32) {
        let Ok(depth) = self.search(ladder, side, price) else { return };
        let level = &mut self.slots[ladder.start as usize + depth];
        if level.orders > orders {
            *level = Level::new(price, exact_sum(level.size, -size), level.orders - orders);
        } else {
            self.remove(ladder, depth);
        }
    }

    /// Sets a level's total.
    #[inline]
    pub fn set(&mut self, ladder: &mut Ladder, side: Side, price: i64, size: f64) -> Result<(), MarketError> {
        let level = Level::new(price, size, 1);
        let found = match self.levels(ladder).last() {
            // Snapshots and copied levels arrive best first.
            Some(worst) if rank(side, worst.price) < rank(side, price) => Err(ladder.len as usize),
            _ => self.search(ladder, side, price),
        };
        match found {
            Ok(depth) if size > 0.0 => self.slots[ladder.start as usize + depth] = level,
            Ok(depth) => self.remove(ladder, depth),
            Err(depth) if size > 0.0 => self.insert(ladder, depth, level)?,
            Err(_) => {}
        }
        Ok(())
    }

    pub fn release(&mut self, ladder: &mut Ladder) {
        if ladder.capacity > 0 {
            self.free_block(ladder.block, ladder.capacity.ilog2() as usize);
        }
        *ladder = Ladder::default();
    }

    /// The depth of the level at `price`, or else the depth that it would have.
    #[inline]
    fn search(&self, ladder: &Ladder, side: Side, price: i64) -> Result<usize, usize> {
        let levels = self.levels(ladder);
        let better = |level: &Level| rank(side, level.price) < rank(side, price);
        let depth = match levels.get(SCANNED_LEVELS) {
            Some(level) if better(level) => SCANNED_LEVELS + levels[SCANNED_LEVELS..].partition_point(better),
            Some(_) => levels[..SCANNED_LEVELS].iter().filter(|level| better(level)).count(),
            None => levels.partition_point(better),
        };
        if levels.get(depth).is_some_and(|level| level.price == price) { Ok(depth) } else { Err(depth) }
    }

    #[inline]
    fn insert(&mut self, ladder: &mut Ladder, depth: usize, level: Level) -> Result<(), MarketError> {
        if ladder.len as usize == Limits::LEVELS_PER_SIDE {
            return Err(MarketError::SideTooDeep);
        }
        let move_front = depth < ladder.len as usize / 2;
        let blocked = match move_front {
            true => ladder.start == ladder.block,
            false => ladder.start + ladder.len == ladder.block + ladder.capacity,
        };
        if blocked {
            self.make_room(ladder)?;
        }
        let Range { start, end } = ladder.range();
        if move_front {
            self.slots.copy_within(start..start + depth, start - 1);
            ladder.start -= 1;
        } else if start + depth < end {
            self.slots.copy_within(start + depth..end, start + depth + 1);
        }
        ladder.len += 1;
        self.slots[ladder.start as usize + depth] = level;
        Ok(())
    }

    #[inline]
    fn remove(&mut self, ladder: &mut Ladder, depth: usize) {
        let Range { start, end } = ladder.range();
        if depth < ladder.len as usize / 2 {
            self.slots.copy_within(start..start + depth, start + 1);
            ladder.start += 1;
        } else {
            self.slots.copy_within(start + depth + 1..end, start + depth);
        }
        ladder.len -= 1;
    }

    /// Centres the levels in their block, or in one twice the size when it is three quarters full.
    #[cold]
    fn make_room(&mut self, ladder: &mut Ladder) -> Result<(), MarketError> {
        let mut old = *ladder;
        if ladder.len >= ladder.capacity / 4 * 3 {
            let capacity = SMALLEST_BLOCK.max(ladder.capacity * 2);
            ladder.block = self.take_block(capacity)?;
            ladder.capacity = capacity;
        }
        ladder.start = ladder.block + (ladder.capacity - ladder.len) / 2;
        self.slots.copy_within(old.range(), ladder.start as usize);
        if old.capacity != ladder.capacity {
            self.release(&mut old);
        }
        Ok(())
    }

    /// A free block of this size, else new slots, else part of a larger free block.
    fn take_block(&mut self, capacity: u32) -> Result<u32, MarketError> {
        let class = capacity.ilog2() as usize;
        let end = self.slots.len() + capacity as usize;
        if self.free[class] == NO_BLOCK && end <= self.limit {
            self.slots.resize(end, Level::new(0, 0.0, 0));
            return Ok(end as u32 - capacity);
        }
        let found = (class..self.free.len()).find(|&larger| self.free[larger] != NO_BLOCK);
        let found = found.ok_or(MarketError::TooManyLevels { limit: self.limit })?;
        let block = self.free[found];
        self.free[found] = self.slots[block as usize].orders;
        (class..found).for_each(|spare| self.free_block(block + (1 << spare), spare));
        Ok(block)
    }

    fn free_block(&mut self, block: u32, class: usize) {
        self.slots[block as usize].orders = std::mem::replace(&mut self.free[class], block);
    }
}

/// A key that rises away from the top of either side. Complementing, unlike negating, cannot overflow.
#[inline]
fn rank(side: Side, price: i64) -> i64 {
    price ^ (side as i64 - 1)
}
