//! Tables that are stored by column, read a chunk of rows at a time.
//!
//! Each cell means what its text would mean in CSV, so one set of rules reads both. A float's text is its
//! shortest, which is also the right price: 585.33 in float32 is read as 585.33. Most numbers get there
//! without the text being written.

use std::cell::OnceCell;

use half::f16;

use super::record::Record;
use super::values::{Value, Values};
use crate::decode::error::{Decoded, FeedError, Result};

/// A chunk of fifty columns stays in the second-level cache.
pub const CHUNK_ROWS: usize = 256;
/// That of Arrow's widest decimal. A larger scale is written as an exponent, and not as that many zeros.
const MAX_SCALE: i32 = 76;

/// What a column holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ColumnType {
    /// Integers or floats.
    Numbers,
    /// Integers that count from the Unix epoch or from midnight, in units of this many nanoseconds.
    Times {
        /// A whole day for a column of dates.
        unit_ns: i64,
    },
    /// Integers that count pandas' periods, such as months. They are never read as numbers or times.
    Periods,
    /// Text, and whatever is best read as text, such as `true` or the decimal `585.33`.
    Text,
    /// Bytes of no known meaning, given as text. They are never read as numbers.
    RawBytes,
    /// Lists, which are passed over.
    Nested,
}

impl ColumnType {
    /// The type that an entry in the metadata of an Arrow field gives it, in place of its storage's.
    pub fn of_arrow_metadata(key: &str, value: &str) -> Option<Self> {
        (key == "ARROW:extension:name" && value == "pandas.period").then_some(Self::Periods)
    }
}

/// One column's cells in a chunk of rows. Numbers and times are pushed as numbers, and the rest as text.
pub struct Cells {
    pub(crate) kind: ColumnType,
    /// Empty unless the column holds numbers or times.
    pub(crate) values: Values,
    /// Empty if it does.
    words: Record,
    /// The values as text, written only once asked for.
    spellings: OnceCell<Record>,
    /// The buffer in which a decimal gets its point.
    decimal: Vec<u8>,
}

impl Cells {
    /// Adds an empty cell, to a column of any type.
    #[inline]
    pub fn push_null(&mut self) {
        if self.holds_values() { self.values.push(Value::Null) } else { self.words.push(b"") }
    }

    /// Adds an integer, or a count of a column's unit of time.
    #[inline]
    pub fn push_integer(&mut self, value: i64) {
        self.values.push(Value::Integer(value));
    }

    /// Adds the float16 with these bits.
    #[inline]
    pub fn push_half(&mut self, bits: u16) {
        self.values.push(Value::Half(f16::from_bits(bits)));
    }

    /// Adds a float32.
    #[inline]
    pub fn push_single(&mut self, value: f32) {
        self.values.push(Value::Single(value));
    }

    /// Adds a float64.
    #[inline]
    pub fn push_double(&mut self, value: f64) {
        self.values.push(Value::Double(value));
    }

    /// Adds many float64s, which is faster than one by one.
    pub fn push_doubles(&mut self, values: &[f64]) {
        self.values.extend(values, |&value| Value::Double(value));
    }

    /// Adds many integers, or counts of a column's unit of time.
    pub fn push_integers<T: Copy + Into<i64>>(&mut self, values: &[T]) {
        self.values.extend(values, |&value| Value::Integer(value.into()));
    }

    /// Adds a cell to a column of text or of raw bytes.
    #[inline]
    pub fn push_text(&mut self, text: &[u8]) {
        self.words.push(text);
    }

    /// Adds a decimal to a column of text: the whole number `digits`, which may have a minus sign, divided by
    /// ten to the `scale`. It is written as in CSV, so `58533` with a scale of 2 is `585.33`.
    pub fn push_decimal(&mut self, digits: &str, scale: i32) {
        let (sign, digits) = digits.as_bytes().split_at(digits.starts_with('-').into());
        let text = &mut self.decimal;
        text.clear();
        text.extend_from_slice(sign);
        if (1..=MAX_SCALE).contains(&scale) {
            let decimals = scale as usize;
            text.resize(sign.len() + (decimals + 1).saturating_sub(digits.len()), b'0');
            text.extend_from_slice(digits);
            text.insert(text.len() - decimals, b'.');
        } else if (-MAX_SCALE..=0).contains(&scale) {
            text.extend_from_slice(digits);
            text.resize(text.len() + if digits == b"0" { 0 } else { -scale as usize }, b'0');
        } else {
            text.extend_from_slice(digits);
            text.extend_from_slice(format!("e{}", -i64::from(scale)).as_bytes());
        }
        self.words.push(text);
    }

    fn new(kind: ColumnType) -> Self {
        Self {
            kind,
            values: Values::default(),
            words: Record::default(),
            spellings: OnceCell::new(),
            decimal: Vec::new(),
        }
    }

