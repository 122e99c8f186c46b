//! What every recipe remembers of a symbol's usable ticks, and of those among them that became rows.

use serde::{Deserialize, Serialize};

use super::top::Top;

/// Saved states hold these fields by name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct History {
    /// Rows, and ticks that sampling left out. A basket counts them in its first member.
    pub ticks: u64,
    pub rows: u64,
    /// The next row is the first since a gap, a `Reset` event or a long silence.
    pub restarted: bool,
    tick_top: Top,
    /// Order flow in the ticks skipped since the previous row.
    pub skipped_flow: f64,
    row_top: Top,
    pub row_time_ns: i64,
}

impl History {
    /// Takes in a tick's order flow, to be part of a later row.
    #[inline]
    pub fn add_flow(&mut self, top: Top) {
        self.skipped_flow += top.flow_since(&self.tick_top);
        self.tick_top = top;
    }

    #[inline]
    pub fn record_row(&mut self, top: Top, time_ns: i64) {
        *self = Self {
            ticks: self.ticks.wrapping_add(1),
            rows: self.rows.saturating_add(1),
            restarted: false,
            tick_top: top,
            skipped_flow: 0.0,
            row_top: top,
            row_time_ns: time_ns,
        };
    }

    /// The nanoseconds since the previous row. 0 if there is none, or if time went backwards.
    #[inline]
    pub fn elapsed_ns(&self, time_ns: i64) -> i64 {
        if self.rows == 0 { 0 } else { time_ns.saturating_sub(self.row_time_ns).max(0) }
    }

    #[inline]
    pub fn order_flow_imbalance(&self, top: &Top) -> f64 {
        if self.rows == 0 { 0.0 } else { self.skipped_flow + top.flow_since(&self.tick_top) }
    }

    #[inline]
    pub fn mid_return(&self, top: &Top) -> f64 {
        if top.twice_mid() == 0 {
            // No later return could be taken from a mid of zero, so such a tick must not become a row.
            f64::NAN
        } else if self.rows == 0 {
            0.0
        } else {
            top.return_since(&self.row_top)
        }
    }
}
