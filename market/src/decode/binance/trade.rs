//! A trade, and the two streams that tell of it.

use serde::{Deserialize, Serialize};

use super::book::MarketKind;
use crate::decode::clock::SECOND_NS;
use crate::decode::error::Decoded;
use crate::event::{Event, Side};

/// How long books may change, with no trade in any symbol, before the gateway is told.
const PATIENCE_MINUTES: i64 = 5;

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

/// Looks out for the first trade of a recording or a connection, which is the only sign that it has them.
#[derive(Default)]
pub struct TradeWatch {
    pub has_seen: bool,
    /// A connection with trades has broken, and no book has told the time since. The wait starts with one.
    pub awaits_book: bool,
    /// The time of the first book, or of the last complaint.
    waiting_since_ns: Option<i64>,
}

impl TradeWatch {
    /// A wait that has begun goes on, or connections that are all brief would never be reported.
    pub fn end_connection(&mut self) {
        if self.has_seen {
            *self = Self { awaits_book: true, ..Self::default() };
        }
    }

    /// `time_ns` is that of the newest book, or 0 if none has had one.
    pub fn complain_if_overdue(&mut self, time_ns: i64) -> Decoded<()> {
        let since_ns = self.waiting_since_ns.filter(|&since_ns| since_ns != 0).unwrap_or(time_ns);
        let is_overdue = time_ns.saturating_sub(since_ns) >= PATIENCE_MINUTES * 60 * SECOND_NS;
        self.waiting_since_ns = Some(if is_overdue { time_ns } else { since_ns });
        if !is_overdue {
            return Ok(());
        }
        Err(format!(
            "expected the trades that the features need, found none in {PATIENCE_MINUTES} minutes of books; \
             subscribe to trade or aggTrade"
        ))
    }
}
