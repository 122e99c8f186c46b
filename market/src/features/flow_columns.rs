//! The values of the columns that come from trades, adds and cancels, and the decays of all flows.
//!
//! A flow is a sum since the previous row, and so 0 in the first. Each half-life `h` adds a value after it,
//! `s = s * 2^(-elapsed / h) + flow`. With half-lives of 1 s and 2 s, a flow of 8 and then, 2 s later, one of
//! 1 give the values 8, 8, 8 and then 1, 3, 5.

use super::activity::{Activity, Totals};
use super::book_columns::Value;
use super::history::History;
use super::layout::{Layout, SINGLE_FLOWS};
use super::top::Mid;
use crate::book::Message;

/// A smaller decayed value becomes 0. It would soon be a denormal float32, which makes a model slow.
const SMALLEST_DECAYED: f64 = 1e-20;
/// After this many half-lives the largest float32 is below [`SMALLEST_DECAYED`].
const MOST_HALVINGS: f64 = 200.0;

/// The half-lives that are worked out side by side, as the lanes of one vector.
const LANES: usize = 4;

/// What a symbol's flow columns are made from.
pub(super) struct Sources<'a> {
    pub mid: &'a Mid,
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
/// `flows` is room for one value a flow.
#[inline(always)]
pub(super) fn fill<T: Value>(
    layout: &Layout,
    sources: Sources<'_>,
    flows: &mut [f64],
    now_decayed: &mut [f64],
    row: &mut [T],
) {
    let Sources { mid, history, activity, level_flows, decayed, factors } = sources;
    let Totals { trade_flow, trade_volume, trade_count, add_flow, cancel_flow } = activity.totals;
    let order_flow = history.order_flow_imbalance(&mid.top);
    let single_values: [f64; SINGLE_FLOWS.len()] = [
        order_flow,
        history.mid_return(&mid.top),
        trade_flow,
        trade_volume,
        trade_count,
        add_flow,
        cancel_flow,
    ];
    let (single_flows, flows_by_level) = flows.split_at_mut(layout.single_flows.len());
    let (single_starts, level_starts) = layout.flow_starts.split_at(single_flows.len());
    for ((flow, &place), &start) in single_flows.iter_mut().zip(&layout.single_flows).zip(single_starts) {
        *flow = single_values[place];
        row[start] = T::of(*flow);
    }
    for ((flow, &level_flow), &start) in flows_by_level.iter_mut().zip(level_flows).zip(level_starts) {
        *flow = level_flow;
        row[start] = T::of(level_flow);
    }

    for (group, factors) in factors.chunks(LANES).enumerate() {
        let done = group * LANES;
        let before = &decayed[done * flows.len()..];
        let now = &mut now_decayed[done * flows.len()..];
        let row = &mut row[1 + done..];
        let starts = &layout.flow_starts;
        match *factors {
            [a] => decay([a], flows, before, now, starts, row),
            [a, b] => decay([a, b], flows, before, now, starts, row),
            [a, b, c] => decay([a, b, c], flows, before, now, starts, row),
            [a, b, c, d] => decay([a, b, c, d], flows, before, now, starts, row),
            _ => unreachable!("a group has one to four half-lives"),
        }
    }

    let bps_of = |message: &Message| message.price.map_or(0.0, |price| mid.bps_to(price));
    if let Some(at) = layout.last_trade_at {
        let describe = |trade: &Message| [bps_of(trade), trade.sign()];
        write(activity.last_trade.as_ref().map_or([0.0; 2], describe), &mut row[at..]);
    }
    if let Some(at) = layout.event_at {
        let describe = |message: &Message| {
            [f64::from(message.kind as u8), message.sign(), (1.0 + message.size).ln(), bps_of(message)]
        };
        write(activity.tick_message.as_ref().map_or([0.0; 4], describe), &mut row[at..]);
    }
}

/// Decays every flow by one group of half-lives. `before` and `now` hold each flow's values side by side.
#[inline(always)]
fn decay<const COUNT: usize, T: Value>(
    factors: [f64; COUNT],
    flows: &[f64],
    before: &[f64],
    now: &mut [f64],
    starts: &[usize],
    row: &mut [T],
) {
    let states = before.as_chunks::<COUNT>().0.iter().zip(now.as_chunks_mut::<COUNT>().0);
    for ((&flow, &start), (before, now)) in flows.iter().zip(starts).zip(states) {
        let mut sums = *before;
        for (sum, factor) in sums.iter_mut().zip(factors) {
            *sum = *sum * factor + flow;
            *sum = if sum.abs() < SMALLEST_DECAYED { 0.0 } else { *sum };
        }
        *now = sums;
        write(sums, &mut row[start..]);
    }
}

#[inline(always)]
fn write<const COUNT: usize, T: Value>(numbers: [f64; COUNT], values: &mut [T]) {
    for (value, number) in values[..COUNT].iter_mut().zip(numbers) {
        *value = T::of(number);
    }
}
