//! Turns a simplified trace, whose masks and tables are baked in for one length, into a stream graph.
//!
//! Each traced operation is evaluated on *one symbolic tick*: a tensor whose elements name columns of the
//! stream graph. Layout operations only move those names, so however a module splits, transposes or repeats
//! its heads, attention sees which columns meet. An operation either yields such a value or a [`Refusal`],
//! which passes to all that read it and matters only if it reaches an output.

mod attention;
mod builder;
mod by_age;
mod convolution;
mod elements;
mod gather;
mod imported;
mod importer;
mod layout;
mod mask;
mod pointwise;
mod products;
mod refusal;
mod rotation;
mod scores;
mod state;
mod time;
mod timing;
mod walk;

pub use imported::ImportedStream;
pub use refusal::Refusal;
pub(super) use walk::import_simplified;
pub use walk::import_stream;
