//! A Parquet file's rows, decoded a chunk at a time.

use std::cell::Cell;
use std::fmt::Display;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Once};

use parquet::errors::ParquetError;
use parquet::file::reader::{FileReader, SerializedFileReader};

use super::parquet_column::{Column, ParquetResult};
use crate::decode::error::{FeedError, Result};
use crate::files::source::Source;

const CHUNK_ROWS: usize = 256;

pub struct ParquetRows {
    name: String,
    file: SerializedFileReader<std::fs::File>,
    columns: Vec<Column>,
    /// Of the columns that hold lists, and are not among `columns`.
    pub nested_names: Vec<String>,
    next_group: usize,
    group_rows_left: usize,
    chunk_rows: usize,
    row_in_chunk: usize,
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
        let all = descriptors.map(|(index, descriptor)| Column::new(index, descriptor.clone()));
        let (nested, columns): (Vec<_>, _) = all.partition(Column::is_nested);
        Ok(Self {
            name,
            file,
            columns,
            nested_names: nested.iter().map(Column::name).collect(),
            next_group: 0,
            group_rows_left: 0,
            chunk_rows: 0,
            row_in_chunk: 0,
            rows_read: 0,
            bytes_read,
        })
    }

    /// The names of the columns that hold one value a row.
    pub fn names(&self) -> impl Iterator<Item = String> {
        self.columns.iter().map(Column::name)
    }

    /// Adds a column that has this text in every row.
    pub fn add_constant(&mut self, cell: &[u8]) {
        self.columns.push(Column::constant(cell, CHUNK_ROWS));
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn place(&self) -> String {
        format!("{}: row {}", self.name, self.rows_read)
    }

    #[inline]
    pub fn advance(&mut self) -> Result<bool> {
        self.rows_read += 1;
        self.row_in_chunk += 1;
        Ok(self.row_in_chunk < self.chunk_rows || guarded(self.place(), || self.read_chunk())?)
    }

    /// A column, and the current row's place in its chunk.
    #[inline(always)]
    pub fn cell(&self, column: usize) -> (&Column, usize) {
        (&self.columns[column], self.row_in_chunk)
    }

    fn read_chunk(&mut self) -> ParquetResult<bool> {
        while self.group_rows_left == 0 {
            if self.next_group == self.file.num_row_groups() {
                return Ok(false);
            }
            let group = self.file.get_row_group(self.next_group)?;
            for column in &mut self.columns {
                column.enter(&*group)?;
            }
            self.group_rows_left = group.metadata().num_rows().try_into()?;
            self.bytes_read.fetch_add(group.metadata().compressed_size() as u64, Ordering::Relaxed);
            self.next_group += 1;
        }
        (self.chunk_rows, self.row_in_chunk) = (self.group_rows_left.min(CHUNK_ROWS), 0);
        self.group_rows_left -= self.chunk_rows;
        self.columns.iter_mut().try_for_each(|column| column.read(self.chunk_rows)).map(|()| true)
    }
}

/// The `parquet` crate panics on some damaged files. Here that becomes an error, and is not also printed.
fn guarded<T>(place: impl Display, read: impl FnOnce() -> ParquetResult<T>) -> Result<T> {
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
