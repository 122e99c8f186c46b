//! Where a model forgets its history, as two columns that are named alike in every output.

use std::collections::HashSet;

use attick::{Past, StreamPlace};

pub const RESET_COLUMNS: [&str; 2] = ["stream", "reset"];

/// A tick's values of the columns `stream` and `reset`.
#[derive(Clone, Copy, Debug, Default)]
pub struct ResetMark {
    /// Which of the model's streams the tick's row goes to.
    pub stream: u32,
    /// That stream forgets its history first.
    pub is_reset: bool,
}

/// Marks one model's ticks, whether of a feed or of a journal.
#[derive(Default)]
pub struct ResetMarker {
    streams_with_rows: HashSet<u32>,
}

impl ResetMarker {
    /// Takes every tick in turn. A stream's first row has no history to lose, so as in a table of features
    /// it is marked only if a reset came before it.
    pub fn mark(&mut self, StreamPlace { stream, past }: StreamPlace) -> ResetMark {
        let follows_row = past != Past::Unread && !self.streams_with_rows.insert(stream);
        ResetMark { stream, is_reset: past == Past::Reset || past == Past::Empty && follows_row }
    }
}
