//! Parquet, as a way to store any table.

mod arrow_schema;
pub mod column;
pub mod file;

pub use file::OPENER;
