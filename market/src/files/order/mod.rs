//! Reading many files as one feed: in the order of their times, or interleaved.

pub mod merge;
pub mod overlap;
pub mod part;
pub mod sequence;
pub mod sort;
