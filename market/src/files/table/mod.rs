//! Rows of cells, from delimited text, Parquet or memory.

pub mod cells;
pub mod cursor;
pub mod folders;
pub mod heading;
pub mod layout;
pub mod levels;
pub mod names;
pub mod parquet;
pub mod parquet_column;
pub mod record;
pub mod renaming;
pub mod times;
pub mod uses;
