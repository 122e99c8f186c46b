//! Scoring many independent recordings into a folder, a result for each: the job of `attick replay --jobs`
//! and of `attick.score`.
//!
//! [`prepare`] names the results, and [`score`] makes one. Any threads, processes or machines may share the
//! tasks.

mod counts;
mod jobs;
mod naming;
mod prepare;
mod receipt;
mod recording;
mod settings;
mod task;

pub use counts::Counts;
pub use jobs::{Totals, Watcher, score_all};
pub use prepare::prepare;
pub use recording::{Outcome, score};
pub use settings::Settings;
pub use task::Task;
