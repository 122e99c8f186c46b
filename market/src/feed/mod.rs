//! Recorded and simulated feeds, as batches of events or of ready rows.

mod error;
mod format;
mod replay;
mod simulated;
mod sink;

use std::collections::VecDeque;
use std::path::{Path, PathBuf};

pub use error::FeedError;
pub use format::Format;
use sink::Sink;
pub use sink::{Batch, Row};

use crate::{Recipe, Simulation};

type Result<T> = std::result::Result<T, FeedError>;

/// What a feed is read for. A feed that cannot serve it is refused when it is opened.
#[derive(Clone, Debug, Default)]
pub enum Purpose {
    /// Books, of any depth.
    #[default]
    Books,
    /// Books deep enough for the recipe, or a table that has the recipe's columns.
    Features(Recipe),
    /// Rows of this many numbers, for a model with no recipe.
    Vectors(usize),
}

#[derive(Clone, Debug, Default)]
pub struct FeedOptions {
    /// Overrides the format recognised from each file's content.
    pub format: Option<Format>,
    /// Keeps only these symbols. Empty keeps all.
    pub symbols: Vec<String>,
    pub purpose: Purpose,
    /// Ends the feed after this many ticks or ready rows.
    pub max_ticks: Option<u64>,
    /// What to read when there are no paths.
    pub simulation: Simulation,
}

/// How far a feed has come: in bytes as stored for files, in ticks for the simulator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Progress {
    pub done: u64,
    /// Unknown for a pipe.
    pub total: Option<u64>,
}

/// One format's decoder.
trait Reader: Send {
    /// Adds a little more to the sink, and tells whether there may be more after that.
    fn read(&mut self, sink: &mut Sink) -> Result<bool>;

    /// The depth recorded, for formats that keep only the top of the book.
    fn levels(&self) -> Option<usize> {
        None
    }
}

/// Files read one after another, or the simulator.
pub struct Feed {
    reader: Option<Box<dyn Reader>>,
    waiting: VecDeque<PathBuf>,
    sink: Sink,
    total: Option<u64>,
    options: FeedOptions,
}

impl Feed {
    /// Opens `paths` (`-` is standard input), or the simulator if there are none.
    pub fn open(paths: &[impl AsRef<Path>], options: FeedOptions) -> Result<Self> {
        if let Some(path) = paths.first() {
            return Err(FeedError::new(path.as_ref().display(), "not a known feed format"));
        }
        let reader = Some(simulated::open(&options));
        let total = Some(options.simulation.ticks.min(options.max_ticks.unwrap_or(u64::MAX)));
        Ok(Self { reader, waiting: VecDeque::new(), sink: Sink::new(&options.symbols), total, options })
    }

    /// The next events or rows, in file order. An error comes after everything before it has been given.
    pub fn next_batch(&mut self) -> Result<Option<Batch<'_>>> {
        self.sink.clear();
        while self.sink.is_empty() {
            let Some(reader) = &mut self.reader else { return Ok(None) };
            if !reader.read(&mut self.sink)? {
                self.reader = None;
                self.waiting.pop_front();
            }
        }
        if let Some(left) = &mut self.options.max_ticks
            && self.sink.keep_ticks(left)
        {
            self.reader = None;
        }
        Ok(Some(self.sink.batch()))
    }

    /// The names of the symbols seen so far, by slot.
    pub fn symbols(&self) -> &[String] {
        self.sink.batch().symbols
    }

    /// The depth that the current file records, if it keeps only the top of the book.
    pub fn levels(&self) -> Option<usize> {
        self.reader.as_ref()?.levels()
    }

    fn error(&self, problem: impl std::fmt::Display) -> FeedError {
        FeedError::new("the simulator", problem)
    }

    /// Whether the feed reads this file, so that writing to it would destroy input.
    pub fn reads(&self, path: &Path) -> bool {
        self.waiting.iter().any(|own| own == path)
    }

    pub fn progress(&self) -> Progress {
        Progress { done: self.sink.progress.load(std::sync::atomic::Ordering::Relaxed), total: self.total }
    }
}
