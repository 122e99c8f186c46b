//! A book's levels out of columns of numbers, converted a chunk at a time.
//!
//! Going down a column, the checks become vector instructions. They pass only a side whose levels are sound,
//! in order, and followed by absent ones. Any other row is left to the rules and errors in `levels.rs`.

use super::chunk::{CHUNK_ROWS, ChunkedRows};
use super::floats::price_of_double;
use crate::book::rank;
use crate::event::{Event, Kind, Side};
use crate::vectors::with_wide_vectors;

/// A cache line more than a chunk, so that the cells of a row do not compete for one set of the cache.
const COLUMN_CELLS: usize = CHUNK_ROWS + 8;
/// In place of a row's count of levels.
const UNSOUND: u64 = u64::MAX;

/// One level of one side, in each row of a chunk.
#[derive(Clone)]
struct LevelCells {
    prices: [i64; COLUMN_CELLS],
    sizes: [f64; COLUMN_CELLS],
}

/// One side, in each row of a chunk.
#[derive(Default)]
struct SideCells {
    levels: Vec<LevelCells>,
    /// The levels that each row has, or [`UNSOUND`].
    counts: Vec<u64>,
}

#[derive(Default)]
pub struct StoredLevels {
    /// The number of the first row of the chunk that has been converted.
    first_row: Option<u64>,
    asks: SideCells,
    bids: SideCells,
    /// For the prices and the sizes of columns that are not stored as float64.
    spares: [Vec<f64>; 2],
}

impl StoredLevels {
    /// Adds the current row's levels as events like `base`, and tells whether it could. `columns` has each
    /// level's ask price, ask size, bid price and bid size.
    #[inline]
    pub fn read(
        &mut self,
        rows: &ChunkedRows,
        columns: &[[usize; 4]],
        base: Event,
        events: &mut Vec<Event>,
    ) -> bool {
        let (first_row, row) = rows.position();
        if self.first_row.replace(first_row) != Some(first_row) {
            self.convert(rows, columns);
        }
        let (Some(asks), Some(bids)) = (self.asks.levels_of(row), self.bids.levels_of(row)) else {
            return false;
        };
        let start = events.len();
        let level = Event { kind: Kind::Level, last: false, ..base };
        events.resize(start + asks.len(), Event { side: Side::Ask, ..level });
        events.resize(start + asks.len() + bids.len(), Event { side: Side::Bid, ..level });
        let (ask_events, bid_events) = events[start..].split_at_mut(asks.len());
        for (levels, events) in [(asks, ask_events), (bids, bid_events)] {
            for (cells, event) in levels.iter().zip(events) {
                event.price = cells.prices[row];
                event.size = cells.sizes[row];
            }
        }
        true
    }

    #[inline(never)]
    fn convert(&mut self, rows: &ChunkedRows, columns: &[[usize; 4]]) {
        let asks = columns.iter().map(|&[price, size, ..]| [price, size]);
        let bids = columns.iter().map(|&[.., price, size]| [price, size]);
        self.asks.convert(Side::Ask, rows, asks, &mut self.spares);
        self.bids.convert(Side::Bid, rows, bids, &mut self.spares);
    }
}

impl SideCells {
    #[inline(always)]
    fn levels_of(&self, row: usize) -> Option<&[LevelCells]> {
        self.levels.get(..usize::try_from(self.counts[row]).ok()?)
    }

    /// `columns` has each level's price and size.
    fn convert(
        &mut self,
        side: Side,
        rows: &ChunkedRows,
        columns: impl ExactSizeIterator<Item = [usize; 2]>,
        [spare_prices, spare_sizes]: &mut [Vec<f64>; 2],
    ) {
        self.levels.resize(columns.len(), LevelCells { prices: [0; _], sizes: [0.0; _] });
        self.counts.clear();
        self.counts.resize(CHUNK_ROWS, 0);
        let mut better_ranks = [i64::MIN; CHUNK_ROWS];
        for (depth, (cells, [price_column, size_column])) in (0..).zip(self.levels.iter_mut().zip(columns)) {
            let (Some(prices), Some(sizes)) = (rows.numbers(price_column), rows.numbers(size_column)) else {
                return self.counts.fill(UNSOUND);
            };
            let prices = prices.doubles(spare_prices);
            let sizes = sizes.doubles(spare_sizes);
            cells.sizes[..sizes.len()].copy_from_slice(sizes);
            let level = Level { side, depth, prices, sizes };
            with_wide_vectors(
                #[inline(always)]
                || level.convert(&mut cells.prices, &mut better_ranks, &mut self.counts),
            );
        }
    }
}

/// One level's two columns, with NaN for a null.
struct Level<'a> {
    side: Side,
    depth: u64,
    prices: &'a [f64],
    sizes: &'a [f64],
}

impl Level<'_> {
    /// Writes the prices in billionths, and adds the level to the count of each row that has it.
    #[inline(always)]
    fn convert(&self, billionths: &mut [i64], better_ranks: &mut [i64], counts: &mut [u64]) {
        let cells = self.prices.iter().zip(self.sizes);
        let rows = billionths.iter_mut().zip(better_ranks).zip(counts);
        for ((&price, &size), ((billionths, better_rank), count)) in cells.zip(rows) {
            let is_exact;
            (*billionths, is_exact) = price_of_double(price);
            let own_rank = rank(self.side, *billionths);
            let is_next = (*count == self.depth) & (own_rank > *better_rank);
            let is_sound = is_next & is_exact & (size > 0.0) & (size < f64::INFINITY);
            let is_absent = (size == 0.0) | (price.is_nan() & size.is_nan());
            *better_rank = own_rank;
            *count = if is_sound | is_absent { *count + u64::from(is_sound) } else { UNSOUND };
        }
    }
}
