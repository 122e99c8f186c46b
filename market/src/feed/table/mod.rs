//! Rows of cells, from delimited text or from Parquet, and the typed reading of a cell.

mod layout;
mod levels;
mod parquet;
mod parquet_column;
mod record;

use std::fmt::Display;

pub use self::parquet::ParquetRows;
use layout::{Layout, is_numeric, normalise};
pub use levels::LevelColumns;
use parquet_column::Value;
use record::Record;

use super::error::shown;
use super::text::{Clock, Expected, Lines, Number};
use super::{FeedError, Result};

enum Rows {
    Text { lines: Lines, delimiter: u8 },
    Parquet(ParquetRows),
}

pub struct Table {
    rows: Rows,
    /// The columns' names in lower case, with `_` for spaces. Empty if the file has no header.
    pub names: Vec<String>,
    /// A header that comes again, where files were joined, is skipped.
    header_line: Vec<u8>,
    /// The cells that every row must have.
    pub width: usize,
    /// Further cells that a row may have, under empty names at the end of the header.
    unnamed: usize,
    /// The current row of a text file.
    record: Record,
    /// The decimal mark.
    point: u8,
}

impl Table {
    pub fn from_parquet(rows: ParquetRows) -> Self {
        let names: Vec<_> = rows.names().map(|name| normalise(name.as_bytes())).collect();
        Self { width: names.len(), names, ..Self::new(Rows::Parquet(rows)) }
    }

    pub fn from_text(mut lines: Lines) -> Result<Self> {
        let Layout { delimiter, point, width, unnamed, names, header_line } = Layout::find(&mut lines)?;
        Ok(Self { names, header_line, width, unnamed, point, ..Self::new(Rows::Text { lines, delimiter }) })
    }

    fn new(rows: Rows) -> Self {
        Self {
            rows,
            names: Vec::new(),
            header_line: Vec::new(),
            width: 0,
            unnamed: 0,
            record: Record::default(),
            point: b'.',
        }
    }

    /// The first of these names that the header has.
    pub fn find(&self, names: &[&str]) -> Option<usize> {
        names.iter().find_map(|name| self.names.iter().position(|own| own == name))
    }

    /// The one column of this name.
    pub fn require(&self, name: &str) -> Result<usize> {
        match self.names.iter().filter(|own| *own == name).count() {
            0 => Err(self.header_error(format_args!("a column named {name}"))),
            1 => Ok(self.find(&[name]).unwrap_or_default()),
            count => Err(FeedError::new(
                self.name(),
                format_args!("expected one column named {name}, found {count}"),
            )),
        }
    }

    pub fn require_all<const COUNT: usize>(&self, names: [&str; COUNT]) -> Result<[usize; COUNT]> {
        let mut columns = [0; COUNT];
        for (column, name) in columns.iter_mut().zip(names) {
            *column = self.require(name)?;
        }
        Ok(columns)
    }

    /// Moves to the next row that is not blank, if there is one.
    #[inline]
    pub fn advance(&mut self) -> Result<bool> {
        let (lines, delimiter) = match &mut self.rows {
            Rows::Parquet(rows) => return rows.advance(),
            Rows::Text { lines, delimiter } => (lines, *delimiter),
        };
        while lines.advance()? {
            self.record.read(lines, delimiter)?;
            let filled = self.record.filled_len();
            if filled == 0 || lines.line() == self.header_line {
                continue;
            }
            if filled > self.width + self.unnamed || self.record.len() < self.width {
                let found = if filled > self.width { filled } else { self.record.len() };
                return Err(lines.error(format_args!("expected {} cells, found {found}", self.width)));
            }
            return Ok(true);
        }
        Ok(false)
    }

    /// Makes the next `advance` give the current row of a text file again.
    pub fn hold(&mut self) {
        if let Rows::Text { lines, .. } = &mut self.rows {
            lines.hold();
        }
    }

    #[inline]
    pub fn is_drained(&self) -> bool {
        matches!(&self.rows, Rows::Text { lines, .. } if lines.is_drained())
    }

