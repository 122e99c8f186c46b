//! Named columns, and those that every table has.

use anyhow::bail;
use attick::{Quote, Status};
use attick_market::{Anomalies, Feed};

use crate::quotes::{QUOTE_COLUMNS, quote_cells};
use crate::resets::RESET_COLUMNS;
use crate::source::InputNotes;

const TICK_COLUMNS: [&str; 4] = ["symbol", "sequence", "time_ns", "status"];

/// A number that is missing is NaN.
pub enum Column {
    /// Counts and times, as int64.
    Integers(Vec<i64>),
    /// A model's inputs and outputs, as float32.
    Singles(Vec<f32>),
    /// Prices and sizes, as float64.
    Doubles(Vec<f64>),
    /// Yes or no for each row, such as whether the model forgets its history there.
    Flags(Vec<bool>),
    /// Each row's place among the names.
    Names {
        /// For each row, an index into `names`.
        codes: Vec<u32>,
        /// Each distinct text once.
        names: Vec<String>,
    },
}

/// Books, rows or predictions in memory, column by column, as Python is handed them.
pub struct Table {
    /// Each with its name. All have the same length.
    pub columns: Vec<(String, Column)>,
    /// What is to be said of the feed that it was made from.
    pub notes: InputNotes,
}

/// Refuses a name of the user's that a table has a column of its own for. `further` are that table's own.
pub(super) fn check_names(what: &str, names: &[String], further: &[&str]) -> anyhow::Result<()> {
    let ours = [&TICK_COLUMNS, &QUOTE_COLUMNS, further].concat();
    match names.iter().find(|name| ours.contains(&name.as_str())) {
        Some(name) => bail!("expected each {what} to have a name of its own, found {name:?}, which is taken"),
        None => Ok(()),
    }
}

/// What every table says of a tick.
#[derive(Default)]
pub(super) struct Ticks {
    symbols: Vec<u32>,
    sequences: Vec<i64>,
    times_ns: Vec<i64>,
    statuses: Vec<u32>,
    quotes: [Vec<f64>; QUOTE_COLUMNS.len()],
}

impl Ticks {
    #[inline]
    pub fn push(&mut self, symbol: u32, sequence: u64, time_ns: i64, status: Status, quote: &Quote) {
        self.symbols.push(symbol);
        self.sequences.push(sequence as i64);
        self.times_ns.push(time_ns);
        self.statuses.push(status as u32);
        for (column, value) in self.quotes.iter_mut().zip(quote_cells(quote)) {
            column.push(value);
        }
    }

    /// The `further` columns come last.
    pub fn into_table(
        self,
        feed: &Feed,
        anomalies: Anomalies,
        further: impl IntoIterator<Item = (String, Column)>,
    ) -> Table {
        let leading = [
            Column::Names { codes: self.symbols, names: feed.symbols().to_vec() },
            Column::Integers(self.sequences),
            Column::Integers(self.times_ns),
            Column::Names {
                codes: self.statuses,
                names: Status::ALL.map(|status| status.name().into()).into(),
            },
        ];
        let names = TICK_COLUMNS.into_iter().chain(QUOTE_COLUMNS).map(String::from);
        let own = names.zip(leading.into_iter().chain(self.quotes.map(Column::Doubles)));
        Table { columns: own.chain(further).collect(), notes: InputNotes::new(feed, anomalies) }
    }
}

/// Which of the model's streams each row goes to, and whether that stream forgets its history first.
#[derive(Default)]
pub(super) struct Resets {
    streams: Vec<i64>,
    resets: Vec<bool>,
}

impl Resets {
    #[inline]
    pub fn push(&mut self, stream: u32, is_reset: bool) {
        self.streams.push(stream.into());
        self.resets.push(is_reset);
    }

    pub fn into_columns(self) -> impl Iterator<Item = (String, Column)> {
        RESET_COLUMNS
            .map(String::from)
            .into_iter()
            .zip([Column::Integers(self.streams), Column::Flags(self.resets)])
    }
}
