//! The symbol of a table's row.

use foldhash::HashMap;

use crate::feed::table::Table;
use crate::feed::{Result, Sink};

pub(super) const SYMBOL_NAMES: [&str; 6] =
    ["symbol", "ticker", "sym", "instrument", "instrument_id", "stock"];
pub(super) const VENUE_NAMES: [&str; 2] = ["exchange", "venue"];

pub(super) struct SymbolColumn {
    pub column: usize,
    venue_column: Option<usize>,
    /// Slots by name and venue, and the buffer in which such a key is built.
    known: HashMap<Vec<u8>, Option<u32>>,
    key: Vec<u8>,
}

impl SymbolColumn {
    pub fn find(table: &Table) -> Option<Self> {
        let (column, venue_column) = (table.find(&SYMBOL_NAMES)?, table.find(&VENUE_NAMES));
        Some(Self { column, venue_column, known: HashMap::default(), key: Vec::new() })
    }

    /// The current row's slot, or `None` if the filter leaves it out.
    #[inline]
    pub fn slot(&mut self, table: &Table, sink: &mut Sink) -> Result<Option<u32>> {
        let name = without_guard(table.text(self.column));
        let Some(venue) = self.venue_column.map(|column| table.text(column)) else {
            return sink.symbols.slot(name).map_err(|problem| table.error(problem));
        };
        self.key.clear();
        [name, b"\0", venue].iter().for_each(|part| self.key.extend_from_slice(part));
        if let Some(&slot) = self.known.get(&self.key) {
            return Ok(slot);
        }
        let full_name = sink.symbols.name_at(name, venue);
        let slot = sink.symbols.qualified_slot(name, &full_name).map_err(|problem| table.error(problem))?;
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
