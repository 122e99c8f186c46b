//! Databento's records.

pub mod book;
pub mod dbn;
pub mod fills;
pub mod header;
pub mod instruments;
pub mod layout;
pub mod record;
pub mod symbology;
