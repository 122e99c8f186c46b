//! The columns that a recipe can ask for: their names, and what each depends on.

use serde::{Deserialize, Serialize};

/// A column, or group of columns, of a feature row. "Basis points" are of the mid's absolute value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Column {
    /// For each level: ask price, ask size, bid price, bid size, as basis points from the mid and `log1p`.
    Levels,
    /// The same four, in currency units and as the feed counts them.
    RawLevels,
    /// Best ask minus best bid, in basis points.
    Spread,
    /// Bid size minus ask size, over their sum, in the recipe's levels.
    Imbalance,
    /// The best prices, each weighted by the other side's size, as basis points from the mid.
    Microprice,
    /// Net size that joined the best bid or left the best ask since the previous row.
    OrderFlowImbalance,
    /// The mid's change since the previous row, in basis points of the earlier mid.
    MidReturn,
    /// `log1p` of the nanoseconds since the previous row, or 0 if time went backwards.
    TimeGap,
    /// The tick's nanoseconds, for time-aware attention: their top 16 bits and two pieces of 24. Never
    /// scaled.
    Time,
    /// Size bought less size sold by aggressors since the previous row.
    TradeFlow,
    /// Size traded since the previous row.
    TradeVolume,
    /// Trades since the previous row.
    TradeCount,
    /// Size added on the bid less the ask since the previous row, within the recipe's levels.
    AddFlow,
    /// The same for size cancelled.
    CancelFlow,
    /// `OrderFlowImbalance` at each of the recipe's levels.
    LevelFlowImbalance,
    /// The latest trade's price in basis points from the mid, and its aggressor's sign.
    LastTrade,
    /// The tick's last add, cancel or trade: its kind, sign, `log1p` of size, and basis points from the mid.
    Event,
    /// The orders at each level, ask and then bid.
    OrderCounts,
    /// Seconds since midnight on the feed's clock.
    TimeOfDay,
}

/// What a column is made of.
#[derive(Clone, Copy, Default)]
pub(super) struct Needs {
    /// All of the recipe's levels, and not only the best.
    pub depth: bool,
    pub trades: bool,
    /// Adds and cancels.
    pub order_flow: bool,
    pub time: bool,
    /// Something that happened before this tick.
    pub past: bool,
    /// It adds up over time, so it can decay.
    pub is_flow: bool,
}

impl Column {
    pub fn needs(self) -> Needs {
        let book = Needs::default();
        let flow = Needs { past: true, is_flow: true, ..book };
        match self {
            Self::Spread | Self::Microprice => book,
            Self::Levels | Self::RawLevels | Self::Imbalance | Self::OrderCounts => {
                Needs { depth: true, ..book }
            }
            Self::Time | Self::TimeOfDay => Needs { time: true, ..book },
            Self::TimeGap => Needs { time: true, past: true, ..book },
            Self::OrderFlowImbalance | Self::MidReturn => flow,
            Self::LevelFlowImbalance => Needs { depth: true, ..flow },
            Self::TradeFlow | Self::TradeVolume | Self::TradeCount => Needs { trades: true, ..flow },
            Self::AddFlow | Self::CancelFlow => Needs { depth: true, order_flow: true, ..flow },
            Self::LastTrade => Needs { trades: true, past: true, ..book },
            Self::Event => Needs { trades: true, order_flow: true, ..book },
        }
    }

    /// The names of its values, and whether they are repeated for each level. None is the name of a book's
    /// column, so no table can be taken for both.
    fn parts(self) -> (&'static [&'static str], bool) {
        match self {
            Self::Levels => (&["ask_bps", "ask_log_size", "bid_bps", "bid_log_size"], true),
            Self::RawLevels => (&["ask_raw_price", "ask_raw_size", "bid_raw_price", "bid_raw_size"], true),
            Self::Spread => (&["spread"], false),
            Self::Imbalance => (&["imbalance"], false),
            Self::Microprice => (&["microprice"], false),
            Self::OrderFlowImbalance => (&["order_flow_imbalance"], false),
            Self::MidReturn => (&["mid_return"], false),
            Self::TimeGap => (&["time_gap"], false),
            Self::Time => (&["time_high", "time_middle", "time_low"], false),
            Self::TradeFlow => (&["trade_flow"], false),
            Self::TradeVolume => (&["trade_volume"], false),
            Self::TradeCount => (&["trade_count"], false),
            Self::AddFlow => (&["add_flow"], false),
            Self::CancelFlow => (&["cancel_flow"], false),
            Self::LevelFlowImbalance => (&["level_flow_imbalance"], true),
            Self::LastTrade => (&["last_trade_bps", "last_trade_sign"], false),
            Self::Event => (&["event_kind", "event_sign", "event_log_size", "event_bps"], false),
            Self::OrderCounts => (&["ask_order_count", "bid_order_count"], true),
            Self::TimeOfDay => (&["time_of_day"], false),
        }
    }

    /// The number of its values, without their decays.
    pub fn width(self, levels: usize) -> usize {
        let (parts, by_level) = self.parts();
        parts.len() * if by_level { levels } else { 1 }
    }

    pub fn names(self, levels: usize) -> Vec<String> {
        match self.parts() {
            (parts, false) => parts.iter().map(|&part| part.into()).collect(),
            (parts, true) => {
                let at_level = |level| parts.iter().map(move |part| format!("{part}_{level}"));
                (1..=levels).flat_map(at_level).collect()
            }
        }
    }
}
