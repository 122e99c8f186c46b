//! A book as its readers see it: price levels, best first.

use bytemuck::Zeroable;
use serde::{Deserialize, Serialize};

use crate::event::sum_in_currency;

/// The total resting at one price.
#[derive(Clone, Copy, Debug, Zeroable, Serialize, Deserialize)]
pub struct Level {
    /// In billionths; see [`PRICE_SCALE`](crate::PRICE_SCALE).
    pub price: i64,
    /// The total of all orders at this price.
    pub size: f64,
    /// NaN until asked for: a tick changes one level, but its features need the logarithms of twenty.
    #[serde(skip, default = "not_yet_known")]
    log_size: f32,
    pub(crate) orders: u32,
}

fn not_yet_known() -> f32 {
    f32::NAN
}

impl Level {
    /// The `orders` of a level whose feed gave no count. No true count is as large.
    pub(crate) const UNCOUNTED: u32 = 1 << 31;

    #[inline]
    pub(crate) fn new(price: i64, size: f64, orders: u32) -> Self {
        Self { price, size, log_size: not_yet_known(), orders }
    }

    /// Becomes another level, but keeps the logarithm that it has worked out if the size is the same.
    #[inline(always)]
    pub(super) fn overwrite(&mut self, level: Self) {
        if self.size != level.size {
            self.size = level.size;
            self.log_size = level.log_size;
        }
        self.price = level.price;
        self.orders = level.orders;
    }

    /// The number of orders at this price, if the feed tells it.
    #[inline]
    pub fn order_count(&self) -> Option<u32> {
        (self.orders < Self::UNCOUNTED).then_some(self.orders)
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

impl Default for Level {
    fn default() -> Self {
        Self::new(0, 0.0, 0)
    }
}

impl PartialEq for Level {
    fn eq(&self, other: &Self) -> bool {
        self.price == other.price && self.size == other.size && self.orders == other.orders
    }
}

/// The best bid and ask of a tick's book. An empty side is all zeros, as are both for a ready row.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Quote {
    /// In billionths; see [`PRICE_SCALE`](crate::PRICE_SCALE).
    pub bid_price: i64,
    /// The total of all orders at the best bid.
    pub bid_size: f64,
    /// In billionths, like `bid_price`.
    pub ask_price: i64,
    /// The total of all orders at the best ask.
    pub ask_size: f64,
}

/// One symbol's levels, best first.
#[derive(Clone, Copy, Debug, Default)]
pub struct Book<'a> {
    /// From the highest price down.
    pub bids: &'a [Level],
    /// From the lowest price up.
    pub asks: &'a [Level],
}

impl Book<'_> {
    /// Halfway between the best prices, in currency units.
    pub fn mid(&self) -> Option<f64> {
        let sum = i128::from(self.bids.first()?.price) + i128::from(self.asks.first()?.price);
        Some(sum_in_currency(sum) / 2.0)
    }

    /// The best level of each side, with zeros for a side that is empty.
    #[inline]
    pub fn quote(&self) -> Quote {
        let best = |side: &[Level]| side.first().map_or((0, 0.0), |level| (level.price, level.size));
        let (bid_price, bid_size) = best(self.bids);
        let (ask_price, ask_size) = best(self.asks);
        Quote { bid_price, bid_size, ask_price, ask_size }
    }
}
