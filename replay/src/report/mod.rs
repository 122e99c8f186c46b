//! `attick replay --report`: one HTML page about a replay, gathered in bounded memory.

mod chart;
mod figures;
mod page;
mod pairs;
mod recorder;
mod timeline;
mod traces;

pub use recorder::{Report, looks_like_a_report};
