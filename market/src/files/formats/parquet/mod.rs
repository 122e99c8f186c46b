//! Parquet, as a way to store any table.

pub mod column;
pub mod file;

pub use file::OPENER;
