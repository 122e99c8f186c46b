//! The resting orders: a table for each symbol, which grows without a stall.
//!
//! A table of its own keeps a busy symbol's orders together in the cache, finds one in a single read, and
//! makes a clear free. When it is half full, a table of twice the size takes over a few homes with each new
//! order:
//!
//! ```text
//! old   [ copied  | still in use          ]
//! new   [ in use              | never written                             ]
//! ```
//!
//! An id's hash says on which side of the line it is, so there is never a second search. The new table is
//! cleared only just ahead of the line, and copied orders stay in the old one, where nobody looks for them.

use std::ops::Range;

use super::blocks::{Blocks, SMALLEST_BLOCK, doublings};
use super::order::Order;
use super::order_table::{HASH_END, IdHasher, OrderTable};
use crate::event::Side;
use crate::limits::{Limits, MarketError};
use crate::memory::{Reservation, addresses, prefault, prefetch, reserve};

/// The homes that move with each new order. They hold about 8 orders, and the old table gets 1/16 fuller.
const HOMES_PER_STEP: u32 = 16;
/// A table that has just doubled is a quarter full, and its smaller forebears add up to as much again.
const SLOTS_PER_ORDER: usize = 8;

/// One symbol's orders.
#[derive(Clone, Copy, Default)]
pub(super) struct Orders {
    table: OrderTable,
    pub len: u32,
    /// While the table grows, 1 more than the place of its [`Growth`]. Otherwise 0.
    growth: u32,
}

impl Orders {
    /// The most slots that this many new orders can make it take from the pool.
    pub fn slots_for(&self, new_orders: usize) -> usize {
        doublings(self.table.capacity, |capacity| self.len as usize + new_orders > capacity / 2)
    }
}

/// How far a table's growth has come.
#[derive(Clone, Copy, Default)]
struct Growth {
    old: OrderTable,
    /// The old table's homes below this are now in the new one.
    moved: u32,
    /// The new table's slots from here on hold rubbish. The one before is unused, so no search reaches them.
    cleared: u32,
}

/// An order's slot, until its symbol's orders next change.
#[derive(Clone, Copy)]
pub(super) struct Place {
    table: OrderTable,
    offset: u32,
}

pub(super) struct OrderPool {
    limit: usize,
    pub blocks: Blocks<Order>,
    /// By symbol.
    growths: Vec<Growth>,
    pub hasher: IdHasher,
}

impl OrderPool {
    pub fn new(limits: Limits, reservation: Reservation) -> Result<Self, MarketError> {
        let slots = limits.orders.saturating_mul(SLOTS_PER_ORDER);
        Ok(Self {
            limit: limits.orders,
            blocks: Blocks::new(slots, "slots for orders", reservation)?,
            growths: reserve(limits.symbols, "symbols")?,
            hasher: IdHasher::new(),
        })
    }

    pub fn open_symbols(&mut self, count: usize) {
        self.growths.resize(count, Growth::default());
    }

    pub fn prefault(&mut self) {
        self.blocks.prefault();
        prefault(&mut self.growths);
    }

    pub fn memory(&self) -> [Range<usize>; 2] {
        [self.blocks.memory(), addresses(&self.growths)]
    }

    #[inline]
    pub fn prefetch(&self, orders: &Orders, id: u64) {
        prefetch::<2, _>(&self.blocks.slots, orders.table.index(orders.table.home(self.hasher.hash(id))));
    }

    #[inline(always)]
    pub fn find(&self, orders: &Orders, id: u64) -> Option<Place> {
        if orders.len == 0 {
            return None;
        }
        let hash = self.hasher.hash(id);
        let table = self.table_of(orders, hash);
        table.search(&self.blocks.slots, id, hash).ok().map(|offset| Place { table, offset })
    }

    pub fn get(&self, orders: &Orders, id: u64) -> Option<Order> {
        self.find(orders, id).map(|place| self.blocks.slots[place.table.index(place.offset)])
    }

    #[inline]
    pub fn at(&mut self, place: Place) -> &mut Order {
        &mut self.blocks.slots[place.table.index(place.offset)]
    }

    /// Stores an order of `symbol`, and gives the one that had its id.
    #[inline(always)]
    pub fn insert(
        &mut self,
        orders: &mut Orders,
        symbol: u32,
        order: Order,
    ) -> Result<Option<Order>, MarketError> {
        let hash = self.hasher.hash(order.id);
        let replaced = if orders.growth == 0 && orders.len < orders.table.capacity / 2 {
            orders.table.put(&mut self.blocks.slots, order, hash)
        } else {
            self.insert_and_grow(orders, symbol, order, hash)?
        };
        orders.len += u32::from(replaced.is_none());
        Ok(replaced)
    }

    #[inline(always)]
    pub fn remove(&mut self, orders: &mut Orders, place: Place) -> Order {
        orders.len -= 1;
        place.table.remove(&mut self.blocks.slots, self.hasher, place.offset)
    }

