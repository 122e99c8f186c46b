//! The values of the columns that come from trades, adds and cancels, and the decays of all flows.
//!
//! A flow is a sum since the previous row, and so 0 in the first. Each half-life `h` adds a value after it,
//! `s = s * 2^(-elapsed / h) + flow`. With half-lives of 1 s and 2 s, a flow of 8 and then, 2 s later, one of 1
//! give the values 8, 8, 8 and then 1, 3, 5.

use super::activity::Activity;
use super::book_columns::Value;
use super::column::Column;
use super::history::History;
use super::layout::Layout;
use super::top::Top;
use crate::book::Message;

/// A smaller decayed value becomes 0. It would soon be a denormal float32, which makes a model slow.
const SMALLEST_DECAYED: f64 = 1e-20;
/// After this many half-lives the largest float32 is below [`SMALLEST_DECAYED`].
const MOST_HALVINGS: f64 = 200.0;

/// What a symbol's flow columns are made from.
pub(super) struct Sources<'a> {
    pub top: Top,
    pub history: &'a History,
    pub activity: &'a Activity,
    pub level_flows: &'a [f64],
    /// As they were in the previous row.
    pub decayed: &'a [f64],
    /// For each half-life, the share that is left since the previous row.
    pub factors: &'a [f64],
}

#[inline]
pub(super) fn decay_factors(layout: &Layout, elapsed_ns: i64, factors: &mut [f64]) {
    for (factor, rate) in factors.iter_mut().zip(&layout.decay_rates) {
        *factor = (-(elapsed_ns as f64 * rate).min(MOST_HALVINGS)).exp2();
    }
}

/// Writes the layout's flow columns, and the decayed values that the symbol keeps if this becomes a row.
#[inline]
pub(super) fn fill<T: Value>(layout: &Layout, sources: Sources<'_>, now_decayed: &mut [f64], row: &mut [T]) {
    let Sources { top, history, activity, level_flows, decayed, factors } = sources;
    let mut writer = FlowWriter { factors, decayed, now_decayed, next: 0 };
    let since_row = |total: f64| if history.rows == 0 { 0.0 } else { total };
    let bps_of = |message: &Message| message.price.map_or(0.0, |price| top.bps_from_mid(price));
    for &(column, at) in &layout.flow_columns {
        let values = &mut row[at..];
        let flow = match column {
            Column::OrderFlowImbalance => history.order_flow_imbalance(&top),
            Column::MidReturn => history.mid_return(&top),
            Column::TradeFlow => since_row(activity.totals.trade_flow),
            Column::TradeVolume => since_row(activity.totals.trade_volume),
            Column::TradeCount => since_row(activity.totals.trade_count),
            Column::AddFlow => since_row(activity.totals.add_flow),
            Column::CancelFlow => since_row(activity.totals.cancel_flow),
            Column::LevelFlowImbalance => {
                for (depth, &flow) in level_flows.iter().enumerate() {
                    writer.write(since_row(flow), &mut values[depth * (1 + factors.len())..]);
                }
                continue;
            }
            Column::LastTrade => {
                let describe = |trade: &Message| [bps_of(trade), trade.sign()];
                write(activity.last_trade.as_ref().map_or([0.0; 2], describe), values);
                continue;
            }
            Column::Event => {
                let describe = |message: &Message| {
                    [
                        f64::from(message.kind as u8),
                        message.sign(),
                        (1.0 + message.size).ln(),
                        bps_of(message),
                    ]
                };
                write(activity.tick_message.as_ref().map_or([0.0; 4], describe), values);
                continue;
            }
            _ => unreachable!("{column:?} comes from the book"),
        };
        writer.write(flow, values);
    }
}

#[inline]
fn write<const COUNT: usize, T: Value>(numbers: [f64; COUNT], values: &mut [T]) {
    values[..COUNT].copy_from_slice(&numbers.map(T::of));
}

/// Goes through a symbol's decayed values as its flows are written.
struct FlowWriter<'a> {
    factors: &'a [f64],
    decayed: &'a [f64],
    now_decayed: &'a mut [f64],
    next: usize,
}

impl FlowWriter<'_> {
    #[inline(always)]
    fn write<T: Value>(&mut self, flow: f64, values: &mut [T]) {
        let count = self.factors.len();
        let before = &self.decayed[self.next..][..count];
        let now = &mut self.now_decayed[self.next..][..count];
        let values = &mut values[..1 + count];
        self.next += count;
        values[0] = T::of(flow);
        for at in 0..count {
            let sum = before[at] * self.factors[at] + flow;
            now[at] = if sum.abs() < SMALLEST_DECAYED { 0.0 } else { sum };
            values[1 + at] = T::of(now[at]);
        }
    }
}
