//! Rows of cells, from delimited text, Parquet or memory.

pub mod cells;
pub mod chunk;
pub mod cursor;
pub mod floats;
pub mod folders;
pub mod heading;
pub mod layout;
pub mod levels;
pub mod memory;
pub mod names;
pub mod record;
pub mod renaming;
mod stored_levels;
pub mod times;
pub mod uses;
pub mod values;
