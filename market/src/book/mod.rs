//! The books of all of a market's symbols: price levels and, behind them, the resting orders.

mod ladder;
mod orders;

use ladder::{Ladder, LevelPool};
use orders::{Order, OrderList, OrderPool};

use crate::{Anomalies, Event, Kind, Limits, MarketError, PRICE_SCALE, Side};

/// The total resting at one price.
#[derive(Clone, Copy, Debug)]
pub struct Level {
    /// In billionths; see [`PRICE_SCALE`].
    pub price: i64,
    pub size: f64,
    /// NaN until asked for: a tick changes one level, but its features need the logarithms of twenty.
    log_size: f32,
    orders: u32,
}

impl Level {
    fn new(price: i64, size: f64, orders: u32) -> Self {
        Self { price, size, log_size: f32::NAN, orders }
    }

    /// `log1p` of the size.
    #[inline]
    pub(crate) fn log_size(&mut self) -> f32 {
        if self.log_size.is_nan() {
            // In float64 the sum loses nothing that float32 keeps, and `ln` is the faster call.
            self.log_size = (1.0 + self.size).ln() as f32;
        }
        self.log_size
    }
}

/// One symbol's levels, best first.
#[derive(Clone, Copy, Debug, Default)]
pub struct Book<'a> {
    pub bids: &'a [Level],
    pub asks: &'a [Level],
}

impl Book<'_> {
    /// Halfway between the best prices, in currency units.
    pub fn mid(&self) -> Option<f64> {
        let sum = i128::from(self.bids.first()?.price) + i128::from(self.asks.first()?.price);
        Some(sum as f64 / (2 * PRICE_SCALE) as f64)
    }
}

/// Where one symbol's levels and orders lie in the pools.
#[derive(Clone, Copy, Default)]
pub(crate) struct BookHandle {
    sides: [Ladder; 2],
    orders: OrderList,
}

pub(crate) struct Books {
    levels: LevelPool,
    orders: OrderPool,
}

impl Books {
    pub fn new(limits: Limits) -> Result<Self, MarketError> {
        Ok(Self { levels: LevelPool::new(limits.levels)?, orders: OrderPool::new(limits.orders)? })
    }

    pub fn prefault(&mut self) {
        self.levels.prefault();
        self.orders.prefault();
    }

    pub fn live_orders(&self) -> usize {
        self.orders.live()
    }

    #[inline]
    pub fn view(&self, book: &BookHandle) -> Book<'_> {
        Book { bids: self.levels.levels(&book.sides[0]), asks: self.levels.levels(&book.sides[1]) }
    }

    /// The bids and the asks, for features to cache logarithms in.
    #[inline]
    pub fn sides_mut(&mut self, book: &BookHandle) -> [&mut [Level]; 2] {
        self.levels.both_mut(&book.sides)
    }

    /// Applies the part of an event that concerns orders and levels.
    #[inline]
    pub fn apply(
        &mut self,
        book: &mut BookHandle,
        event: &Event,
        anomalies: &mut Anomalies,
    ) -> Result<(), MarketError> {
        let &Event { symbol, order_id, side, price, size, kind, .. } = event;
        if !(0.0..f64::INFINITY).contains(&size)
            && matches!(kind, Kind::Add | Kind::Reduce | Kind::Modify | Kind::Replace | Kind::Level)
        {
            return Err(MarketError::BadSize { size });
        }
        let order = Order { id: order_id, price, size, symbol, side };
        match kind {
            Kind::Add | Kind::Modify => {
                if let Some(index) = self.orders.find(symbol, order_id) {
                    anomalies.duplicate_orders += u64::from(kind == Kind::Add);
                    self.remove(book, index);
                }
                self.add(book, order)?;
            }
            Kind::Reduce | Kind::Delete | Kind::Replace => {
                let Some(index) = self.orders.find(symbol, order_id) else {
                    anomalies.unknown_orders += 1;
                    return Ok(());
                };
                if kind == Kind::Reduce {
                    let Order { side, price, size: resting, .. } = self.orders.get(index);
                    let left = exact_sum(resting, -size);
                    if left > 0.0 {
                        self.orders.resize(index, left);
                        self.levels.subtract(&mut book.sides[side as usize], side, price, size, 0);
                        return Ok(());
                    }
                    anomalies.oversized_reductions += u64::from(left < 0.0);
                }
                let side = self.remove(book, index);
                if kind == Kind::Replace {
                    if let Some(index) = self.orders.find(symbol, event.new_order_id) {
                        anomalies.duplicate_orders += 1;
                        self.remove(book, index);
                    }
                    self.add(book, Order { id: event.new_order_id, side, ..order })?;
                }
            }
            Kind::Level => self.levels.set(&mut book.sides[side as usize], side, price, size)?,
            Kind::Clear => {
                self.orders.remove_all(&mut book.orders, None);
                book.sides.iter_mut().for_each(Ladder::clear);
            }
            Kind::ClearSide => {
                self.orders.remove_all(&mut book.orders, Some(side));
                book.sides[side as usize].clear();
            }
            Kind::Nothing | Kind::Gap | Kind::Halt | Kind::Resume | Kind::Reset => {}
        }
        Ok(())
    }

    /// Gives all of a book's memory back to the pools.
    pub fn release(&mut self, book: &mut BookHandle) {
        self.orders.remove_all(&mut book.orders, None);
        book.sides.iter_mut().for_each(|ladder| self.levels.release(ladder));
    }

    #[inline]
    fn add(&mut self, book: &mut BookHandle, order: Order) -> Result<(), MarketError> {
        if order.size == 0.0 {
            return Ok(());
        }
        self.orders.check_room()?;
        self.levels.add(&mut book.sides[order.side as usize], order.side, order.price, order.size)?;
        self.orders.insert(&mut book.orders, order);
        Ok(())
    }

    #[inline]
    fn remove(&mut self, book: &mut BookHandle, index: u32) -> Side {
        let Order { side, price, size, .. } = self.orders.remove(&mut book.orders, index);
        self.levels.subtract(&mut book.sides[side as usize], side, price, size, 1);
        side
    }
}

/// The sum of two sizes as decimal arithmetic gives it, so that 0.3 - 0.1 - 0.2 leaves no order behind.
#[inline]
fn exact_sum(left: f64, right: f64) -> f64 {
    let sum = left + right;
    if sum == (sum as i64) as f64 { sum } else { round_to_decimals(sum, left.max(right).max(sum)) }
}

/// Keeps the decimals that are sound in a number as large as `largest`: 15 digits in all, and at most 12.
#[cold]
fn round_to_decimals(sum: f64, largest: f64) -> f64 {
    let mut scale = 1e12;
    while scale > 1.0 && largest * scale >= 1e15 {
        scale /= 10.0;
    }
    (sum * scale).round() / scale
}
