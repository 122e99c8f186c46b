//! The value of each column, before scaling.

use serde::{Deserialize, Serialize};

use super::{Column, Recipe};
use crate::{Level, PRICE_SCALE};

/// The best level of each side.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Top {
    bid_price: i64,
    ask_price: i64,
    bid_size: f64,
    ask_size: f64,
}

impl Top {
    #[inline]
    pub fn of(bid: &Level, ask: &Level) -> Self {
        Self { bid_price: bid.price, ask_price: ask.price, bid_size: bid.size, ask_size: ask.size }
    }

    #[inline]
    fn twice_mid(&self) -> i128 {
        i128::from(self.bid_price) + i128::from(self.ask_price)
    }

    #[inline]
    fn spread(&self) -> f64 {
        difference(self.ask_price, self.bid_price)
    }

    #[inline]
    fn bps_per_billionth(&self) -> f64 {
        2e4 / to_float(self.twice_mid()).abs()
    }

    /// The order flow of Cont, Kukanov and Stoikov between two ticks.
    fn flow_since(&self, before: &Self) -> f64 {
        let when = |condition: bool, size: f64| if condition { size } else { 0.0 };
        when(self.bid_price >= before.bid_price, self.bid_size)
            - when(self.bid_price <= before.bid_price, before.bid_size)
            - when(self.ask_price <= before.ask_price, self.ask_size)
            + when(self.ask_price >= before.ask_price, before.ask_size)
    }
}

/// What a symbol remembers of its usable ticks, and of those among them that became rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct History {
    pub ticks: u64,
    pub rows: u64,
    /// The next row is the first since a gap or a `Reset` event.
    pub restarted: bool,
    tick_top: Top,
    /// Order flow in the ticks skipped since the previous row.
    skipped_flow: f64,
    row_top: Top,
    row_time_ns: i64,
}

impl History {
    pub fn record_skipped(&mut self, top: Top) {
        self.skipped_flow += top.flow_since(&self.tick_top);
        self.tick_top = top;
        self.ticks += 1;
    }

    #[inline]
    pub fn record_row(&mut self, tick_top: Top, row_time_ns: i64) {
        let (ticks, rows) = (self.ticks + 1, self.rows + 1);
        *self = Self {
            ticks,
            rows,
            restarted: false,
            tick_top,
            skipped_flow: 0.0,
            row_top: tick_top,
            row_time_ns,
        };
    }
}

/// A value of a row: float64 if it is yet to be scaled, and otherwise the model's own float32.
pub(super) trait Cell: Copy + From<f32> {
    fn of(value: f64) -> Self;
}

impl Cell for f32 {
    #[inline]
    fn of(value: f64) -> Self {
        value as f32
    }
}

impl Cell for f64 {
    #[inline]
    fn of(value: f64) -> Self {
        value
    }
}

/// Writes the recipe's columns, all but the time, for a book that has both sides and is not crossed.
#[inline]
pub(super) fn fill<T: Cell>(
    recipe: &Recipe,
    history: &History,
    time_ns: i64,
    bids: &mut [Level],
    asks: &mut [Level],
    row: &mut [T],
) {
    let levels = recipe.0.levels;
    let mut at = 0;
    for &column in &recipe.0.columns {
        if let Column::Levels | Column::RawLevels = column {
            fill_levels(column, bids, asks, row[at..at + 4 * levels].as_chunks_mut().0);
        } else if column != Column::Time {
            row[at] = T::of(single_value(column, levels, history, time_ns, bids, asks));
        }
        at += column.width(levels);
    }
}

/// The values of [`Column::Time`], each of which float32 holds exactly.
#[inline]
pub(super) fn time_pieces(time_ns: i64) -> [f32; 3] {
    [48, 24, 0].map(|shift| (time_ns as u64 >> shift & 0xff_ffff) as f32)
}

// Neither of the next two is inlined: the compiler would work out every kind of column ahead of the loop.
#[inline(never)]
fn fill_levels<T: Cell>(column: Column, bids: &mut [Level], asks: &mut [Level], cells: &mut [[T; 4]]) {
    if column == Column::RawLevels {
        let raw = |level: &mut Level| [level.price as f64 / PRICE_SCALE as f64, level.size].map(T::of);
        fill_side::<0, T>(cells, asks, raw);
        return fill_side::<2, T>(cells, bids, raw);
    }
    let top = Top::of(&bids[0], &asks[0]);
    let (half_spread, to_bps) = (0.5 * top.spread(), top.bps_per_billionth());
    let relative = |level: &mut Level, best: i64, from_mid: f64| {
        [T::of((difference(level.price, best) + from_mid) * to_bps), level.log_size().into()]
    };
    fill_side::<0, T>(cells, asks, |level| relative(level, top.ask_price, half_spread));
    fill_side::<2, T>(cells, bids, |level| relative(level, top.bid_price, -half_spread));
}

#[inline(never)]
fn single_value(
    column: Column,
    levels: usize,
    history: &History,
    time_ns: i64,
    bids: &[Level],
    asks: &[Level],
) -> f64 {
    let top = Top::of(&bids[0], &asks[0]);
    match column {
        Column::Levels | Column::RawLevels | Column::Time => unreachable!("they take several values"),
        Column::Spread => top.spread() * top.bps_per_billionth(),
        Column::Imbalance => {
            let total = |side: &[Level]| side.iter().take(levels).map(|level| level.size).sum();
            imbalance(total(bids), total(asks))
        }
        Column::Microprice => {
            0.5 * top.spread() * imbalance(top.bid_size, top.ask_size) * top.bps_per_billionth()
        }
        // No later return could be taken from a mid of zero, so such a tick must not become a row.
        Column::MidReturn if top.twice_mid() == 0 => f64::NAN,
        Column::OrderFlowImbalance | Column::MidReturn | Column::TimeGap if history.rows == 0 => 0.0,
        Column::OrderFlowImbalance => history.skipped_flow + top.flow_since(&history.tick_top),
        Column::MidReturn => {
            0.5 * to_float(top.twice_mid() - history.row_top.twice_mid())
                * history.row_top.bps_per_billionth()
        }
        Column::TimeGap => (1.0 + time_ns.saturating_sub(history.row_time_ns).max(0) as f64).ln(),
    }
}

/// Prices are subtracted as integers and only then converted.
#[inline]
fn difference(price: i64, from: i64) -> f64 {
    price
        .checked_sub(from)
        .map_or_else(|| to_float(i128::from(price) - i128::from(from)), |exact| exact as f64)
}

/// Writes one side's price and size at `OFFSET` in each level's four cells. An absent level repeats the
/// last price with size 0.
#[inline]
fn fill_side<const OFFSET: usize, T: Cell>(
    cells: &mut [[T; 4]],
    side: &mut [Level],
    values: impl Fn(&mut Level) -> [T; 2],
) {
    let (present, absent) = cells.split_at_mut(side.len().min(cells.len()));
    let mut last_price = T::of(0.0);
    for (cells, level) in present.iter_mut().zip(side) {
        [cells[OFFSET], cells[OFFSET + 1]] = values(level);
        last_price = cells[OFFSET];
    }
    for cells in absent {
        [cells[OFFSET], cells[OFFSET + 1]] = [last_price, T::of(0.0)];
    }
}

fn imbalance(bid_size: f64, ask_size: f64) -> f64 {
    (bid_size - ask_size) / (bid_size + ask_size)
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