    #[inline(always)]
    pub(crate) fn unit_ns(&self) -> Option<i64> {
        if let ColumnType::Times { unit_ns } = self.kind { Some(unit_ns) } else { None }
    }

    /// A cell for each row of the chunk.
    pub(crate) fn texts(&self) -> &Record {
        if !self.holds_values() {
            return &self.words;
        }
        self.spellings.get_or_init(|| {
            let mut cells = Record::default();
            self.values.iter().for_each(|value| match (self.kind, value) {
                (ColumnType::Periods, Value::Integer(count)) => {
                    cells.push(format!("period {count}").as_bytes())
                }
                _ => value.write(self.unit_ns(), &mut cells),
            });
            cells
        })
    }

    #[inline]
    fn holds_values(&self) -> bool {
        matches!(self.kind, ColumnType::Numbers | ColumnType::Times { .. } | ColumnType::Periods)
    }

    /// Whether it has this many cells, all of its own type.
    fn has_exactly(&self, rows: usize) -> bool {
        [self.values.len(), self.words.len()] == if self.holds_values() { [rows, 0] } else { [0, rows] }
    }

    fn clear(&mut self) {
        self.values.clear();
        self.words.clear();
        self.spellings.take();
    }
}

/// Where chunks come from.
pub trait ChunkSource: Send {
    /// Fills the empty cells of each column that is not nested with up to [`CHUNK_ROWS`] rows, and gives
    /// their count, which is 0 at the end.
    fn read_chunk(&mut self, columns: &mut [Cells]) -> Decoded<usize>;
}

pub struct ChunkedRows {
    pub name: String,
    source: Box<dyn ChunkSource>,
    /// The source's columns that hold one value a row. Constants follow them in `columns`.
    pub names: Vec<String>,
    pub nested_names: Vec<String>,
    columns: Vec<Cells>,
    chunk_rows: usize,
    row_in_chunk: usize,
    rows_read: u64,
}

impl ChunkedRows {
    pub fn new(name: String, columns: Vec<(String, ColumnType)>, source: Box<dyn ChunkSource>) -> Self {
        let (nested, flat): (Vec<_>, Vec<_>) =
            columns.into_iter().partition(|(_, kind)| *kind == ColumnType::Nested);
        Self {
            name,
            source,
            columns: flat.iter().map(|&(_, kind)| Cells::new(kind)).collect(),
            names: flat.into_iter().map(|(name, _)| name).collect(),
            nested_names: nested.into_iter().map(|(name, _)| name).collect(),
            chunk_rows: 0,
            row_in_chunk: 0,
            rows_read: 0,
        }
    }

    /// Adds a column that has this text in every row.
    pub fn add_constant(&mut self, text: &[u8]) {
        let mut cells = Cells::new(ColumnType::Text);
        (0..CHUNK_ROWS).for_each(|_| cells.push_text(text));
        self.columns.push(cells);
    }

    pub fn place(&self) -> String {
        format!("{}: row {}", self.name, self.rows_read)
    }

    #[inline]
    pub fn advance(&mut self) -> Result<bool> {
        self.rows_read += 1;
        self.row_in_chunk += 1;
        Ok(self.row_in_chunk < self.chunk_rows
            || self.read_chunk().map_err(|problem| FeedError::new(self.place(), problem))?)
    }

    /// A column, and the current row's place in its chunk.
    #[inline(always)]
    pub fn cell(&self, column: usize) -> (&Cells, usize) {
        (&self.columns[column], self.row_in_chunk)
    }

    /// The current row's cell, if its column holds plain numbers.
    #[inline(always)]
    pub fn number(&self, column: usize) -> Option<Value> {
        let cells = &self.columns[column];
        cells.values.get(self.row_in_chunk).filter(|_| matches!(cells.kind, ColumnType::Numbers))
    }

    /// The chunk's cells of a column, if it holds plain numbers.
    pub fn numbers(&self, column: usize) -> Option<&Values> {
        let cells = &self.columns[column];
        (cells.kind == ColumnType::Numbers).then_some(&cells.values)
    }

    /// The number of the chunk's first row, and the current row's place in the chunk.
    #[inline(always)]
    pub fn position(&self) -> (u64, usize) {
        (self.rows_read - self.row_in_chunk as u64, self.row_in_chunk)
    }

    #[inline(never)]
    fn read_chunk(&mut self) -> Decoded<bool> {
        let own = &mut self.columns[..self.names.len()];
        own.iter_mut().for_each(Cells::clear);
        self.row_in_chunk = 0;
        self.chunk_rows = 0;
        let rows = self.source.read_chunk(own)?;
        if let Some(column) = own.iter().position(|cells| !cells.has_exactly(rows)) {
            let name = &self.names[column];
            return Err(format!(
                "expected a cell of its type for each row in the column {name:?}, found some missing"
            ));
        }
        self.chunk_rows = rows;
        Ok(rows > 0)
    }
}
