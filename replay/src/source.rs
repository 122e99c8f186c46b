//! What is read, what for, and what is then said of it.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use attick::Model;
use attick_market::{Account, Anomalies, Feed, FeedOptions, MemoryTable, Purpose};

/// A feed that has not been opened yet.
#[derive(Clone, Default)]
pub struct Source {
    /// Files and folders, where `-` is standard input. With none, the simulator runs.
    pub paths: Vec<PathBuf>,
    /// Read in place of any paths.
    pub table: Option<Arc<dyn MemoryTable>>,
    /// Their purpose is given on opening. Their `stop` also ends whatever is being done with the feed.
    pub options: FeedOptions,
}

impl Source {
    /// Opens the table, the files or the simulator, and refuses one that cannot serve the purpose.
    pub fn open(&self, purpose: Purpose) -> anyhow::Result<Feed> {
        let mut options = FeedOptions { purpose, ..self.options.clone() };
        if options.max_ticks.is_some() {
            options.simulation.ticks = u64::MAX;
        }
        Ok(match &self.table {
            Some(table) => Feed::of_table(table.clone(), options)?,
            None => Feed::open(&self.paths, options)?,
        })
    }

    pub(crate) fn is_simulator(&self) -> bool {
        self.paths.is_empty() && self.table.is_none()
    }

    pub(crate) fn is_stopped(&self) -> bool {
        self.options.stop.load(Relaxed)
    }

    /// Whether some of a recording may be left unread.
    pub(crate) fn reads_a_part(&self) -> bool {
        !self.is_simulator() && (self.options.max_ticks.is_some() || !self.options.symbols.is_empty())
    }
}

/// What a feed must give this model.
pub fn purpose(model: &Model) -> anyhow::Result<Purpose> {
    Ok(Purpose::of_model(model.recipe(), model.inputs())?.with_input_names(&model.file().input_names))
}

/// How a feed was read, what was passed over, and what was wrong with it.
pub struct InputNotes {
    /// How the input was understood, and what of it was not used.
    pub account: Account,
    /// What the books met that a sound feed does not do.
    pub anomalies: Anomalies,
}

impl InputNotes {
    pub(crate) fn new(feed: &Feed, anomalies: Anomalies) -> Self {
        Self { account: feed.account().clone(), anomalies }
    }
}

impl fmt::Display for InputNotes {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for line in self.account.lines() {
            writeln!(out, "input: {line}")?;
        }
        if self.anomalies != Anomalies::default() {
            writeln!(out, "anomalies: {}", self.anomalies)?;
        }
        Ok(())
    }
}
