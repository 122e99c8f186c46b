//! The model file: one safetensors file with the weights and, in its metadata, all else.

mod contents;
mod disk;
mod encoding;
#[cfg(test)]
mod tests;

pub use contents::{Check, ColumnStatistics, Metadata, ModelFile};
