//! What each kind of event does to a symbol's orders and levels.

use std::ops::Range;

use super::decimal::exact_sum;
use super::ladder::{Ladder, LevelPool};
use super::level::{Book, Level};
use super::message::{Change, Effect};
use super::order::Order;
use super::order_pool::{OrderPool, Orders};
use crate::event::{Event, Kind, Side};
use crate::limits::{Limits, MarketError};
use crate::memory::Reservation;
use crate::status::Anomalies;

/// Where one symbol's levels and orders lie in the pools.
#[derive(Clone, Copy, Default)]
pub(crate) struct BookHandle {
    sides: [Ladder; 2],
    orders: Orders,
}

impl BookHandle {
    pub fn live_orders(&self) -> usize {
        self.orders.len as usize
    }
}

pub(crate) struct Books {
    levels: LevelPool,
    orders: OrderPool,
    pub effect: Effect,
}

impl Books {
    pub fn new(limits: Limits, reservation: Reservation) -> Result<Self, MarketError> {
        Ok(Self {
            levels: LevelPool::new(limits.levels, reservation)?,
            orders: OrderPool::new(limits, reservation)?,
            effect: Effect::NONE,
        })
    }

    pub fn open_symbols(&mut self, count: usize) {
        self.orders.open_symbols(count);
    }

    pub fn prefault(&mut self) {
        self.levels.blocks.prefault();
        self.orders.prefault();
    }

    pub fn memory(&self) -> impl Iterator<Item = Range<usize>> {
        self.orders.memory().into_iter().chain([self.levels.blocks.memory()])
    }

    /// Enlarges the pools for the most that each of these books can take in its number of events.
    pub fn make_room(&mut self, books: impl Iterator<Item = (BookHandle, usize)>) -> Result<(), MarketError> {
        let mut order_slots = 0;
        let mut level_slots = 0;
        for (book, events) in books {
            order_slots += book.orders.slots_for(events);
            level_slots += book.sides.iter().map(|ladder| ladder.slots_for(events)).sum::<usize>();
        }
        self.orders.blocks.make_room(order_slots)?;
        self.levels.blocks.make_room(level_slots)
    }

    #[inline]
    pub fn prefetch(&self, book: &BookHandle, event: &Event) {
        self.orders.prefetch(&book.orders, event.order_id);
        self.orders.prefetch(&book.orders, event.new_order_id);
        book.sides.iter().for_each(|ladder| self.levels.prefetch(ladder));
    }

