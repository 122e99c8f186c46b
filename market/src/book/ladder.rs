//! Sorted price levels, in blocks cut from one pool.
//!
//! A side is a sorted run in the middle of its block, with room at both ends. A change moves the shorter
//! part, so both an update near the top and a snapshot that arrives best first cost next to nothing.

use std::ops::Range;

use super::blocks::{Blocks, Link, SMALLEST_BLOCK, doublings};
use super::decimal::exact_sum;
use super::level::Level;
use crate::event::Side;
use crate::limits::{Limits, MarketError};
use crate::memory::{Reservation, prefetch};

/// Most updates are this near the top, where a scan of lines loaded together beats a binary search.
const SCANNED_LEVELS: usize = 8;

impl Link for Level {
    fn with_link(link: u32) -> Self {
        Self::new(0, 0.0, link)
    }

    fn link(&self) -> u32 {
        self.orders
    }
}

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

    /// The most slots that this many new levels can make it take from the pool.
    pub fn slots_for(&self, new_levels: usize) -> usize {
        doublings(self.capacity, |capacity| self.len as usize + new_levels > capacity / 4 * 3)
    }

    #[inline]
    fn range(&self) -> Range<usize> {
        self.start as usize..self.start as usize + self.len as usize
    }
}

pub(super) struct LevelPool {
    pub blocks: Blocks<Level>,
}

impl LevelPool {
    pub fn new(limit: usize, reservation: Reservation) -> Result<Self, MarketError> {
        Ok(Self { blocks: Blocks::new(limit, "price levels", reservation)? })
    }

    /// Fetches the levels near the top, where most changes fall.
    #[inline]
    pub fn prefetch(&self, ladder: &Ladder) {
        prefetch::<4, _>(&self.blocks.slots, ladder.start as usize);
    }

    #[inline]
    pub fn levels(&self, ladder: &Ladder) -> &[Level] {
        &self.blocks.slots[ladder.range()]
    }

    #[inline]
    pub fn both_mut(&mut self, sides: &[Ladder; 2]) -> [&mut [Level]; 2] {
        self.blocks
            .slots
            .get_disjoint_mut([sides[0].range(), sides[1].range()])
            .expect("blocks never overlap")
    }

    /// Adds one order to its level, and gives the level's depth.
    #[inline(always)]
    pub fn add(
        &mut self,
        ladder: &mut Ladder,
        side: Side,
        price: i64,
        size: f64,
    ) -> Result<usize, MarketError> {
        match self.search(ladder, side, price) {
            Ok(depth) => {
                let level = &mut self.blocks.slots[ladder.start as usize + depth];
                *level = Level::new(price, exact_sum(level.size, size), level.orders + 1);
                Ok(depth)
            }
            Err(depth) => self.insert(ladder, depth, Level::new(price, size, 1)).map(|()| depth),
        }
    }

    /// Takes `size` and a count of `orders` from a level, which goes with its last order. Gives its depth.
    #[inline(always)]
    pub fn subtract(&mut self, ladder: &mut Ladder, side: Side, price: i64, size: f64, orders: u32) -> usize {
        let depth = match self.search(ladder, side, price) {
            Ok(depth) => depth,
            Err(depth) => return depth,
        };
        let level = &mut self.blocks.slots[ladder.start as usize + depth];
        if level.orders > orders {
            *level = Level::new(price, exact_sum(level.size, -size), level.orders - orders);
        } else {
            self.remove(ladder, depth);
        }
        depth
    }

    /// Puts levels at the end for as long as they belong there and fit, and gives their count. Snapshots and
    /// copied levels arrive best first, so this is all that most of them need.
    #[inline(always)]
    pub fn append(&mut self, ladder: &mut Ladder, side: Side, levels: impl Iterator<Item = Level>) -> usize {
        let Range { start, end } = ladder.range();
        let limit = ((ladder.block + ladder.capacity) as usize).min(start + Limits::LEVELS_PER_SIDE);
        let mut better_rank = self.levels(ladder).last().map_or(i64::MIN, |level| rank(side, level.price));
        let mut count = 0;
        for (slot, level) in self.blocks.slots[end..limit].iter_mut().zip(levels) {
            let own_rank = rank(side, level.price);
            // One comparison finds the sizes that are above 0 and finite.
            if own_rank <= better_rank || level.size.to_bits().wrapping_sub(1) >= f64::MAX.to_bits() {
                break;
            }
            // A book that is told afresh on every tick mostly finds its last level of this depth here.
            slot.overwrite(level);
            better_rank = own_rank;
            count += 1;
        }
        ladder.len += count as u32;
        count
    }

    /// Puts a level in its place, or removes it if its size is 0. Gives its depth and its size before.
    #[inline]
    pub fn set(
        &mut self,
        ladder: &mut Ladder,
        side: Side,
        level: Level,
    ) -> Result<(usize, f64), MarketError> {
        let Level { price, size, .. } = level;
        match self.search(ladder, side, price) {
            Ok(depth) => {
                let before = std::mem::replace(&mut self.blocks.slots[ladder.start as usize + depth], level);
                if size == 0.0 {
                    self.remove(ladder, depth);
                }
                Ok((depth, before.size))
            }
            Err(depth) if size > 0.0 => self.insert(ladder, depth, level).map(|()| (depth, 0.0)),
            Err(depth) => Ok((depth, 0.0)),
        }
    }

    pub fn release(&mut self, ladder: &mut Ladder) {
        self.blocks.give_back(ladder.block, ladder.capacity);
        *ladder = Ladder::default();
    }

    /// The depth of the level at `price`, or else the depth that it would have.
    #[inline(always)]
    pub fn search(&self, ladder: &Ladder, side: Side, price: i64) -> Result<usize, usize> {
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
    pub fn insert(&mut self, ladder: &mut Ladder, depth: usize, level: Level) -> Result<(), MarketError> {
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
            self.blocks.slots.copy_within(start..start + depth, start - 1);
            ladder.start -= 1;
        } else if start + depth < end {
            self.blocks.slots.copy_within(start + depth..end, start + depth + 1);
        }
        ladder.len += 1;
        self.blocks.slots[ladder.start as usize + depth] = level;
        Ok(())
    }

    #[inline]
    fn remove(&mut self, ladder: &mut Ladder, depth: usize) {
        let Range { start, end } = ladder.range();
        if depth < ladder.len as usize / 2 {
            self.blocks.slots.copy_within(start..start + depth, start + 1);
            ladder.start += 1;
        } else {
            self.blocks.slots.copy_within(start + depth + 1..end, start + depth);
        }
        ladder.len -= 1;
    }

    /// Centres the levels in their block, or in one twice the size when it is three quarters full.
    #[cold]
    fn make_room(&mut self, ladder: &mut Ladder) -> Result<(), MarketError> {
        let mut old = *ladder;
        if ladder.len >= ladder.capacity / 4 * 3 {
            let capacity = SMALLEST_BLOCK.max(ladder.capacity * 2);
            ladder.block =
                self.blocks.take(capacity)?.ok_or(MarketError::TooManyLevels { limit: self.blocks.limit })?;
            ladder.capacity = capacity;
        }
        ladder.start = ladder.block + (ladder.capacity - ladder.len) / 2;
        self.blocks.slots.copy_within(old.range(), ladder.start as usize);
        if old.capacity != ladder.capacity {
            self.release(&mut old);
        }
        Ok(())
    }
}

/// A key that rises away from the top of either side. Complementing, unlike negating, cannot overflow.
#[inline]
pub(crate) fn rank(side: Side, price: i64) -> i64 {
    price ^ (side as i64 - 1)
}
