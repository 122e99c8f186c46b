//! A table that the caller has in memory, such as a data frame.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::chunk::{CHUNK_ROWS, Cells, ChunkSource, ChunkedRows, ColumnType};
use super::cursor::Table;
use crate::decode::error::Decoded;

/// Columns in memory, to be read by the same rules as those of a CSV or Parquet file.
pub trait MemoryTable: Send + Sync {
    /// What messages call it. It is also the symbol, if no column gives one.
    fn name(&self) -> &str;

    /// Each column's name and type.
    fn columns(&self) -> Vec<(String, ColumnType)>;

    /// The count of rows.
    fn rows(&self) -> usize;

    /// Pushes one cell for each of these rows. It is never asked for a nested column.
    fn read(&self, column: usize, rows: Range<usize>, cells: &mut Cells);
}

struct MemoryChunks {
    table: Arc<dyn MemoryTable>,
    /// The places of the columns that are not nested.
    flat_columns: Vec<usize>,
    unread: Range<usize>,
    rows_read: Arc<AtomicU64>,
}

/// `rows_read` counts the rows as they are read.
pub fn open_memory(table: Arc<dyn MemoryTable>, rows_read: Arc<AtomicU64>) -> Table {
    let name = table.name().to_owned();
    let columns = table.columns();
    let flat_columns = (0..columns.len()).filter(|&column| columns[column].1 != ColumnType::Nested).collect();
    let source = MemoryChunks { unread: 0..table.rows(), table, flat_columns, rows_read };
    Table::from_chunks(ChunkedRows::new(name, columns, Box::new(source)))
}

impl ChunkSource for MemoryChunks {
    fn read_chunk(&mut self, columns: &mut [Cells]) -> Decoded<usize> {
        let rows = self.unread.start..self.unread.end.min(self.unread.start + CHUNK_ROWS);
        if !rows.is_empty() {
            for (&column, cells) in self.flat_columns.iter().zip(columns) {
                self.table.read(column, rows.clone(), cells);
            }
        }
        self.unread.start = rows.end;
        self.rows_read.fetch_add(rows.len() as u64, Ordering::Relaxed);
        Ok(rows.len())
    }
}