    #[inline]
    pub fn view(&self, book: &BookHandle) -> Book<'_> {
        Book { bids: self.side(book, Side::Bid), asks: self.side(book, Side::Ask) }
    }

    #[inline]
    pub fn side(&self, book: &BookHandle, side: Side) -> &[Level] {
        self.levels.levels(&book.sides[side as usize])
    }

    /// The bids and the asks, for features to cache logarithms in.
    #[inline]
    pub fn sides_mut(&mut self, book: &BookHandle) -> [&mut [Level]; 2] {
        self.levels.both_mut(&book.sides)
    }

    pub fn level(&self, book: &BookHandle, side: Side, price: i64) -> Option<Level> {
        let depth = self.levels.search(&book.sides[side as usize], side, price).ok()?;
        Some(self.side(book, side)[depth])
    }

    pub fn order(&self, book: &BookHandle, id: u64) -> Option<Order> {
        self.orders.get(&book.orders, id)
    }

    /// An order's place in the sequence in which [`visit_orders`](Self::visit_orders) meets them.
    pub fn hash_of(&self, id: u64) -> u64 {
        self.orders.hasher.hash(id)
    }

    /// Visits about `count` orders, whose hashes are the next from `start` on, and gives where they end.
    pub fn visit_orders(&self, book: &BookHandle, start: u64, count: usize, visit: impl FnMut(Order)) -> u64 {
        self.orders.visit(&book.orders, start, count, visit)
    }

    /// Puts back a saved order, and leaves the levels alone.
    pub fn restore_order(
        &mut self,
        book: &mut BookHandle,
        symbol: u32,
        order: Order,
    ) -> Result<(), MarketError> {
        self.orders.insert(&mut book.orders, symbol, order).map(drop)
    }

    /// Puts back a saved level, which is worse than all that its side has.
    pub fn restore_level(
        &mut self,
        book: &mut BookHandle,
        side: Side,
        level: Level,
    ) -> Result<(), MarketError> {
        let depth = self.side(book, side).len();
        self.levels.insert(&mut book.sides[side as usize], depth, level)
    }

    /// Gives all of a book's memory back to the pools.
    pub fn release(&mut self, book: &mut BookHandle) {
        self.orders.release(&mut book.orders);
        book.sides.iter_mut().for_each(|ladder| self.levels.release(ladder));
    }

    /// Applies the part of an event that concerns orders and levels, and tells whether it shows that
    /// the book lacks an order. While a book `is_restating`, its changes are no adds or cancels.
    #[inline(always)]
    pub fn apply(
        &mut self,
        book: &mut BookHandle,
        event: &Event,
        is_restating: bool,
        anomalies: &mut Anomalies,
    ) -> Result<bool, MarketError> {
        let &Event { side, price, size, kind, .. } = event;
        self.effect.start_event(is_restating);
        // One comparison finds NaN, the infinities and all that is negative. Only -0 passes for sound.
        if size.to_bits() >= f64::INFINITY.to_bits() && size != 0.0 && kind.has_quantity() {
            return Err(MarketError::BadSize { size });
        }
        match kind {
            Kind::Add | Kind::Modify | Kind::ModifyTraded => {
                if let Some(old) = self.store_order(book, event, event.order_id, side)? {
                    anomalies.duplicate_orders += u64::from(kind == Kind::Add);
                    self.effect.left = self.leave_level(book, old);
                }
                self.join_level(book, side, price, size)?;
            }
            Kind::Reduce | Kind::ReduceTraded | Kind::Fill | Kind::FillAt | Kind::Delete | Kind::Replace => {
                return self.take_from_order(book, event, anomalies);
            }
            Kind::Level | Kind::CountedLevel => self.set_level(book, event, is_restating)?,
            Kind::Clear => {
                self.orders.release(&mut book.orders);
                book.sides.iter_mut().for_each(Ladder::clear);
            }
            Kind::ClearSide => {
                self.orders.remove_side(&mut book.orders, side);
                book.sides[side as usize].clear();
            }
            Kind::Added | Kind::Cancelled => {
                let (Ok(depth) | Err(depth)) = self.levels.search(&book.sides[side as usize], side, price);
                let change =
                    if kind == Kind::Added { &mut self.effect.joined } else { &mut self.effect.left };
                *change = Change { side, price, size, depth };
            }
            Kind::Nothing | Kind::Trade | Kind::UnsignedTrade | Kind::Extra => {}
            Kind::Gap | Kind::Halt | Kind::Resume | Kind::Reset | Kind::KnownTo => {}
        }
        Ok(false)
    }

    /// Applies the first of these events for as long as each is a level of the symbol that belongs at the end
    /// of its side, and is no tick. Gives their count.
    #[inline]
    pub fn append_levels(&mut self, book: &mut BookHandle, symbol: u32, events: &[Event]) -> usize {
        let mut done = 0;
        while let Some(&Event { kind: kind @ (Kind::Level | Kind::CountedLevel), side, .. }) =
            events.get(done)
        {
            let is_alike = |event: &&Event| {
                event.symbol == symbol && event.kind == kind && event.side == side && !event.last
            };
            let levels = events[done..].iter().take_while(is_alike).map(level_of);
            match self.levels.append(&mut book.sides[side as usize], side, levels) {
                0 => break,
                count => done += count,
            }
        }
        done
    }

    #[inline(always)]
    fn set_level(
        &mut self,
        book: &mut BookHandle,
        event: &Event,
        is_restating: bool,
    ) -> Result<(), MarketError> {
        let &Event { side, price, size, .. } = event;
        let ladder = &mut book.sides[side as usize];
        let level = level_of(event);
        if is_restating && self.levels.append(ladder, side, std::iter::once(level)) == 1 {
            return Ok(());
        }
        let (depth, size_before) = self.levels.set(ladder, side, level)?;
        self.effect.left = Change { side, price, size: size_before, depth };
        self.effect.joined = Change { side, price, size, depth };
        Ok(())
    }

    /// Tells whether the event shows that the book lacks an order. Deleting an unknown one does not: some
    /// venues delete orders that never rested, or have been filled.
    #[inline(always)]
    fn take_from_order(
        &mut self,
        book: &mut BookHandle,
        event: &Event,
        anomalies: &mut Anomalies,
    ) -> Result<bool, MarketError> {
        let &Event { order_id, size, kind, .. } = event;
        let Some(place) = self.orders.find(&book.orders, order_id) else {
            anomalies.unknown_orders += 1;
            return Ok(kind != Kind::Delete);
        };
        let order = self.orders.at(place);
        let side = order.side();
        if !matches!(kind, Kind::Delete | Kind::Replace) {
            let price = order.price;
            let remainder = exact_sum(order.size(), -size);
            if remainder > 0.0 {
                *order = Order::new(order_id, side, price, remainder);
                let depth = self.levels.subtract(&mut book.sides[side as usize], side, price, size, 0);
                self.effect.left = Change { side, price, size, depth };
                return Ok(false);
            }
            anomalies.oversized_reductions += u64::from(remainder < 0.0);
        }
        let order = self.orders.remove(&mut book.orders, place);
        self.effect.left = self.leave_level(book, order);
        if kind == Kind::Replace {
            if let Some(duplicate) = self.store_order(book, event, event.new_order_id, side)? {
                anomalies.duplicate_orders += 1;
                self.leave_level(book, duplicate);
            }
            self.join_level(book, side, event.price, size)?;
        }
        Ok(false)
    }

    /// Stores an order of the event's price and size, unless that is 0, and gives the one that had its id.
    #[inline(always)]
    fn store_order(
        &mut self,
        book: &mut BookHandle,
        event: &Event,
        id: u64,
        side: Side,
    ) -> Result<Option<Order>, MarketError> {
        if event.size > 0.0 {
            self.orders.insert(&mut book.orders, event.symbol, Order::new(id, side, event.price, event.size))
        } else {
            Ok(self.orders.find(&book.orders, id).map(|place| self.orders.remove(&mut book.orders, place)))
        }
    }

    #[inline(always)]
    fn join_level(
        &mut self,
        book: &mut BookHandle,
        side: Side,
        price: i64,
        size: f64,
    ) -> Result<(), MarketError> {
        if size > 0.0 {
            let depth = self.levels.add(&mut book.sides[side as usize], side, price, size)?;
            self.effect.joined = Change { side, price, size, depth };
        }
        Ok(())
    }

    #[inline(always)]
    fn leave_level(&mut self, book: &mut BookHandle, order: Order) -> Change {
        let side = order.side();
        let size = order.size();
        let depth = self.levels.subtract(&mut book.sides[side as usize], side, order.price, size, 1);
        Change { side, price: order.price, size, depth }
    }
}

#[inline(always)]
fn level_of(event: &Event) -> Level {
    let orders = match event.kind {
        Kind::CountedLevel => event.order_id.min(Level::UNCOUNTED.into()) as u32,
        _ => Level::UNCOUNTED,
    };
    Level::new(event.price, event.size, orders)
}
