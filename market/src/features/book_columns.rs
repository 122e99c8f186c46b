//! The values of the columns that come from the book and the clock, before scaling.

use super::column::Column;
use super::history::History;
use super::layout::Layout;
use super::top::{Mid, difference};
use crate::book::Level;
use crate::event::price_in_currency;

const SECOND_NS: i64 = 1_000_000_000;
const DAY_NS: i64 = 86_400 * SECOND_NS;
/// Float32 holds any whole number of this many bits.
const TIME_PIECE_BITS: u32 = 24;

/// A value of a row: float64 if it is yet to be scaled, and otherwise the model's own float32.
pub(super) trait Value: Copy + From<f32> {
    fn of(value: f64) -> Self;
}

impl Value for f32 {
    #[inline]
    fn of(value: f64) -> Self {
        value as f32
    }
}

impl Value for f64 {
    #[inline]
    fn of(value: f64) -> Self {
        value
    }
}

/// Writes the layout's book columns, all but the time, for a book that has both sides and is not crossed.
#[inline(always)]
pub(super) fn fill<T: Value>(
    layout: &Layout,
    history: &History,
    time_ns: i64,
    mid: &Mid,
    [bids, asks]: [&mut [Level]; 2],
    row: &mut [T],
) {
    let levels = layout.levels;
    for &(column, at) in &layout.book_columns {
        match column {
            Column::Levels | Column::RawLevels => {
                fill_levels(column, mid, bids, asks, row[at..at + 4 * levels].as_chunks_mut().0)
            }
            Column::OrderCounts => fill_order_counts(bids, asks, row[at..at + 2 * levels].as_chunks_mut().0),
            Column::Time => {}
            _ => row[at] = T::of(single_value(column, levels, history, time_ns, mid, [bids, asks])),
        }
    }
}

/// The values of [`Column::Time`], each of which float32 holds exactly.
#[inline]
pub(super) fn time_pieces(time_ns: i64) -> [f32; 3] {
    [2, 1, 0].map(|piece| (time_ns as u64 >> (piece * TIME_PIECE_BITS) & ((1 << TIME_PIECE_BITS) - 1)) as f32)
}

// None of the next three is inlined: the compiler would work out every kind of column ahead of the loop.
#[inline(never)]
fn fill_levels<T: Value>(
    column: Column,
    mid: &Mid,
    bids: &mut [Level],
    asks: &mut [Level],
    values: &mut [[T; 4]],
) {
    if column == Column::RawLevels {
        let raw = |level: &mut Level| [price_in_currency(level.price), level.size].map(T::of);
        fill_side::<0, T>(values, asks, raw);
        return fill_side::<2, T>(values, bids, raw);
    }
    let top = &mid.top;
    let half_spread = 0.5 * top.spread();
    let to_bps = mid.bps_per_billionth;
    let relative = |level: &mut Level, best: i64, from_mid: f64| {
        [T::of((difference(level.price, best) + from_mid) * to_bps), level.log_size().into()]
    };
    fill_side::<0, T>(values, asks, |level| relative(level, top.ask_price, half_spread));
    fill_side::<2, T>(values, bids, |level| relative(level, top.bid_price, -half_spread));
}

/// An absent level has no orders. One whose feed gave no count makes the row invalid.
#[inline(never)]
fn fill_order_counts<T: Value>(bids: &[Level], asks: &[Level], values: &mut [[T; 2]]) {
    let count = |level: &Level| level.order_count().map_or(f32::NAN, |count| count as f32);
    for (depth, values) in values.iter_mut().enumerate() {
        *values = [asks, bids].map(|side| side.get(depth).map_or(0.0, count).into());
    }
}

#[inline(never)]
fn single_value(
    column: Column,
    levels: usize,
    history: &History,
    time_ns: i64,
    mid: &Mid,
    [bids, asks]: [&[Level]; 2],
) -> f64 {
    let top = &mid.top;
    match column {
        Column::Spread => top.spread() * mid.bps_per_billionth,
        Column::Imbalance => {
            let total = |side: &[Level]| side.iter().take(levels).map(|level| level.size).sum();
            imbalance(total(bids), total(asks))
        }
        Column::Microprice => {
            0.5 * top.spread() * imbalance(top.bid_size, top.ask_size) * mid.bps_per_billionth
        }
        Column::OrderFlowImbalance => history.order_flow_imbalance(top),
        Column::MidReturn => history.mid_return(top),
        Column::TimeGap => (1.0 + history.elapsed_ns(time_ns) as f64).ln(),
        Column::TimeOfDay => time_ns.rem_euclid(DAY_NS) as f64 / SECOND_NS as f64,
        _ => unreachable!("{column:?} is not one value from the book"),
    }
}

/// Writes one side's price and size at `OFFSET` in each level's four values. An absent level repeats the
/// last price with size 0.
#[inline]
fn fill_side<const OFFSET: usize, T: Value>(
    values: &mut [[T; 4]],
    side: &mut [Level],
    price_and_size: impl Fn(&mut Level) -> [T; 2],
) {
    let (present, absent) = values.split_at_mut(side.len().min(values.len()));
    let mut last_price = T::of(0.0);
    for (values, level) in present.iter_mut().zip(side) {
        [values[OFFSET], values[OFFSET + 1]] = price_and_size(level);
        last_price = values[OFFSET];
    }
    for values in absent {
        [values[OFFSET], values[OFFSET + 1]] = [last_price, T::of(0.0)];
    }
}

fn imbalance(bid_size: f64, ask_size: f64) -> f64 {
    (bid_size - ask_size) / (bid_size + ask_size)
}
