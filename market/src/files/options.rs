//! The settings of a feed.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use super::extra::ExtraTable;
use super::format::Format;
use super::purpose::Purpose;
use crate::simulator::Simulation;

/// How a [`Feed`](crate::Feed) reads its recordings. The default reads all of them, one after another.
#[derive(Clone, Debug, Default)]
pub struct FeedOptions {
    /// Overrides the format recognised from each file's content.
    pub format: Option<Format>,
    /// Keeps only these symbols, in any letter case. Empty keeps all.
    pub symbols: Vec<String>,
    /// Pairs of a table's own name for a column and ours. `{n}` stands for the level, and an empty name of
    /// ours passes over the column.
    pub renames: Vec<(String, String)>,
    /// Interleaves the files by time, in place of reading one after another.
    pub merge: bool,
    /// What the feed is read for, which decides what its files must hold.
    pub purpose: Purpose,
    /// The table that holds the recipe's extra columns, which are joined to the ticks by time.
    pub extra: Option<ExtraTable>,
    /// Ends the feed after this many ticks or ready rows.
    pub max_ticks: Option<u64>,
    /// What to read when there are no paths.
    pub simulation: Simulation,
    /// Once this is set, from a signal's handler or another thread, reading soon fails, even on a quiet pipe.
    pub stop: Arc<AtomicBool>,
}
