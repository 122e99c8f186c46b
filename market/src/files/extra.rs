//! A recipe's extra columns, from a table that is joined to the feed by time.
//!
//! A tick gets the values of the last row at or before its time, as a gateway's would get those that were
//! last set. The table is held in memory, so that the feed may give its symbols and days in any order.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use foldhash::HashMap;

use super::table::cursor::Table;
use super::table::heading::normalise;
use super::table::memory::MemoryTable;
use super::table::names::SYMBOL;
use super::table::times::TimeColumns;
use super::table::uses::Uses;
use crate::decode::account::{Account, Item};
use crate::decode::error::{FeedError, Result, shown};
use crate::decode::output::Output;
use crate::decode::symbols::Symbols;
use crate::event::{Event, Kind, extra_id};
use crate::new_day::is_time_of_day;

/// A table with a time column, a column for each of the recipe's extras, and optionally a symbol column.
#[derive(Clone)]
pub enum ExtraTable {
    /// A CSV or Parquet file.
    Path(PathBuf),
    /// A table that the caller holds, such as a data frame from Python.
    Memory(Arc<dyn MemoryTable>),
}

impl fmt::Debug for ExtraTable {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Path(path) => path.fmt(formatter),
            Self::Memory(table) => table.name().fmt(formatter),
        }
    }
}

#[derive(Clone, Copy)]
struct TimedRow {
    time_ns: i64,
    /// Of its first value.
    start: usize,
}

/// How far a symbol of the feed has come in its rows.
#[derive(Clone, Default)]
struct Joined {
    /// The place of its rows, once it has had a tick.
    series: Option<usize>,
    /// The count of rows at or before its last tick.
    passed: usize,
    last_ns: i64,
}

pub struct ExtraJoin {
    name: String,
    ids: Vec<u64>,
    values: Vec<f64>,
    /// Each symbol's rows in the order of their times. The first series is empty.
    series: Vec<Vec<TimedRow>>,
    /// By symbol. A table with no symbol column has only the empty name, which stands for all.
    places: HashMap<Vec<u8>, usize>,
    /// By symbol in capitals. `None` where the table spells it in several ways.
    places_in_any_case: HashMap<Vec<u8>, Option<usize>>,
    /// For each named series that is in use, the slot of its symbol.
    owners: HashMap<usize, u32>,
    /// By slot.
    joined: Vec<Joined>,
    /// The buffer in which a batch is built again.
    events: Vec<Event>,
}

impl ExtraJoin {
    pub fn read(mut table: Table, names: &[String], account: &mut Account) -> Result<Self> {
        let mut uses = Uses::new(&table);
        let columns = names.iter().map(|name| table.require(&normalise(name))).collect::<Result<Vec<_>>>()?;
        for &column in &columns {
            table.refuse_raw_bytes(column)?;
            uses.take(column, "an extra column");
        }
        let has_row = table.peek();
        let symbol_column = uses.take_known(&table, SYMBOL);
        let mut times = TimeColumns::find(&table, has_row, &mut uses)?;
        if times.is_empty() {
            return Err(table.header_error("a time column, by which the extra columns are joined"));
        }
        uses.explain(&table, "extra columns", account)?;

        let mut join = Self {
            name: table.name().into(),
            ids: names.iter().map(|name| extra_id(name)).collect(),
            values: Vec::new(),
            series: vec![Vec::new()],
            places: HashMap::default(),
            places_in_any_case: HashMap::default(),
            owners: HashMap::default(),
            joined: Vec::new(),
            events: Vec::new(),
        };
        while table.advance()? {
            let row = TimedRow { time_ns: times.read(&table)?, start: join.values.len() };
            for &column in &columns {
                let value = table.optional_number(column, |number| Ok(number.float()))?;
                join.values.push(
                    value.ok_or_else(|| {
                        table.cell_error(column, "a number (fill the cell, or drop its row)")
                    })?,
                );
            }
            if let Some(column) = symbol_column.filter(|&column| table.text(column).is_empty()) {
                return Err(table.cell_error(column, "a symbol"));
            }
            join.add_row(symbol_column.map_or(b"", |column| table.text(column)), row);
        }
        table.note_possible_cut(account);
        join.series.iter_mut().for_each(|rows| rows.sort_by_key(|row| row.time_ns));
        Ok(join)
    }

