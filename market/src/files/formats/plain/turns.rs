//! Instruments that take turns in one book, found by what the prices do, whatever their column is called.
//!
//! When such a column returns to a value, the book leaps clear of the row before, and lands about where that
//! value last had it:
//!
//! ```text
//! H4  100.00  101.00
//! M4  105.00  106.00
//! H4  100.25  101.25   <- a leap back
//! ```
//!
//! A label or a flag may change with every real move, but the book then goes on from the row before, and
//! leaps back only by chance. So a column is refused once most of its changes are leaps back. It is cleared
//! once most are not, or once it has many values, and from then on costs nothing.

use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::fast::FixedState;

use crate::decode::levels::by_slot;
use crate::files::table::cursor::Table;
use crate::files::table::names::{self, Hint};

/// A column with more values than this in one symbol measures something.
const MAX_VALUES: usize = 64;
/// A leap back lands this many times nearer to its value's last mid than to the mid of the row before.
const NEARER: f64 = 4.0;
/// About one step in six of a random walk passes for a leap back, so this many in a short run are no chance.
const LEAPS_TO_REFUSE: u64 = 10;
/// Enough at the end of a table that has shown nothing else.
const LEAPS_IN_SHORT_TABLE: u64 = 2;
const OTHER_RETURNS_TO_CLEAR: u64 = 64;

/// A book's best prices.
#[derive(Clone, Copy)]
pub struct BestPrices {
    pub bid: i64,
    pub ask: i64,
}

impl BestPrices {
    fn mid(self) -> f64 {
        0.5 * (self.bid as f64 + self.ask as f64)
    }

    fn is_clear_of(self, other: Self) -> bool {
        self.bid > other.ask || self.ask < other.bid
    }
}

#[derive(Default)]
pub struct Turns {
    watched: Vec<Watched>,
}

struct Watched {
    column: usize,
    name: String,
    /// Numbers under a name like `mid` follow the price, and so would seem to bring it back.
    may_be_numbers: bool,
    history: History,
}

#[derive(Default)]
struct History {
    /// By slot, each value's hash and its last book, the latest first.
    values: Vec<Vec<(u64, BestPrices)>>,
    /// The changes of value, by kind.
    new_values: u64,
    leaps_back: u64,
    other_returns: u64,
}

impl Turns {
    /// The watch on these columns of a new table, going on from the file before.
    pub fn continued(self, table: &Table, columns: impl Iterator<Item = usize>) -> Self {
        let mut earlier: HashMap<_, _> =
            self.watched.into_iter().map(|each| (each.name, each.history)).collect();
        let watched = columns.map(|column| Watched {
            column,
            name: table.names[column].clone(),
            may_be_numbers: names::hint(table.headings[column].name()) != Hint::Measure,
            history: earlier.remove(&table.names[column]).unwrap_or_default(),
        });
        Self { watched: watched.collect() }
    }

    pub fn is_empty(&self) -> bool {
        self.watched.is_empty()
    }

    /// Takes a row and its book, and gives a column that has now shown itself to tell instruments apart.
    pub fn check(&mut self, table: &Table, symbol: u32, quote: BestPrices) -> Option<usize> {
        self.watched.retain_mut(|Watched { column, may_be_numbers, history, .. }| {
            let value = match table.any_number(*column) {
                Some(_) if !*may_be_numbers => return false,
                Some(number) => number.float().to_bits(),
                None => FixedState::default().hash_one(table.text(*column)),
            };
            history.take(symbol as usize, value, quote)
        });
        self.find(|history| {
            let others = history.new_values + history.other_returns;
            history.leaps_back >= LEAPS_TO_REFUSE.max(3 * others)
        })
    }

    /// The same at the end of a table, which may have been too short for `check`.
    pub fn check_end(&self) -> Option<usize> {
        self.find(|history| {
            history.other_returns == 0 && history.leaps_back >= LEAPS_IN_SHORT_TABLE.max(history.new_values)
        })
    }

    fn find(&self, is_suspect: impl Fn(&History) -> bool) -> Option<usize> {
        self.watched.iter().find(|watched| is_suspect(&watched.history)).map(|watched| watched.column)
    }
}

impl History {
    /// Tells whether the column is still in doubt.
    fn take(&mut self, slot: usize, value: u64, quote: BestPrices) -> bool {
        let values = by_slot(&mut self.values, slot);
        let Some(place) = values.iter().position(|&(known, _)| known == value) else {
            self.new_values += u64::from(!values.is_empty());
            values.insert(0, (value, quote));
            return values.len() <= MAX_VALUES;
        };
        if place > 0 {
            let before = values[0].1;
            let distance = |other: BestPrices| (quote.mid() - other.mid()).abs();
            if quote.is_clear_of(before) && NEARER * distance(values[place].1) <= distance(before) {
                self.leaps_back += 1;
            } else {
                self.other_returns += 1;
            }
            values[..=place].rotate_right(1);
        }
        values[0].1 = quote;
        self.other_returns < OTHER_RETURNS_TO_CLEAR.max(self.leaps_back)
    }
}