    pub fn is_text(&self) -> bool {
        matches!(self.rows, Rows::Text { .. })
    }

    /// Whether the current row of a text file is the last that is not blank. It may wait for more input.
    #[cold]
    pub fn is_last_line(&mut self) -> bool {
        let Rows::Text { lines, delimiter } = &mut self.rows else { return false };
        let length = lines.line().len();
        let rest = &lines.look_ahead(length + 4 * self.width + 64)[length..];
        rest.iter().all(|byte| byte.is_ascii_whitespace() || byte == delimiter)
    }

    /// A cell without the spaces around it.
    #[inline]
    pub fn text(&self, column: usize) -> &[u8] {
        let (text, length) = self.padded_cell(column);
        text[..length].trim_ascii()
    }

    #[inline(always)]
    fn padded_cell(&self, column: usize) -> (&[u8], usize) {
        let Rows::Parquet(rows) = &self.rows else { return self.record.padded_cell(column) };
        let (cells, row) = rows.cell(column);
        cells.texts().padded_cell(row)
    }

    /// A cell that is stored as a plain number, and so needs no parsing.
    #[inline(always)]
    fn stored(&self, column: usize) -> Option<Value> {
        let Rows::Parquet(rows) = &self.rows else { return None };
        let (cells, row) = rows.cell(column);
        cells.values.get(row).copied().filter(|_| cells.unit_ns.is_none())
    }

    /// Whether a cell is empty, in any of the ways that tools write that.
    #[inline]
    fn is_missing(&self, column: usize) -> bool {
        match self.text(column) {
            [] => true,
            [b'0'..=b'9', ..] => false,
            text => ["nan", "na", "n/a", "#n/a", "<na>", "null", "none"]
                .iter()
                .any(|word| text.eq_ignore_ascii_case(word.as_bytes())),
        }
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
        let number = match self.stored(column) {
            Some(Value::Null) => return Ok(None),
            Some(value) => value.number(),
            None => {
                let (text, length) = self.padded_cell(column);
                Number::parse(text, length, self.point)
            }
        };
        match number {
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
        found
            .map(|&(_, meaning)| meaning)
            .ok_or_else(|| self.cell_error(column, format_args!("{} or {}", words[0].0, words[1].0)))
    }

    #[inline]
    pub fn time(&self, column: usize, clock: &mut Clock) -> Result<i64> {
        if let Rows::Parquet(rows) = &self.rows
            && let (cells, row) = rows.cell(column)
            && let (Some(&Value::Integer(count)), Some(unit_ns)) = (cells.values.get(row), cells.unit_ns)
            && let Some(time_ns) = count.checked_mul(unit_ns)
        {
            return Ok(time_ns);
        }
        let (text, length) = self.padded_cell(column);
        clock.parse(text, length, self.point).map_err(|expected| self.cell_error(column, expected))
    }

    pub fn name(&self) -> &str {
        match &self.rows {
            Rows::Text { lines, .. } => lines.name(),
            Rows::Parquet(rows) => rows.name(),
        }
    }

    /// An error in the current row.
    #[cold]
    pub fn error(&self, problem: impl Display) -> FeedError {
        FeedError::new(self.place(), problem)
    }

    #[cold]
    pub fn cell_error(&self, column: usize, expected: impl Display) -> FeedError {
        let name = self.names.get(column).filter(|name| !name.is_empty());
        let name = name.map_or(String::new(), |name| format!(" ({name:.60})"));
        let place = format!("{}, column {}{name}", self.place(), column + 1);
        FeedError::new(place, format_args!("expected {expected}, found {}", shown(self.text(column))))
    }

    #[cold]
    pub fn header_error(&self, expected: impl Display) -> FeedError {
        let found = match self.names.is_empty() {
            true => "no header".into(),
            false => format!("the header {}", shown(self.names.join(",").as_bytes())),
        };
        FeedError::new(self.name(), format_args!("expected {expected}, found {found}"))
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

    fn place(&self) -> String {
        match &self.rows {
            Rows::Text { lines, .. } => lines.place(),
            Rows::Parquet(rows) => rows.place(),
        }
    }
}
