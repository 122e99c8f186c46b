//! Databento's records.

pub mod book;
pub mod header;
pub mod instruments;
pub mod record;
