//! The best level of each side, and prices as basis points from their mid.

use serde::{Deserialize, Serialize};

use crate::book::Level;

const BPS_IN_ONE: f64 = 1e4;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Top {
    pub bid_price: i64,
    pub ask_price: i64,
    pub bid_size: f64,
    pub ask_size: f64,
}

impl Top {
    #[inline]
    pub fn of(bid: &Level, ask: &Level) -> Self {
        Self { bid_price: bid.price, ask_price: ask.price, bid_size: bid.size, ask_size: ask.size }
    }

    #[inline]
    pub fn twice_mid(&self) -> i128 {
        i128::from(self.bid_price) + i128::from(self.ask_price)
    }

    #[inline]
    pub fn spread(&self) -> f64 {
        difference(self.ask_price, self.bid_price)
    }

    #[inline]
    fn bps_per_billionth(&self) -> f64 {
        2.0 * BPS_IN_ONE / to_float(self.twice_mid()).abs()
    }

    /// The mid's change, in basis points of the earlier mid.
    #[inline]
    pub fn return_since(&self, before: &Self) -> f64 {
        0.5 * to_float(self.twice_mid() - before.twice_mid()) * before.bps_per_billionth()
    }

    /// The order flow of Cont, Kukanov and Stoikov between two ticks.
    #[inline]
    pub fn flow_since(&self, before: &Self) -> f64 {
        let when = |condition: bool, size: f64| if condition { size } else { 0.0 };
        when(self.bid_price >= before.bid_price, self.bid_size)
            - when(self.bid_price <= before.bid_price, before.bid_size)
            - when(self.ask_price <= before.ask_price, self.ask_size)
            + when(self.ask_price >= before.ask_price, before.ask_size)
    }
}

/// The top of a book, with the one division that all its basis points need.
pub(super) struct Mid {
    pub top: Top,
    pub bps_per_billionth: f64,
}

impl Mid {
    /// Of a book that has both sides.
    #[inline(always)]
    pub fn of([bids, asks]: &[&mut [Level]; 2]) -> Self {
        let top = Top::of(&bids[0], &asks[0]);
        Self { top, bps_per_billionth: top.bps_per_billionth() }
    }

    /// How far a price is from the mid, in basis points.
    #[inline]
    pub fn bps_to(&self, price: i64) -> f64 {
        0.5 * to_float(2 * i128::from(price) - self.top.twice_mid()) * self.bps_per_billionth
    }
}

/// Prices are subtracted as integers and only then converted.
#[inline]
pub(super) fn difference(price: i64, from: i64) -> f64 {
    price
        .checked_sub(from)
        .map_or_else(|| to_float(i128::from(price) - i128::from(from)), |exact| exact as f64)
}

/// The same as a cast, which for 128 bits is a slow library call.
#[inline]
fn to_float(value: i128) -> f64 {
    #[cold]
    #[inline(never)]
    fn wide(value: i128) -> f64 {
        value as f64
    }
    i64::try_from(value).map_or_else(|_| wide(value), |narrow| narrow as f64)
}
