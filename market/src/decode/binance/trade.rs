//! A trade, and the two streams that tell of it.

use serde::{Deserialize, Serialize};

use super::book::MarketKind;
use crate::event::{Event, Side};

/// Both have every trade, so a book takes its trades from the one that comes first.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum TradeStream {
    Single,
    /// The fills of one order at one price are one trade.
    Aggregated,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct ReportedTrade {
    pub market: MarketKind,
    pub price: i64,
    pub size: f64,
    /// The aggressor sold.
    pub is_sale: bool,
}

impl ReportedTrade {
    /// It is no tick, and counts towards the symbol's next.
    pub fn event(self, symbol: u32, time_ns: i64) -> Event {
        let aggressor = if self.is_sale { Side::Ask } else { Side::Bid };
        Event::trade(symbol, time_ns, Some(aggressor), self.price, self.size).more()
    }
}

pub const TRADES_WITHOUT_BOOK: &str = "of trades that came while their symbol had no book";
