//! Where readers put what they decode.

use std::mem;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use super::carried::Carried;
use super::paths::naming::{FileSymbols, short_name};
use super::row::Row;
use super::stored::ReadControl;
use crate::decode::error::Result;
use crate::decode::output::Output;
use crate::decode::symbols::Symbols;
use crate::event::Event;
use crate::new_day::is_new_day;

/// A batch stays in the second-level cache.
const BATCH_ITEMS: usize = 1024;
/// This many of a row's values take about the room of one event.
const VALUES_AN_EVENT: usize = 8;

/// The next part of a feed: events or ready rows, never both.
#[derive(Clone, Copy, Debug)]
pub struct Batch<'a> {
    /// In the order in which they are to be applied.
    pub events: &'a [Event],
    /// The names of all symbols so far, by slot. New ones are added at the end.
    pub symbols: &'a [String],
    rows: &'a [Row<'static>],
    values: &'a [f32],
}

impl<'a> Batch<'a> {
    /// The ready rows, from a table that holds a model's inputs and no books.
    pub fn rows(&self) -> impl Iterator<Item = Row<'a>> + use<'a> {
        let width = self.values.len().checked_div(self.rows.len()).unwrap_or(1).max(1);
        self.rows.iter().zip(self.values.chunks_exact(width)).map(|(row, values)| Row { values, ..*row })
    }
}

/// What all the files of a feed share, also when they are read side by side.
#[derive(Default)]
pub struct Shared {
    file_symbols: FileSymbols,
    /// A file that is named after one of these, with a date or a counter, holds that member.
    pub basket: Vec<String>,
    /// For a model whose inputs have no names: those of the feed's first table, by which the others are read.
    pub input_names: Vec<String>,
    /// Some files hold the trades of the books in others.
    pub has_trade_files: bool,
    /// Trades come in a stream or in rows of their own, which the recording need not have.
    pub may_lack_trades: bool,
}

#[derive(Default)]
pub struct Sink {
    pub output: Output,
    /// Rows without their values, which are all in `values`.
    rows: Vec<Row<'static>>,
    values: Vec<f32>,
    pub carried: Carried,
    pub shared: Shared,
    /// By slot, the time of the last ready row.
    last_row_ns: Vec<i64>,
    pub control: ReadControl,
}

impl Sink {
    pub fn new(filter: &[String], stop: &Arc<AtomicBool>) -> Self {
        let control = ReadControl { stop: Arc::clone(stop), done: Arc::default() };
        Self {
            output: Output { symbols: Symbols::new(filter), ..Output::default() },
            control,
            ..Self::default()
        }
    }

    /// An empty sink that adds to the same progress.
    pub fn beside(&self) -> Self {
        Self { control: self.control.clone(), ..Self::default() }
    }

    /// Swaps all that belongs to the feed as a whole, and not to one of its recordings.
    pub fn exchange_shared(&mut self, other: &mut Self) {
        mem::swap(&mut self.output.symbols, &mut other.output.symbols);
        mem::swap(&mut self.output.account, &mut other.output.account);
        mem::swap(&mut self.shared, &mut other.shared);
    }

    /// The symbol of a file that names none, by its path.
    pub fn symbol_of_file(&mut self, path: &Path) -> String {
        let name = self.shared.file_symbols.name(path);
        if let Some(short) = short_name(&name) {
            if self.shared.basket.iter().any(|member| member.eq_ignore_ascii_case(short)) {
                return short.into();
            }
            self.output.symbols.add_short_name(&name, short);
        }
        name
    }

    /// Ends the recordings that no reader has taken over, with the ticks that they still owe.
    pub fn settle(&mut self) -> Result<()> {
        self.carried.settle(&mut self.output)
    }

    /// Ready rows pass through no market, so its rule for a new day is applied to them here.
    pub fn mark_new_days(&mut self) {
        if !self.rows.is_empty() {
            self.last_row_ns.resize(self.output.symbols.names.len(), i64::MIN);
        }
        for row in &mut self.rows {
            let previous_ns = mem::replace(&mut self.last_row_ns[row.symbol as usize], row.time_ns);
            row.reset_model |= is_new_day(previous_ns, row.time_ns);
        }
    }

    /// The latest time of any event or row.
    pub fn latest_ns(&self) -> Option<i64> {
        let of_events = self.output.events.iter().map(|event| event.time_ns).max();
        of_events.or_else(|| self.rows.iter().map(|row| row.time_ns).max())
    }

    /// The symbol and the time of the event or row at this place.
    pub fn item(&self, at: usize) -> Option<(u32, i64)> {
        let of_event = self.output.events.get(at).map(|event| (event.symbol, event.time_ns));
        of_event.or_else(|| self.rows.get(at).map(|row| (row.symbol, row.time_ns)))
    }

    /// Adds the event or row that another sink has at this place.
    pub fn copy_item(&mut self, other: &Self, at: usize) {
        if let Some(&event) = other.output.events.get(at) {
            return self.output.events.push(event);
        }
        let width = other.values.len() / other.rows.len();
        self.rows.push(other.rows[at]);
        self.values.extend_from_slice(&other.values[at * width..][..width]);
    }

    pub fn push_row(&mut self, row: Row<'_>) {
        self.rows.push(Row { values: &[], ..row });
        self.values.extend_from_slice(row.values);
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.output.events.len() + self.values.len() / VALUES_AN_EVENT >= BATCH_ITEMS
    }

    pub fn has_tick(&self) -> bool {
        !self.rows.is_empty() || self.output.events.iter().any(|event| event.last)
    }

    pub fn is_empty(&self) -> bool {
        self.output.events.is_empty() && self.rows.is_empty()
    }

    /// Drops what lies beyond `allowed` ticks or rows, and takes the rest from it. Gives the dropped events.
    pub fn keep_ticks(&mut self, allowed: &mut u64) -> Vec<Event> {
        let rows = self.rows.len().min(usize::try_from(*allowed).unwrap_or(usize::MAX));
        self.values.truncate(self.values.len() / self.rows.len().max(1) * rows);
        self.rows.truncate(rows);
        *allowed -= rows as u64;
        let kept = self.output.events.iter().take_while(|event| {
            let is_kept = *allowed > 0;
            *allowed -= u64::from(is_kept && event.last);
            is_kept
        });
        let count = kept.count();
        self.output.events.split_off(count)
    }

    pub fn clear(&mut self) {
        self.output.events.clear();
        self.rows.clear();
        self.values.clear();
    }

    pub fn batch(&self) -> Batch<'_> {
        Batch {
            events: &self.output.events,
            symbols: &self.output.symbols.names,
            rows: &self.rows,
            values: &self.values,
        }
    }
}
