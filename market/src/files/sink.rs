//! Where readers put what they decode.

use super::carried::Carried;
use super::stored::ReadControl;
use crate::decode::account::Account;
use crate::decode::symbols::Symbols;
use crate::{Event, Status, is_new_day};

/// A batch stays in the second-level cache.
const BATCH_ITEMS: usize = 1024;

/// One row of model inputs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Row<'a> {
    pub symbol: u32,
    pub time_ns: i64,
    /// In currency units. NaN for a row that came with no book.
    pub mid: f64,
    /// `Ok`, or `Partial` if its book was.
    pub status: Status,
    /// The model must forget its history first: a gap has ended, or a new day has begun.
    pub reset_model: bool,
    /// May hold values that are not finite; such a row is `invalid`.
    pub values: &'a [f32],
}

impl<'a> Row<'a> {
    /// A row that came with no book.
    pub(crate) fn ready(symbol: u32, time_ns: i64, values: &'a [f32]) -> Self {
        Self { symbol, time_ns, mid: f64::NAN, status: Status::Ok, reset_model: false, values }
    }
}

/// The next part of a feed: events or ready rows, never both.
#[derive(Clone, Copy, Debug)]
pub struct Batch<'a> {
    pub events: &'a [Event],
    /// The names of all symbols so far, by slot. New ones are added at the end.
    pub symbols: &'a [String],
    rows: &'a [Row<'static>],
    values: &'a [f32],
}

impl<'a> Batch<'a> {
    pub fn rows(&self) -> impl Iterator<Item = Row<'a>> + use<'a> {
        let width = self.values.len().checked_div(self.rows.len()).unwrap_or(1).max(1);
        self.rows.iter().zip(self.values.chunks_exact(width)).map(|(row, values)| Row { values, ..*row })
    }
}

#[derive(Default)]
pub struct Sink {
    pub events: Vec<Event>,
    /// Rows without their values, which are all in `values`.
    rows: Vec<Row<'static>>,
    values: Vec<f32>,
    pub symbols: Symbols,
    pub account: Account,
    pub carried: Carried,
    /// For a model whose inputs have no names: those of the feed's first table, by which the others are read.
    pub input_names: Vec<String>,
    /// By slot, the time of the last ready row.
    last_row_ns: Vec<i64>,
    /// See [`Progress::done`](super::Progress::done). Shared with the readers under each decompressor.
    pub progress: ReadControl,
}

impl Sink {
    pub fn new(filter: &[String]) -> Self {
        Self { symbols: Symbols::new(filter), ..Self::default() }
    }

    /// An empty sink that adds to the same progress.
    pub fn beside(&self) -> Self {
        Self { progress: self.progress.clone(), ..Self::default() }
    }

    /// Ready rows pass through no market, so its rule for a new day is applied to them here.
    pub fn mark_new_days(&mut self) {
        if !self.rows.is_empty() {
            self.last_row_ns.resize(self.symbols.names.len(), i64::MIN);
        }
        for row in &mut self.rows {
            let previous_ns = std::mem::replace(&mut self.last_row_ns[row.symbol as usize], row.time_ns);
            row.reset_model |= is_new_day(previous_ns, row.time_ns);
        }
    }

    /// The latest time of any event or row.
    pub fn latest_ns(&self) -> Option<i64> {
        let of_events = self.events.iter().map(|event| event.time_ns).max();
        of_events.or_else(|| self.rows.iter().map(|row| row.time_ns).max())
    }

    /// The symbol and the time of the event or row at this place.
    pub fn item(&self, at: usize) -> Option<(u32, i64)> {
        let of_event = self.events.get(at).map(|event| (event.symbol, event.time_ns));
        of_event.or_else(|| self.rows.get(at).map(|row| (row.symbol, row.time_ns)))
    }

    /// Adds the event or row that another sink has at this place.
    pub fn copy_item(&mut self, other: &Self, at: usize) {
        if let Some(&event) = other.events.get(at) {
            return self.events.push(event);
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
        self.events.len() + self.values.len() / 8 >= BATCH_ITEMS
    }

    pub fn has_tick(&self) -> bool {
        !self.rows.is_empty() || self.events.iter().any(|event| event.last)
    }

    pub fn is_empty(&self) -> bool {
        self.events.is_empty() && self.rows.is_empty()
    }

    /// Drops what lies beyond `allowed` ticks or rows, and takes the rest from it.
    pub fn keep_ticks(&mut self, allowed: &mut u64) {
        let rows = self.rows.len().min(usize::try_from(*allowed).unwrap_or(usize::MAX));
        self.values.truncate(self.values.len() / self.rows.len().max(1) * rows);
        self.rows.truncate(rows);
        *allowed -= rows as u64;
        self.events.retain(|event| {
            let kept = *allowed > 0;
            *allowed -= u64::from(kept && event.last);
            kept
        });
    }

    pub fn clear(&mut self) {
        self.events.clear();
        self.rows.clear();
        self.values.clear();
    }

    pub fn batch(&self) -> Batch<'_> {
        Batch { events: &self.events, symbols: &self.symbols.names, rows: &self.rows, values: &self.values }
    }
}
