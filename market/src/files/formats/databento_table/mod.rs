//! Databento's records as CSV or Parquet.

pub mod prices;
pub mod reader;

pub use reader::OPENER;
