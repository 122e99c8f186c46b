//! Parquet rows as cells of text, so that one set of rules reads them and CSV.
//!
//! The shortest text of a float is also the right price: 585.33 in float32 is read as 585.33.

use std::cell::Cell;
use std::fmt::Display;
use std::io::Write;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Once};

use parquet::basic::{ConvertedType, LogicalType, TimeUnit};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::{AsBytes, DataType};
use parquet::errors::ParquetError;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::schema::types::ColumnDescPtr;

use super::Record;
use crate::feed::source::Source;
use crate::feed::{FeedError, Result};

const CHUNK_ROWS: usize = 256;

type Parquet<T> = std::result::Result<T, ParquetError>;

struct Column {
    index: usize,
    descriptor: ColumnDescPtr,
    reader: Option<ColumnReader>,
    /// This column's cells in the current chunk of rows.
    cells: Record,
}

pub struct ParquetRows {
    name: String,
    file: SerializedFileReader<std::fs::File>,
    columns: Vec<Column>,
    next_group: usize,
    group_rows_left: usize,
    chunk_rows: usize,
    next_in_chunk: usize,
    rows_read: u64,
    /// The file is read out of order, so its progress is added a row group at a time.
    bytes_read: Arc<AtomicU64>,
}

impl ParquetRows {
    /// Parquet's index is at its end, so a pipe or a compressed file is first copied to a temporary file.
    pub fn open(mut source: Source, bytes_read: &Arc<AtomicU64>) -> Result<Self> {
        let name = source.name.clone();
        let bytes_read = if source.seekable.is_some() { Arc::clone(bytes_read) } else { Arc::default() };
        let file = guarded(&name, || {
            SerializedFileReader::new(match source.seekable.take() {
                Some(file) => file,
                None => tempfile::tempfile()
                    .and_then(|mut copy| std::io::copy(&mut source, &mut copy).map(|_| copy))?,
            })
        })?;
        let descriptors = file.metadata().file_metadata().schema_descr().columns().iter().enumerate();
        let columns = descriptors
            .filter(|(_, descriptor)| descriptor.max_rep_level() == 0)
            .map(|(index, descriptor)| Column {
                index,
                descriptor: descriptor.clone(),
                reader: None,
                cells: Record::default(),
            })
            .collect();
        Ok(Self {
            name,
            file,
            columns,
            next_group: 0,
            group_rows_left: 0,
            chunk_rows: 0,
            next_in_chunk: 0,
            rows_read: 0,
            bytes_read,
        })
    }

