//! A whole feed's books, feature rows or predictions, as columns in memory.
//!
//! Every table starts with the same columns about each tick, so any two of one feed join on symbol and
//! sequence.

mod books;
mod predictions;
mod rows;
mod table;

pub use books::book_table;
pub use predictions::prediction_table;
pub use rows::row_table;
pub use table::{Column, Table};
