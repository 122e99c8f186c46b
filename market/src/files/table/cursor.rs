//! A table with a current row, whose cells come from delimited text or from chunks of columns.

use std::fmt::Display;

use super::chunk::ChunkedRows;
use super::heading::{Heading, normalise};
use super::layout::Layout;
use super::record::{Record, Splitter};
use crate::decode::account::Account;
use crate::decode::error::{FeedError, Result, shown};
use crate::files::lines::Lines;

pub enum Rows {
    Text { lines: Lines, splitter: Splitter },
    Chunks(ChunkedRows),
}

pub struct Table {
    pub(super) rows: Rows,
    /// Empty if the file has no header.
    pub headings: Vec<Heading>,
    /// The name of each heading, in lower case and with `_` for spaces.
    pub names: Vec<String>,
    /// A header that comes again, where files were joined, is skipped.
    header_line: Vec<u8>,
    /// The cells that every row must have. The columns that come from folders follow them.
    pub width: usize,
    /// Further cells that a row may have, under empty names at the end of the header.
    unnamed: usize,
    /// The current row of a text file.
    pub(super) record: Record,
    /// What the folders add to each such row.
    pub(super) folder_cells: Vec<Vec<u8>>,
    /// The decimal mark.
    pub(super) point: u8,
    /// What the next `advance` is to give, if `peek` has done its work already.
    peeked: Option<Result<bool>>,
}

impl Table {
    pub fn from_chunks(rows: ChunkedRows) -> Self {
        let headings: Vec<_> = rows.names.iter().map(|name| Heading::new(name.as_bytes())).collect();
        Self { width: headings.len(), ..Self::new(Rows::Chunks(rows), headings) }
    }

    pub fn from_text(mut lines: Lines) -> Result<Self> {
        let Layout { delimiter, point, width, unnamed, headings, header_line } = Layout::find(&mut lines)?;
        let rows = Rows::Text { lines, splitter: Splitter::new(delimiter) };
        Ok(Self { header_line, width, unnamed, point, ..Self::new(rows, headings) })
    }

    fn new(rows: Rows, headings: Vec<Heading>) -> Self {
        Self {
            rows,
            names: headings.iter().map(|heading| normalise(heading.name())).collect(),
            headings,
            peeked: None,
            header_line: Vec::new(),
            width: 0,
            unnamed: 0,
            record: Record::default(),
            folder_cells: Vec::new(),
            point: b'.',
        }
    }

    /// A cell without the spaces around it.
    #[inline]
    pub fn text(&self, column: usize) -> &[u8] {
        let (text, length) = self.padded_cell(column);
        text[..length].trim_ascii()
    }

    #[inline(always)]
    pub(super) fn padded_cell(&self, column: usize) -> (&[u8], usize) {
        let Rows::Chunks(rows) = &self.rows else { return self.record.padded_cell(column) };
        let (cells, row) = rows.cell(column);
        cells.texts().padded_cell(row)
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
        if let Some(outcome) = self.peeked.take() {
            return outcome;
        }
        let (lines, splitter) = match &mut self.rows {
            Rows::Chunks(rows) => return rows.advance(),
            Rows::Text { lines, splitter } => (lines, splitter),
        };
        while lines.advance()? {
            splitter.read(lines, &mut self.record)?;
            let filled = self.record.filled_len();
            if filled == 0 || lines.line() == self.header_line {
                continue;
            }
            if filled > self.width + self.unnamed || self.record.len() < self.width {
                let found = if filled > self.width { filled } else { self.record.len() };
                return Err(lines.error(format_args!("expected {} cells, found {found}", self.width)));
            }
            self.record.truncate(self.width);
            self.folder_cells.iter().for_each(|cell| self.record.push(cell));
            return Ok(true);
        }
        Ok(false)
    }

    /// Moves to the next row if there is a sound one, but leaves it, or its error, for the next `advance`.
    pub fn peek(&mut self) -> bool {
        let outcome = self.advance();
        *self.peeked.insert(outcome) == Ok(true)
    }

    #[inline]
    pub fn is_drained(&self) -> bool {
        matches!(&self.rows, Rows::Text { lines, .. } if lines.is_drained())
    }

    /// At the end of the file. A cut inside the last cell of a row leaves no other sign.
    pub fn note_possible_cut(&self, account: &mut Account) {
        if matches!(&self.rows, Rows::Text { lines, .. } if lines.lacks_last_break) {
            account.note(format_args!(
                "{} has no final line break, so its last cell may be cut short",
                self.name()
            ));
        }
    }

    pub fn is_text(&self) -> bool {
        matches!(self.rows, Rows::Text { .. })
    }

    /// Whether the current row of a text file is the last that is not blank. It may wait for more input.
    #[cold]
    pub fn is_last_line(&mut self) -> bool {
        let Rows::Text { lines, splitter } = &mut self.rows else { return false };
        let length = lines.line().len();
        let rest = &lines.look_ahead(length + 4 * self.width + 64)[length..];
        rest.iter().all(|byte| byte.is_ascii_whitespace() || *byte == splitter.delimiter)
    }

    /// The columns that hold lists, which cannot be read.
    pub fn nested_names(&self) -> &[String] {
        if let Rows::Chunks(rows) = &self.rows { &rows.nested_names } else { &[] }
    }

    pub fn name(&self) -> &str {
        match &self.rows {
            Rows::Text { lines, .. } => lines.name(),
            Rows::Chunks(rows) => &rows.name,
        }
    }

    /// An error in the current row.
    #[cold]
    pub fn error(&self, problem: impl Display) -> FeedError {
        FeedError::new(self.place(), problem)
    }

    #[cold]
    pub fn cell_error(&self, column: usize, expected: impl Display) -> FeedError {
        let name = self.headings.get(column).map(|heading| &heading.written).filter(|name| !name.is_empty());
        let name = name.map_or(String::new(), |name| format!(" ({name:.60})"));
        let place = format!("{}, column {}{name}", self.place(), column + 1);
        FeedError::new(place, format_args!("expected {expected}, found {}", shown(self.text(column))))
    }

    /// The refusal of a column that is not read and `may` be needed, with both ways out.
    #[cold]
    pub fn doubt(&self, column: usize, may: impl Display, ours: &str) -> FeedError {
        let written = &self.headings[column].written;
        self.error(format_args!(
            "expected to know what the column {} is, as it {may}. \
             Read it with --rename '{written:.60}={ours}', or pass over it with --rename '{written:.60}='",
            self.title(column)
        ))
    }

    fn place(&self) -> String {
        match &self.rows {
            Rows::Text { lines, .. } => lines.place(),
            Rows::Chunks(rows) => rows.place(),
        }
    }
}
