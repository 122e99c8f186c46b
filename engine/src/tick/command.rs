//! The queues by which a `Control` changes a shard without the shard ever allocating, freeing or waiting.

use std::sync::Arc;
use std::sync::mpsc::SyncSender;

use attick_process::{Footprint, Spans};
use crossbeam_utils::CachePadded;
use rtrb::{Consumer, Producer};

use super::counters::Count;
use super::desk::Desk;
use super::edition::Scorer;
use super::queue::touched_queue;
use super::shard::Seat;
use super::swap::Successor;
use super::{EngineError, SavedState};
use crate::ring::Withdrawal;

pub type SaveReply = SyncSender<Result<SavedState, EngineError>>;

/// A change to a shard. It goes back holding whatever it displaced.
pub enum Order {
    /// Adds a symbol or, with `None`, removes it.
    Seat(usize, Option<Box<Seat>>),
    Reset(usize),
    /// Gives a symbol another state, and ends its part in a swap.
    Replace {
        seat: usize,
        last_tick_ns: Option<i64>,
        scorer: Box<Scorer>,
        successor: Option<Box<Successor>>,
    },
    Save(usize, SaveReply),
    Desk(usize, Option<Box<Desk>>),
    /// Starts copying a symbol's rows for the next model.
    Succeed(usize, Option<Box<Successor>>),
    /// Puts a warmed scorer in place, once it has caught up on the last of `rows`.
    Promote {
        seat: usize,
        scorer: Box<Scorer>,
        rows: Consumer<f32>,
        successor: Option<Box<Successor>>,
    },
}

/// An order on its way.
struct Sent {
    order: Order,
    /// How many events must have been handled before it.
    after_events: u64,
    /// To be completed once the ticks before the order are published.
    withdrawal: Option<Withdrawal>,
}

/// The control's end.
pub struct Outbox {
    /// First, so that it is dropped before the queues.
    _footprint: Footprint,
    orders: Producer<Sent>,
    returns: Consumer<Order>,
    /// Orders sent and not yet back. Both queues can hold them all, so the shard's push never fails.
    in_flight: usize,
    /// The events given to a worker so far; always 0 with no worker.
    pub events_queued: Arc<CachePadded<Count>>,
}

/// The shard's end.
pub struct Inbox {
    orders: Consumer<Sent>,
    returns: Producer<Order>,
}

/// The orders that may be in flight to a shard: enough to add, restore and swap every symbol before the first event.
pub const fn capacity(seats: usize) -> usize {
    4 * seats + 64
}

pub fn connect(seats: usize) -> (Outbox, Inbox) {
    let mut spans = Spans::default();
    let filler = || Sent { order: Order::Reset(0), after_events: 0, withdrawal: None };
    let orders = touched_queue(capacity(seats), filler, &mut spans);
    let returns = touched_queue(capacity(seats), || Order::Reset(0), &mut spans);
    let outbox = Outbox {
        // SAFETY: the outbox holds an end of each queue, and no forked child uses or drops an engine.
        _footprint: unsafe { Footprint::new(spans) },
        orders: orders.0,
        returns: returns.1,
        in_flight: 0,
        events_queued: Arc::default(),
    };
    (outbox, Inbox { orders: orders.1, returns: returns.0 })
}

impl Outbox {
    /// Frees what has come back, and gives the number of orders still out.
    pub fn collect(&mut self) -> usize {
        while self.returns.pop().is_ok() {
            self.in_flight -= 1;
        }
        self.in_flight
    }

    pub fn make_room(&mut self, orders: usize) -> Result<(), EngineError> {
        if self.collect() + orders <= self.orders.buffer().capacity() {
            Ok(())
        } else {
            Err(EngineError::Busy)
        }
    }

    /// Sends an order for which room has been made.
    pub fn send(&mut self, order: Order) {
        self.send_with(order, None);
    }

    /// The same for an order that outdates a symbol's newest prediction.
    pub fn send_with(&mut self, order: Order, withdrawal: Option<Withdrawal>) {
        // What a user asks for takes effect after the events handed in before it. A swap's steps need not wait.
        let after_events = match order {
            Order::Desk(..) | Order::Succeed(..) | Order::Promote { .. } => 0,
            _ => self.events_queued.get(),
        };
        assert!(self.orders.push(Sent { order, after_events, withdrawal }).is_ok(), "room was made");
        self.in_flight += 1;
    }
}

impl Inbox {
    /// How many events must have been handled before the next order, if there is one.
    #[inline]
    pub fn next_due(&self) -> Option<u64> {
        self.orders.peek().ok().map(|sent| sent.after_events)
    }

    pub fn carry_out_next(&mut self, carry_out: impl FnOnce(&mut Order, Option<Withdrawal>)) {
        if let Ok(Sent { mut order, withdrawal, .. }) = self.orders.pop() {
            carry_out(&mut order, withdrawal);
            assert!(self.returns.push(order).is_ok(), "both queues can hold every order in flight");
        }
    }
}
