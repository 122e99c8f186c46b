//! The refusal of a spreadsheet's row of sums, which would pass for a tick.

use crate::decode::error::Result;
use crate::files::table::cursor::Table;

/// How spreadsheets and pivot tables label a row that sums up the others.
const LABELS: [&str; 8] = ["total", "totals", "grand total", "subtotal", "sum", "average", "mean", "count"];

pub struct TotalsCheck {
    symbol_column: Option<usize>,
    /// Labels that have turned out to be tickers.
    tickers: Vec<Vec<u8>>,
}

impl TotalsCheck {
    pub fn new(symbol_column: Option<usize>) -> Self {
        Self { symbol_column, tickers: Vec::new() }
    }

    /// A label in capitals that is not only on the last line is a ticker.
    #[inline]
    pub fn check(&mut self, table: &mut Table) -> Result<()> {
        if !table.is_text() {
            return Ok(());
        }
        for column in self.symbol_column.into_iter().chain([0]) {
            let label = table.text(column);
            let word = label.strip_suffix(b":").unwrap_or(label);
            if !LABELS.iter().any(|known| word.eq_ignore_ascii_case(known.as_bytes()))
                || self.tickers.iter().any(|ticker| ticker == label)
            {
                continue;
            }
            self.tickers.push(label.into());
            if Some(column) != self.symbol_column
                || !label.iter().all(u8::is_ascii_uppercase)
                || table.is_last_line()
            {
                return Err(table.cell_error(column, "a tick and not a row of totals (delete the row)"));
            }
        }
        Ok(())
    }
}
