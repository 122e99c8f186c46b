//! What each kind of event does to a symbol's orders and levels, and what it meant.

use std::ops::Range;

use super::decimal::exact_sum;
use super::ladder::{Ladder, LevelPool};
use super::level::{Book, Level};
use super::message::{Message, MessageKind, Messages};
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
    /// Of the latest event.
    messages: Messages,
}

impl Books {
    pub fn new(limits: Limits, reservation: Reservation) -> Result<Self, MarketError> {
        Ok(Self {
            levels: LevelPool::new(limits.levels, reservation)?,
            orders: OrderPool::new(limits, reservation)?,
            messages: Messages::new(),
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

    #[inline]
    pub fn messages(&self) -> &[Message] {
        self.messages.as_slice()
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

    /// Applies the part of an event that concerns orders, levels and trades, and tells whether it shows that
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
        self.messages.start_event(is_restating);
        if !(0.0..f64::INFINITY).contains(&size) && kind.has_quantity() {
            return Err(MarketError::BadSize { size });
        }
        match kind {
            Kind::Add | Kind::Modify | Kind::ModifyTraded => self.set_order(book, event, anomalies)?,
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
            Kind::Trade => self.messages.trade(Some(side), Some(price), size),
            Kind::UnsignedTrade => self.messages.trade(None, Some(price), size),
            Kind::Added | Kind::Cancelled => {
                let (Ok(depth) | Err(depth)) = self.levels.search(&book.sides[side as usize], side, price);
                let kind = if kind == Kind::Added { MessageKind::Add } else { MessageKind::Cancel };
                self.messages.report(kind, side, price, size, depth);
            }
            Kind::Nothing | Kind::Gap | Kind::Halt | Kind::Resume | Kind::Reset => {}
            Kind::KnownTo | Kind::Extra => {}
        }
        Ok(false)
    }

    #[inline(always)]
    fn set_level(
        &mut self,
        book: &mut BookHandle,
        event: &Event,
        is_restating: bool,
    ) -> Result<(), MarketError> {
        let &Event { side, price, size, .. } = event;
        let orders = match event.kind {
            Kind::CountedLevel => event.order_id.min(Level::UNCOUNTED.into()) as u32,
            _ => Level::UNCOUNTED,
        };
        let ladder = &mut book.sides[side as usize];
        let (depth, size_before) = self.levels.set(ladder, side, Level::new(price, size, orders))?;
        if !is_restating {
            self.messages.change(side, price, size - size_before, depth);
        }
        Ok(())
    }

    /// An order that keeps its price has had the difference added or cancelled. One that moves is a cancel
    /// and an add.
    #[inline(always)]
    fn set_order(
        &mut self,
        book: &mut BookHandle,
        event: &Event,
        anomalies: &mut Anomalies,
    ) -> Result<(), MarketError> {
        let &Event { order_id, side, price, size, kind, .. } = event;
        let is_flow = kind != Kind::ModifyTraded;
        let mut growth = size;
        let mut depth = 0;
        if let Some(old) = self.store_order(book, event, order_id, side)? {
            anomalies.duplicate_orders += u64::from(kind == Kind::Add);
            depth = self.leave_level(book, old);
            if old.side() == side && old.price == price {
                growth -= old.size();
            } else if is_flow {
                self.messages.change(old.side(), old.price, -old.size(), depth);
            }
        }
        if size > 0.0 {
            depth = self.levels.add(&mut book.sides[side as usize], side, price, size)?;
        }
        if is_flow {
            self.messages.change(side, price, growth, depth);
        }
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
        let own_price = (kind == Kind::FillAt).then_some(event.price);
        let is_trade = matches!(kind, Kind::Fill | Kind::FillAt);
        let Some(place) = self.orders.find(&book.orders, order_id) else {
            anomalies.unknown_orders += 1;
            if is_trade {
                self.messages.trade(None, own_price, size);
            }
            return Ok(kind != Kind::Delete);
        };
        let order = *self.orders.at(place);
        let side = order.side();
        let takes_all = matches!(kind, Kind::Delete | Kind::Replace);
        let left = if takes_all { 0.0 } else { exact_sum(order.size(), -size) };
        let taken;
        let depth;
        if left > 0.0 {
            *self.orders.at(place) = Order::new(order_id, side, order.price, left);
            taken = size;
            depth = self.levels.subtract(&mut book.sides[side as usize], side, order.price, size, 0);
        } else {
            anomalies.oversized_reductions += u64::from(left < 0.0);
            self.orders.remove(&mut book.orders, place);
            taken = order.size();
            depth = self.leave_level(book, order);
        }
        if is_trade {
            self.messages.trade(Some(side.opposite()), own_price.or(Some(order.price)), size);
        } else if kind != Kind::ReduceTraded {
            self.messages.change(side, order.price, -taken, depth);
        }
        if kind == Kind::Replace {
            self.rest_replacement(book, event, side, anomalies)?;
        }
        Ok(false)
    }

    #[inline(always)]
    fn rest_replacement(
        &mut self,
        book: &mut BookHandle,
        event: &Event,
        side: Side,
        anomalies: &mut Anomalies,
    ) -> Result<(), MarketError> {
        let &Event { new_order_id, price, size, .. } = event;
        if let Some(duplicate) = self.store_order(book, event, new_order_id, side)? {
            anomalies.duplicate_orders += 1;
            self.leave_level(book, duplicate);
        }
        if size > 0.0 {
            let depth = self.levels.add(&mut book.sides[side as usize], side, price, size)?;
            self.messages.change(side, price, size, depth);
        }
        Ok(())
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

    /// Gives the depth of the level that the order left.
    #[inline(always)]
    fn leave_level(&mut self, book: &mut BookHandle, order: Order) -> usize {
        let side = order.side();
        self.levels.subtract(&mut book.sides[side as usize], side, order.price, order.size(), 1)
    }
}