    pub fn remove_side(&mut self, orders: &mut Orders, side: Side) {
        while orders.growth != 0 {
            self.move_next_homes(orders);
        }
        let table = orders.table;
        for place in (0..table.capacity).map(|offset| Place { table, offset }) {
            while !self.at(place).is_unused() && self.at(place).side() == side {
                self.remove(orders, place);
            }
        }
        if orders.len == 0 {
            self.release(orders);
        }
    }

    #[inline]
    pub fn release(&mut self, orders: &mut Orders) {
        if let Some(&Growth { old, .. }) = self.growth_of(orders) {
            self.blocks.give_back(old.block, old.capacity);
        }
        self.blocks.give_back(orders.table.block, orders.table.capacity);
        *orders = Orders::default();
    }

    /// Visits about `count` orders, whose hashes are the next from `start` on, and gives where they end.
    pub fn visit(&self, orders: &Orders, start: u64, count: usize, mut visit: impl FnMut(Order)) -> u64 {
        if orders.len == 0 || start == HASH_END {
            return HASH_END;
        }
        // By capacity, since a table that has emptied still costs its length to walk.
        let hashes_per_order = 2 * HASH_END / u64::from(orders.table.capacity);
        let end = start.saturating_add(hashes_per_order.saturating_mul(count as u64)).min(HASH_END);
        let growth = self.growth_of(orders).copied();
        let line = growth
            .map_or(HASH_END, |growth| HASH_END / u64::from(growth.old.capacity) * u64::from(growth.moved));
        let old = growth.unwrap_or_default().old;
        for (table, hashes) in [(orders.table, start..end.min(line)), (old, start.max(line)..end)] {
            if hashes.is_empty() {
                continue;
            }
            let mut walk = table.walk(table.home(hashes.start)..table.home(hashes.end - 1) + 1);
            while let Some((order, hash)) = walk.next(&self.blocks.slots, self.hasher) {
                if hashes.contains(&hash) {
                    visit(order);
                }
            }
        }
        end
    }

    #[inline(always)]
    fn growth_of(&self, orders: &Orders) -> Option<&Growth> {
        orders.growth.checked_sub(1).map(|at| &self.growths[at as usize])
    }

    /// The table in which an order with this hash belongs.
    #[inline(always)]
    fn table_of(&self, orders: &Orders, hash: u64) -> OrderTable {
        match self.growth_of(orders) {
            Some(growth) if growth.old.home(hash) >= growth.moved => growth.old,
            _ => orders.table,
        }
    }

    #[cold]
    fn insert_and_grow(
        &mut self,
        orders: &mut Orders,
        symbol: u32,
        order: Order,
        hash: u64,
    ) -> Result<Option<Order>, MarketError> {
        if orders.growth == 0 {
            let capacity = SMALLEST_BLOCK.max(2 * orders.table.capacity);
            let block =
                self.blocks.take(capacity)?.ok_or(MarketError::TooManyOrders { limit: self.limit })?;
            self.growths[symbol as usize] = Growth { old: orders.table, moved: 0, cleared: 0 };
            orders.table = OrderTable { block, capacity };
            orders.growth = symbol + 1;
        }
        self.move_next_homes(orders);
        let replaced = self.table_of(orders, hash).put(&mut self.blocks.slots, order, hash);
        if orders.growth != 0 {
            self.growths[symbol as usize].keep_last_unused(&mut self.blocks.slots, orders.table);
        }
        Ok(replaced)
    }

    fn move_next_homes(&mut self, orders: &mut Orders) {
        let pool = &mut self.blocks.slots[..];
        let new = orders.table;
        let growth = &mut self.growths[orders.growth as usize - 1];
        let old = growth.old;
        let end = old.capacity.min(growth.moved + HOMES_PER_STEP);
        // Each old home becomes two new ones.
        growth.clear_to(pool, new, if end == old.capacity { new.capacity } else { 2 * end + 1 });
        let mut walk = old.walk(growth.moved..end);
        while let Some((order, hash)) = walk.next(pool, self.hasher) {
            new.put(pool, order, hash);
            growth.keep_last_unused(pool, new);
        }
        growth.moved = end;
        if end == old.capacity {
            orders.growth = 0;
            self.blocks.give_back(old.block, old.capacity);
        }
    }
}

impl Growth {
    fn clear_to(&mut self, pool: &mut [Order], new: OrderTable, end: u32) {
        let end = end.clamp(self.cleared, new.capacity);
        pool[new.block as usize..][self.cleared as usize..end as usize].fill(Order::UNUSED);
        self.cleared = end;
    }

    #[inline]
    fn keep_last_unused(&mut self, pool: &mut [Order], new: OrderTable) {
        if !pool[new.index(self.cleared - 1)].is_unused() {
            self.clear_to(pool, new, self.cleared + 1);
        }
    }
}
