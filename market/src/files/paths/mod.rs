//! From paths to the files that are read, and the symbols that their names give.

pub mod listing;
pub mod naming;
pub mod pairs;
pub mod recordings;
pub mod streams;
