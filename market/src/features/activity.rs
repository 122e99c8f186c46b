//! What a symbol remembers of its adds, cancels and trades, and of its place in a basket.

use serde::{Deserialize, Serialize};

use crate::book::{Message, MessageKind};
use crate::status::Status;

/// Sums since the previous row, each named as its column.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Totals {
    pub trade_flow: f64,
    pub trade_volume: f64,
    pub trade_count: f64,
    pub add_flow: f64,
    pub cancel_flow: f64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Activity {
    pub totals: Totals,
    /// The last message since the latest tick, and the one that that tick ended with.
    new_message: Option<Message>,
    pub tick_message: Option<Message>,
    /// The last trade that has a price, and whether it came after the latest tick.
    pub last_trade: Option<Message>,
    is_trade_new: bool,
    /// Of the latest usable tick. A basket keeps that of any member in its first.
    pub tick_time_ns: Option<i64>,
    /// The status of the tick whose levels are kept, and how many bids and asks those are.
    pub kept_status: Option<Status>,
    pub kept_counts: [usize; 2],
    /// There has been a usable tick since the previous row.
    pub has_ticked: bool,
}

impl Activity {
    /// Adds and cancels count if they are within `levels` of the top.
    #[inline(always)]
    pub fn note(&mut self, message: Message, levels: usize) {
        let flow = message.sign() * message.size;
        let flow_in_reach = if (message.depth as usize) < levels { flow } else { 0.0 };
        match message.kind {
            MessageKind::Add => self.totals.add_flow += flow_in_reach,
            MessageKind::Cancel => self.totals.cancel_flow += flow_in_reach,
            MessageKind::Trade => {
                self.totals.trade_flow += flow;
                self.totals.trade_volume += message.size;
                self.totals.trade_count += 1.0;
                if message.price.is_some() {
                    self.last_trade = Some(message);
                    self.is_trade_new = true;
                }
            }
        }
        self.new_message = Some(message);
    }

    #[inline]
    pub fn end_tick(&mut self) {
        self.tick_message = self.new_message.take();
        self.is_trade_new = false;
    }

    /// Forgets the past. The venue event that is under way, and the levels that are kept, are the present.
    pub fn reset(&mut self) {
        self.totals = Totals::default();
        self.has_ticked = false;
        self.last_trade = self.last_trade.filter(|_| self.is_trade_new);
        self.tick_time_ns = None;
    }
}