    /// The names of the columns that hold one value a row.
    pub fn names(&self) -> impl Iterator<Item = String> {
        self.columns.iter().map(|column| column.descriptor.path().string())
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn place(&self) -> String {
        format!("{}: row {}", self.name, self.rows_read)
    }

    pub(super) fn advance(&mut self, record: &mut Record) -> Result<bool> {
        self.rows_read += 1;
        if self.next_in_chunk == self.chunk_rows && !guarded(self.place(), || self.read_chunk())? {
            return Ok(false);
        }
        record.clear();
        self.columns.iter().for_each(|column| record.push(column.cells.cell(self.next_in_chunk)));
        record.pad();
        self.next_in_chunk += 1;
        Ok(true)
    }

    fn read_chunk(&mut self) -> Parquet<bool> {
        while self.group_rows_left == 0 {
            if self.next_group == self.file.num_row_groups() {
                return Ok(false);
            }
            let group = self.file.get_row_group(self.next_group)?;
            for column in &mut self.columns {
                column.reader = Some(group.get_column_reader(column.index)?);
            }
            self.group_rows_left = group.metadata().num_rows().try_into()?;
            self.bytes_read.fetch_add(group.metadata().compressed_size() as u64, Ordering::Relaxed);
            self.next_group += 1;
        }
        (self.chunk_rows, self.next_in_chunk) = (self.group_rows_left.min(CHUNK_ROWS), 0);
        self.group_rows_left -= self.chunk_rows;
        self.columns.iter_mut().try_for_each(|column| column.read(self.chunk_rows)).map(|()| true)
    }
}

impl Column {
    fn read(&mut self, rows: usize) -> Parquet<()> {
        let Self { descriptor, reader: Some(reader), cells, .. } = self else { return Ok(()) };
        let suffix = integer_suffix(descriptor);
        let integer = |value: i128, text: &mut Vec<u8>| {
            text.extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
            text.extend_from_slice(suffix.as_bytes());
        };
        let bytes = |value: &[u8], text: &mut Vec<u8>| match descriptor.converted_type() {
            ConvertedType::DECIMAL => {
                let sign = -i128::from(value.first().is_some_and(|&byte| byte >= 0x80));
                integer(value.iter().fold(sign, |number, &byte| number << 8 | i128::from(byte)), text);
            }
            _ => text.extend_from_slice(value),
        };
        let float = |digits: &str, text: &mut Vec<u8>| text.extend_from_slice(digits.as_bytes());
        let mut digits = zmij::Buffer::new();
        let chunk = Chunk { cells, rows, present: descriptor.max_def_level() };
        match (reader, descriptor.converted_type()) {
            (ColumnReader::BoolColumnReader(reader), _) => {
                chunk.read(reader, |value, text| _ = write!(text, "{value}"))
            }
            (ColumnReader::Int32ColumnReader(reader), ConvertedType::DATE) => {
                chunk.read(reader, |&days, text| _ = write!(text, "{}e9ns", i64::from(days) * 86_400))
            }
            (ColumnReader::Int32ColumnReader(reader), ConvertedType::UINT_32) => {
                chunk.read(reader, |&value, text| integer((value as u32).into(), text))
            }
            (ColumnReader::Int32ColumnReader(reader), _) => {
                chunk.read(reader, |&value, text| integer(value.into(), text))
            }
            (ColumnReader::Int64ColumnReader(reader), ConvertedType::UINT_64) => {
                chunk.read(reader, |&value, text| integer((value as u64).into(), text))
            }
            (ColumnReader::Int64ColumnReader(reader), _) => {
                chunk.read(reader, |&value, text| integer(value.into(), text))
            }
            (ColumnReader::Int96ColumnReader(reader), _) => {
                chunk.read(reader, |value, text| _ = write!(text, "{}ns", value.to_nanos()))
            }
            (ColumnReader::FloatColumnReader(reader), _) => {
                chunk.read(reader, |&value, text| float(digits.format(value), text))
            }
            (ColumnReader::DoubleColumnReader(reader), _) => {
                chunk.read(reader, |&value, text| float(digits.format(value), text))
            }
            (ColumnReader::ByteArrayColumnReader(reader), _) => {
                chunk.read(reader, |value, text| bytes(value.as_bytes(), text))
            }
            (ColumnReader::FixedLenByteArrayColumnReader(reader), _) => {
                chunk.read(reader, |value, text| bytes(value.as_bytes(), text))
            }
        }
    }
}

/// What follows an integer's digits to state its scale or its unit of time.
fn integer_suffix(descriptor: &ColumnDescPtr) -> String {
    match descriptor.converted_type() {
        ConvertedType::DECIMAL => format!("e-{}", descriptor.type_scale()),
        ConvertedType::TIMESTAMP_MILLIS | ConvertedType::TIME_MILLIS => "e6ns".into(),
        ConvertedType::TIMESTAMP_MICROS | ConvertedType::TIME_MICROS => "e3ns".into(),
        _ => {
            let unit = match descriptor.logical_type_ref() {
                Some(LogicalType::Timestamp(time)) => &time.unit,
                Some(LogicalType::Time(time)) => &time.unit,
                _ => return String::new(),
            };
            match unit {
                TimeUnit::MILLIS => "e6ns".into(),
                TimeUnit::MICROS => "e3ns".into(),
                TimeUnit::NANOS => "ns".into(),
            }
        }
    }
}

struct Chunk<'a> {
    cells: &'a mut Record,
    rows: usize,
    /// The definition level of a value that is not null.
    present: i16,
}

impl Chunk<'_> {
    fn read<T: DataType>(
        self,
        reader: &mut ColumnReaderImpl<T>,
        mut write: impl FnMut(&T::T, &mut Vec<u8>),
    ) -> Parquet<()> {
        let (mut levels, mut values) = (Vec::with_capacity(self.rows), Vec::with_capacity(self.rows));
        let (found, ..) = reader.read_records(self.rows, Some(&mut levels), None, &mut values)?;
        if found != self.rows {
            return Err(ParquetError::EOF("a column has fewer rows than its row group".into()));
        }
        let (mut values, mut text) = (values.iter(), Vec::new());
        self.cells.clear();
        for row in 0..self.rows {
            text.clear();
            if levels.get(row).is_none_or(|&level| level == self.present)
                && let Some(value) = values.next()
            {
                write(value, &mut text);
            }
            self.cells.push(&text);
        }
        Ok(())
    }
}

/// The `parquet` crate panics on some damaged files. Here that becomes an error, and is not also printed.
fn guarded<T>(place: impl Display, read: impl FnOnce() -> Parquet<T>) -> Result<T> {
    thread_local!(static READING: Cell<bool> = const { Cell::new(false) });
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if !READING.get() {
                report(info)
            }
        }));
    });
    READING.set(true);
    let result = panic::catch_unwind(AssertUnwindSafe(read))
        .unwrap_or_else(|_| Err(ParquetError::General("damaged data".into())));
    READING.set(false);
    result.map_err(|error| {
        FeedError::new(place, format_args!("expected a whole and sound Parquet file, found: {error}"))
    })
}
