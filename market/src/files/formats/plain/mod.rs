//! Plain tables with a header: books, changes to a book, or a model's inputs.

pub mod books;
pub mod changes;
pub mod direction;
pub mod inputs;
pub mod reader;
pub mod totals;
pub mod turns;
pub mod unread;
pub mod words;

pub use reader::OPENER;
