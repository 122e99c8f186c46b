//! A Parquet file's rows, decoded a chunk at a time.

use std::cell::Cell;
use std::fs::File;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Once};

use parquet::column::reader::ColumnReader;
use parquet::errors::ParquetError;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::schema::types::ColumnDescPtr;

use super::arrow_schema::column_types;
use super::column::{ParquetResult, read_column};
use crate::decode::error::{Decoded, FeedError, Result};
use crate::files::opening::Opener;
use crate::files::sink::Sink;
use crate::files::source::Source;
use crate::files::table::chunk::{CHUNK_ROWS, Cells, ChunkSource, ChunkedRows, ColumnType};
use crate::files::table::cursor::Table;

pub const OPENER: Opener = Opener::Storage { recognises: |start| start.starts_with(b"PAR1"), open };

struct ParquetChunks {
    file: SerializedFileReader<File>,
    /// Those that are not nested, each with its place in the file.
    flat_columns: Vec<(usize, ColumnDescPtr)>,
    /// One for each of them, in the current row group.
    readers: Vec<ColumnReader>,
    next_group: usize,
    group_rows_left: usize,
    /// The file is read out of order, so its progress is added a row group at a time.
    bytes_read: Arc<AtomicU64>,
}

/// Parquet's index is at its end, so a pipe or a compressed file is first copied to a temporary file.
fn open(mut source: Source, sink: &Sink) -> Result<Table> {
    let name = source.name.clone();
    let bytes_read = if source.seekable.is_some() { Arc::clone(&sink.control.done) } else { Arc::default() };
    let file = guarded(|| {
        SerializedFileReader::new(match source.seekable.take() {
            Some(file) => file,
            None => tempfile::tempfile()
                .and_then(|mut copy| std::io::copy(&mut source, &mut copy).map(|_| copy))?,
        })
    });
    let file = file.map_err(|problem| FeedError::new(&name, problem))?;
    let metadata = file.metadata().file_metadata();
    let kinds = guarded(|| column_types(metadata)).map_err(|problem| FeedError::new(&name, problem))?;
    let descriptors = metadata.schema_descr().columns();
    let columns =
        descriptors.iter().map(|column| column.path().string()).zip(kinds.iter().copied()).collect();
    let is_flat = |&(place, _): &(usize, ColumnDescPtr)| kinds[place] != ColumnType::Nested;
    let flat_columns = descriptors.iter().cloned().enumerate().filter(is_flat).collect();
    let chunks = ParquetChunks {
        file,
        flat_columns,
        readers: Vec::new(),
        next_group: 0,
        group_rows_left: 0,
        bytes_read,
    };
    Ok(Table::from_chunks(ChunkedRows::new(name, columns, Box::new(chunks))))
}

impl ParquetChunks {
    fn enter_next_group(&mut self) -> ParquetResult<()> {
        let group = self.file.get_row_group(self.next_group)?;
        let readers = self.flat_columns.iter().map(|&(place, _)| group.get_column_reader(place));
        self.readers = readers.collect::<ParquetResult<_>>()?;
        self.group_rows_left = group.metadata().num_rows().try_into()?;
        self.bytes_read.fetch_add(group.metadata().compressed_size() as u64, Ordering::Relaxed);
        self.next_group += 1;
        Ok(())
    }
}

impl ChunkSource for ParquetChunks {
    fn read_chunk(&mut self, columns: &mut [Cells]) -> Decoded<usize> {
        guarded(|| {
            while self.group_rows_left == 0 {
                if self.next_group == self.file.num_row_groups() {
                    return Ok(0);
                }
                self.enter_next_group()?;
            }
            let rows = self.group_rows_left.min(CHUNK_ROWS);
            self.group_rows_left -= rows;
            for ((reader, (_, descriptor)), cells) in
                self.readers.iter_mut().zip(&self.flat_columns).zip(columns)
            {
                read_column(reader, descriptor, rows, cells)?;
            }
            Ok(rows)
        })
    }
}

/// The `parquet` crate panics on some damaged files. Here that becomes an error, and is not also printed.
fn guarded<T>(read: impl FnOnce() -> ParquetResult<T>) -> Decoded<T> {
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
    result.map_err(|error| format!("expected a whole and sound Parquet file, found: {error}"))
}
