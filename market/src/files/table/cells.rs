//! The typed reading of a cell in a table's current row.

use super::chunk::ColumnType;
use super::cursor::{Rows, Table};
use super::layout::is_numeric;
use super::values::Value;
use crate::decode::clock::{Clock, DAY_NS};
use crate::decode::error::{FeedError, Result};
use crate::decode::number::{Expected, Number};

pub const TRUTH_WORDS: &[(&str, bool)] = &[("false", false), ("true", true), ("0", false), ("1", true)];

impl Table {
    /// A cell that is stored as a plain number, and so needs no parsing.
    #[inline(always)]
    fn stored(&self, column: usize) -> Option<Value> {
        let Rows::Chunks(rows) = &self.rows else { return None };
        rows.number(column)
    }

    /// Whether a cell is empty, in any of the ways that tools write that.
    #[inline]
    pub fn is_missing(&self, column: usize) -> bool {
        if matches!(self.stored(column), Some(Value::Null)) {
            return true;
        }
        match self.text(column) {
            [] => true,
            [b'0'..=b'9', ..] => false,
            text => ["nan", "na", "n/a", "#n/a", "<na>", "null", "none"]
                .iter()
                .any(|word| text.eq_ignore_ascii_case(word.as_bytes())),
        }
    }

    /// `None` for a cell that holds anything but a number.
    #[inline(always)]
    pub fn any_number(&self, column: usize) -> Option<Number> {
        if let Some(value) = self.stored(column) {
            return value.number();
        }
        let (text, length) = self.padded_cell(column);
        Number::parse(text, length, self.point)
    }

    /// Reads a cell as a number and converts it.
    #[inline(always)]
    pub fn number<T>(
        &self,
        column: usize,
        convert: impl FnOnce(Number) -> std::result::Result<T, Expected>,
    ) -> Result<T> {
        self.optional_number(column, convert)?.ok_or_else(|| self.number_error(column))
    }

    /// The same for a cell that may be missing.
    #[inline(always)]
    pub fn optional_number<T>(
        &self,
        column: usize,
        convert: impl FnOnce(Number) -> std::result::Result<T, Expected>,
    ) -> Result<Option<T>> {
        match self.any_number(column) {
            Some(number) => convert(number).map(Some).map_err(|expected| self.cell_error(column, expected)),
            None if self.is_missing(column) => Ok(None),
            None => Err(self.number_error(column)),
        }
    }

    /// A model's input. A missing or infinite value is not damage: it makes the row `invalid`.
    #[inline]
    pub fn input(&self, column: usize) -> Result<f32> {
        if let Some(value) = self.stored(column) {
            return Ok(value.single());
        }
        let value = self.optional_number(column, |number| Ok(number.float() as f32));
        value.map(|value| value.unwrap_or(f32::NAN)).or_else(|error| {
            let special = str::from_utf8(self.text(column)).ok().and_then(|text| text.parse::<f32>().ok());
            special.filter(|value| !value.is_finite()).ok_or(error)
        })
    }

    /// The meaning of a cell that holds one of these words, in any letter case.
    #[inline]
    pub fn word<T: Copy>(&self, column: usize, words: &[(&str, T)]) -> Result<T> {
        let found = words.iter().find(|(word, _)| self.text(column).eq_ignore_ascii_case(word.as_bytes()));
        found.map(|&(_, meaning)| meaning).ok_or_else(|| {
            let known: Vec<_> = words.iter().map(|(word, _)| *word).collect();
            self.cell_error(column, known.join(" or "))
        })
    }

    #[inline]
    pub fn time(&self, column: usize, clock: &mut Clock) -> Result<i64> {
        if let Rows::Chunks(rows) = &self.rows
            && let (cells, row) = rows.cell(column)
            && let Some(Value::Integer(count)) = cells.values.get(row)
            && let Some(unit_ns) =
                if cells.kind == ColumnType::Numbers { clock.unit_ns() } else { cells.unit_ns() }
            && let Some(time_ns) = count.checked_mul(unit_ns)
        {
            return Ok(time_ns);
        }
        let (text, length) = self.padded_cell(column);
        clock.parse(text, length, self.point).map_err(|expected| self.time_error(column, expected))
    }

    /// Whether a column has the type of a date or a time.
    pub fn is_stored_as_time(&self, column: usize) -> bool {
        matches!(&self.rows, Rows::Chunks(rows) if rows.cell(column).0.unit_ns().is_some())
    }

    /// Whether a cell can only be a time, with or without a date. A number or a bare date could be an id.
    pub fn holds_time(&self, column: usize) -> bool {
        let has_clock = match &self.rows {
            Rows::Chunks(rows) if rows.cell(column).0.unit_ns().is_some_and(|unit_ns| unit_ns < DAY_NS) => {
                true
            }
            _ => self.text(column).contains(&b':'),
        };
        has_clock && self.time(column, &mut Clock::default()).is_ok()
    }

    /// Fails for a column of bytes with no type, which may look like digits by chance.
    pub fn refuse_raw_bytes(&self, column: usize) -> Result<()> {
        if self.is_stored_as(column, ColumnType::RawBytes) {
            let title = self.title(column);
            let problem =
                format!("expected numbers in the column {title}, found raw bytes (save them as numbers)");
            return Err(FeedError::new(self.name(), problem));
        }
        Ok(())
    }

    fn is_stored_as(&self, column: usize, kind: ColumnType) -> bool {
        matches!(&self.rows, Rows::Chunks(rows) if rows.cell(column).0.kind == kind)
    }

    #[cold]
    fn time_error(&self, column: usize, expected: Expected) -> FeedError {
        match self.is_stored_as(column, ColumnType::Periods) {
            true => self.cell_error(column, "a time, and not a pandas period (convert it with to_timestamp)"),
            false => self.cell_error(column, expected),
        }
    }

    #[cold]
    fn number_error(&self, column: usize) -> FeedError {
        let text = self.text(column);
        match is_numeric(text) && text.iter().any(|byte| b",. '".contains(byte) && *byte != self.point) {
            true => self.cell_error(
                column,
                format_args!(
                    "a number with no thousands separator and {:?} as its decimal mark",
                    self.point as char
                ),
            ),
            false => self.cell_error(column, "a number"),
        }
    }
}