    fn add_row(&mut self, symbol: &[u8], row: TimedRow) {
        if !self.places.contains_key(symbol) {
            self.places.insert(symbol.into(), self.series.len());
            let place = self.places_in_any_case.entry(symbol.to_ascii_uppercase());
            place.and_modify(|place| *place = None).or_insert(Some(self.series.len()));
            self.series.push(Vec::new());
        }
        self.series[self.places[symbol]].push(row);
    }

    /// Sets a symbol's extra columns before each tick at which they have changed.
    pub fn join(&mut self, output: &mut Output) -> Result<()> {
        self.joined.resize(output.symbols.names.len(), Joined::default());
        std::mem::swap(&mut self.events, &mut output.events);
        output.events.clear();
        for at in 0..self.events.len() {
            let event = self.events[at];

            if event.last {
                self.set_values(event, output)?;
            }
            output.events.push(event);
        }
        Ok(())
    }

    fn set_values(&mut self, tick: Event, output: &mut Output) -> Result<()> {
        let series =
            self.joined[tick.symbol as usize].series.map_or_else(|| self.find_series(tick, output), Ok)?;
        let rows = &self.series[series];
        let joined = &mut self.joined[tick.symbol as usize];
        let has_new_row = rows.get(joined.passed).is_some_and(|next| next.time_ns <= tick.time_ns);
        let must_set = has_new_row || tick.time_ns < joined.last_ns || joined.series.is_none();
        *joined = Joined { series: Some(series), last_ns: tick.time_ns, ..*joined };
        if !must_set {
            return Ok(());
        }
        joined.passed = rows.partition_point(|row| row.time_ns <= tick.time_ns);
        let start = rows[..joined.passed].last().map(|row| row.start);
        // Before the first row a value is unknown, which makes the tick invalid.
        output.events.extend(self.ids.iter().enumerate().map(|(column, &order_id)| {
            let size = start.map_or(f64::NAN, |start| self.values[start + column]);
            Event { order_id, size, ..Event::new(Kind::Extra, tick.symbol, tick.time_ns).more() }
        }));
        Ok(())
    }

    /// The series of a symbol's name, in any letter case if none is spelt exactly so.
    fn claim_series(&mut self, symbol: u32, symbols: &Symbols) -> Result<Option<usize>> {
        let name = symbols.name(symbol);
        let exact = self.places.get(name).copied();
        let in_any_case = self.places_in_any_case.get(&name.to_ascii_uppercase()).copied();
        let found = match exact.map(Some).or(in_any_case) {
            None => return Ok(None),
            Some(None) => "several that differ only in letter case".into(),
            Some(Some(series)) => match self.owners.insert(series, symbol) {
                None => return Ok(Some(series)),
                Some(other) => format!("one that {} matches too", shown(symbols.name(other))),
            },
        };
        let problem = format!(
            "expected one symbol for the feed's {}, found {found}; spell each symbol as the feed does",
            shown(name)
        );
        Err(FeedError::new(&self.name, problem))
    }

    /// At a symbol's first tick.
    #[cold]
    fn find_series(&mut self, tick: Event, output: &mut Output) -> Result<usize> {
        let name = output.symbols.name(tick.symbol);
        let named = self.claim_series(tick.symbol, &output.symbols)?;
        let Some(series) = named.or(self.places.get(&b""[..]).copied()) else {
            output.account.pass_over(
                Item::Symbol,
                "in the join of extra columns, as their table has no row of",
                name,
            );
            return Ok(0);
        };
        let clock = |time_ns| if is_time_of_day(time_ns) { "times of day" } else { "times with dates" };
        match [tick.time_ns, self.series[series][0].time_ns].map(clock) {
            [expected, found] if expected == found => Ok(series),
            [expected, found] => Err(FeedError::new(
                &self.name,
                format_args!("expected {expected}, as the feed has, found {found}"),
            )),
        }
    }
}
