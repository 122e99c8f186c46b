//! One symbol's book apart from any market, and putting it back.

use serde::{Deserialize, Serialize};

use super::apply::Market;
use super::symbol::{Flags, Symbol, WHOLE_DEPTH};
use crate::book::{Level, Order, rank};
use crate::event::Side;
use crate::jumps::FirmMid;
use crate::limits::MarketError;
use crate::status::Status;

/// All that a market holds of one symbol. Floats are kept as their bits, so that any format stores them
/// exactly.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BookState {
    pub(super) head: Head,
    /// Each an id and a value.
    pub(super) extras: Vec<(u64, u64)>,
    /// The bids and the asks, best first.
    pub(super) levels: [Vec<SavedLevel>; 2],
    /// In the order of their ids.
    pub(super) orders: Vec<SavedOrder>,
}

/// The part of a book's state that has a fixed size.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Head {
    last_tick_ns: i64,
    last_mid: u32,
    last_status: Status,
    flags: u8,
    known_to: [i64; 2],
}

impl Head {
    pub fn new(symbol: &Symbol, known_to: Option<&[i64; 2]>) -> Self {
        Self {
            last_tick_ns: symbol.last_tick_ns,
            last_mid: symbol.last_mid.0.to_bits(),
            last_status: symbol.last_status,
            flags: symbol.flags.bits(),
            known_to: *known_to.filter(|_| symbol.is(Flags::LIMITED)).unwrap_or(&WHOLE_DEPTH),
        }
    }
}

/// The price, the size and the count of orders.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct SavedLevel(pub i64, u64, u32);

impl From<Level> for SavedLevel {
    fn from(level: Level) -> Self {
        Self(level.price, level.size.to_bits(), level.orders)
    }
}

/// The id, the price, and the size with its side.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct SavedOrder(pub u64, i64, u64);

impl From<Order> for SavedOrder {
    fn from(order: Order) -> Self {
        Self(order.id, order.price, order.signed_size.to_bits())
    }
}

impl Market {
    /// Makes a slot exactly as the saved one was. After an error it is in a gap.
    pub fn restore(&mut self, symbol: u32, state: &BookState) -> Result<(), MarketError> {
        let slot = self.open_slot(symbol)?;
        self.reset(symbol);
        self.fill_slot(symbol, state).inspect_err(|_| self.symbols[slot].start_gap(&mut self.anomalies))
    }

    fn fill_slot(&mut self, slot: u32, state: &BookState) -> Result<(), MarketError> {
        let symbol = &mut self.symbols[slot as usize];
        for (side, levels) in Side::BOTH.into_iter().zip(&state.levels) {
            if !levels.is_sorted_by(|better, worse| rank(side, better.0) < rank(side, worse.0)) {
                return Err(MarketError::DamagedBook("levels that are out of order"));
            }
            for &SavedLevel(price, size, orders) in levels {
                // Orders may yet be added to it, which must not overflow the count.
                if orders > Level::UNCOUNTED + (Level::UNCOUNTED >> 1) {
                    return Err(MarketError::DamagedBook("an impossible count of orders"));
                }
                let level = Level::new(price, f64::from_bits(size), orders);
                self.books.restore_level(&mut symbol.book, side, level)?;
            }
        }
        for &SavedOrder(id, price, signed_size) in &state.orders {
            let order = Order { id, price, signed_size: f64::from_bits(signed_size) };
            if !(order.size() > 0.0 && order.size().is_finite()) {
                return Err(MarketError::DamagedBook("an order that has no size"));
            }
            self.books.restore_order(&mut symbol.book, slot, order)?;
        }
        for &(id, value) in &state.extras {
            self.extras.set(slot, id, f64::from_bits(value))?;
        }
        let Head { last_tick_ns, last_mid, last_status, flags, known_to } = state.head;
        symbol.flags = Flags::from_bits(flags).ok_or(MarketError::DamagedBook("an unknown flag"))?;
        symbol.last_tick_ns = last_tick_ns;
        symbol.last_mid = FirmMid(f32::from_bits(last_mid));
        symbol.last_status = last_status;
        self.known_to[slot as usize] = known_to;
        Ok(())
    }
}
