//! Recordings through an engine: all that the `attick` command and the Python package do with a feed.
//!
//! A [`Source`] says what is read, and [`EngineSettings`] how the model runs.
//!
//! | Module | Its job |
//! |---|---|
//! | [`play`] | One feed through an engine, to a file of predictions and a report |
//! | [`score`] | Many recordings, each alone, into a folder |
//! | [`listing`] | The books or the feature rows of a feed, as CSV |
//! | [`tables`] | The same, or its predictions, as columns in memory |
//! | [`verify`], [`heatmap`] | Looking into a model on the first rows of a feed |
//! | [`journal`], [`status`] | A gateway's journal run again, and its state as it runs |
//! | [`output`] | Writing files, and replacing only our own |

pub mod heatmap;
pub mod journal;
mod levels;
pub mod listing;
pub mod output;
pub mod play;
mod printable;
mod quotes;
mod report;
mod resets;
mod sample;
pub mod score;
mod settings;
mod source;
mod statics;
pub mod status;
mod summary;
pub mod tables;
mod timing;
pub mod verify;

pub use levels::MAX_LEVELS;
pub use printable::printable;
pub use resets::ResetMark;
pub use settings::EngineSettings;
pub use source::{InputNotes, Source, purpose};
pub use statics::Statics;
pub use summary::Summary;
pub use timing::Timing;
