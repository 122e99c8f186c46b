//! The symbol of a table's row: from its columns, or else from its file's name.

use std::path::Path;

use foldhash::HashMap;

use super::sink::Sink;
use super::table::cursor::Table;
use super::table::folders::without_partitions;
use super::table::names::{self, LOOSE_SYMBOL, SYMBOL, VENUE};
use super::table::uses::Uses;
use crate::decode::error::{FeedError, Result};

pub struct SymbolColumn {
    /// Several if the user has named them all `symbol`. Their cells are joined with spaces.
    columns: Vec<usize>,
    venue_column: Option<usize>,
    is_trusted: bool,
    /// The symbol of a table with no column for it.
    file_symbol: String,
    file_slot: Option<u32>,
    /// Slots by name and venue, and the buffer in which such a key is built.
    known: HashMap<Vec<u8>, Option<u32>>,
    key: Vec<u8>,
}

impl SymbolColumn {
    pub fn require(table: &Table) -> Result<Self> {
        let found = Self::take(table, &mut Uses::new(table));
        if found.columns.is_empty() { Err(table.header_error("a column named symbol")) } else { Ok(found) }
    }

    pub fn find_or_name(table: &Table, uses: &mut Uses, path: &Path, sink: &mut Sink) -> Result<Self> {
        let mut found = Self::take(table, uses);
        if found.columns.is_empty() {
            found.file_symbol = sink.symbol_of_file(&without_partitions(path));
            let slot = sink.output.symbols.slot(found.file_symbol.as_bytes());
            found.file_slot = slot.map_err(|problem| FeedError::new(table.name(), problem))?;
            sink.output
                .account
                .note("no column of the table is known as its symbol, so the file's name gives that");
        }
        Ok(found)
    }

    fn take(table: &Table, uses: &mut Uses) -> Self {
        let is_among = |column: usize, known| names::is_among(table.headings[column].name(), known);
        let best = table.find_known(SYMBOL, |column| uses.is_free(column));
        let columns: Vec<_> = match best {
            Some(column) if table.headings[column].renamed.is_some() && is_among(column, &SYMBOL[..1]) => {
                uses.free().filter(|&column| is_among(column, &SYMBOL[..1])).collect()
            }
            _ => best.into_iter().collect(),
        };
        columns.iter().for_each(|&column| uses.take(column, "symbol"));
        Self {
            columns,
            venue_column: uses.take_known(table, VENUE),
            is_trusted: best.is_some_and(|column| !is_among(column, LOOSE_SYMBOL)),
            file_symbol: String::new(),
            file_slot: None,
            known: HashMap::default(),
            key: Vec::new(),
        }
    }

    pub fn first_column(&self) -> Option<usize> {
        self.columns.first().copied()
    }

    /// Whether a column's name says that it tells every instrument from the others.
    pub fn is_trusted(&self) -> bool {
        self.is_trusted
    }

    /// The current row's slot, or `None` if the filter leaves it out.
    #[inline]
    pub fn slot(&mut self, table: &Table, sink: &mut Sink) -> Result<Option<u32>> {
        let first = match self.columns[..] {
            [] if self.venue_column.is_none() => return Ok(self.file_slot),
            [] => self.file_symbol.as_bytes(),
            [column, ..] => without_guard(table.text(column)),
        };
        if self.columns.len() == 1 && self.venue_column.is_none() {
            return sink.output.symbols.slot(first).map_err(|problem| table.error(problem));
        }
        self.key.clear();
        self.key.extend_from_slice(first);
        for part in
            self.columns.iter().skip(1).map(|&column| table.text(column)).filter(|part| !part.is_empty())
        {
            self.key.push(b' ');
            self.key.extend_from_slice(part);
        }
        let Some(venue) = self.venue_column.map(|column| table.text(column)) else {
            return sink.output.symbols.slot(&self.key).map_err(|problem| table.error(problem));
        };
        let name_length = self.key.len();
        self.key.push(0);
        self.key.extend_from_slice(venue);
        if let Some(&slot) = self.known.get(&self.key) {
            return Ok(slot);
        }
        let name = &self.key[..name_length];
        let full_name = sink.output.symbols.name_at(name, venue);
        let slot =
            sink.output.symbols.qualified_slot(name, &full_name).map_err(|problem| table.error(problem))?;
        self.known.insert(self.key.clone(), slot);
        Ok(slot)
    }
}

/// Drops the apostrophe with which a CSV writer keeps a spreadsheet from running a name as a formula.
#[inline]
fn without_guard(name: &[u8]) -> &[u8] {
    match name {
        [b'\'', rest @ ..]
            if rest.iter().find(|byte| !b" '".contains(byte)).is_some_and(|byte| b"=+-@".contains(byte)) =>
        {
            rest
        }
        _ => name,
    }
}
