//! A recording through an engine: its outputs, the report, and scoring many files.

pub mod output;
pub mod play;
mod printable;
pub mod report;
pub mod score;
mod source;
mod statics;
mod summary;

pub use printable::printable;
pub use source::purpose;
pub use statics::{Statics, StaticsTaken};
pub use summary::Summary;
