//! Recorded and simulated feeds, as batches of events or of ready rows.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use std::sync::atomic::Ordering;

use super::carried::Carried;
use super::formats::simulated;
use super::options::FeedOptions;
use super::order::merge::Merge;
use super::order::part::{files_of, survey};
use super::order::sequence::Sequence;
use super::order::sort::sort_by_time;
use super::paths::listing::list_files;
use super::paths::streams::is_regular;
use super::sink::{Batch, Sink};
use super::stored::STOPPED;
use crate::decode::account::Account;
use crate::decode::error::{FeedError, Result};

/// How far a feed has come: in bytes as stored for files, in ticks for the simulator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Progress {
    pub done: u64,
    /// Unknown for a pipe.
    pub total: Option<u64>,
}

enum Input {
    /// Files one after another, or the simulator.
    InTurn(Sequence),
    Merged(Merge),
}

/// Files in the order of their times or interleaved, or the simulator.
pub struct Feed {
    pub(super) options: FeedOptions,
    paths: Vec<PathBuf>,
    input: Input,
    pub(super) sink: Sink,
    pub(super) total: Option<u64>,
    /// The levels a side that are read of each tick.
    pub(super) depth: usize,
    /// Met while filling the last batch, and due after it.
    failure: Option<FeedError>,
    any_tick: bool,
    /// The input has ended, and the ticks that it owed have been read.
    is_settled: bool,
}

impl Feed {
    /// Opens files and folders (`-` is standard input), or the simulator if there are none.
    pub fn open(paths: &[impl AsRef<Path>], options: FeedOptions) -> Result<Self> {
        let mut sink = Sink::new(&options.symbols);
        sink.progress.stop = options.stop.clone();
        let named = list_files(paths, &mut sink.account)?;
        let mut parts = survey(&named, &options);
        let paths = files_of(named, &parts);
        let size =
            |path: &PathBuf| path.metadata().ok().filter(|_| is_regular(path)).map(|found| found.len());
        let mut total = paths.iter().map(size).sum();
        let input = if parts.is_empty() {
            const NAME: &str = "the simulator";
            total = Some(options.simulation.ticks.min(options.max_ticks.unwrap_or(u64::MAX)));
            let reader = simulated::open(&options).map_err(|problem| FeedError::new(NAME, problem))?;
            Input::InTurn(Sequence::of_reader(NAME, reader))
        } else if options.merge && parts.len() > 1 {
            Input::Merged(Merge::new(parts)?)
        } else {
            sort_by_time(&mut parts, &options, &mut sink.account);
            let mut files = Sequence::of_parts(parts);
            files.fill(&options, &mut sink)?;
            Input::InTurn(files)
        };
        Ok(Self {
            options,
            paths,
            input,
            sink,
            total,
            depth: 1,
            failure: None,
            any_tick: false,
            is_settled: false,
        })
    }

    /// The next events or rows. An error comes after everything before it has been given.
    pub fn next_batch(&mut self) -> Result<Option<Batch<'_>>> {
        self.sink.clear();
        while self.sink.is_empty() {
            if let Some(failure) = &self.failure {
                return Err(failure.clone());
            }
            if self.options.stop.load(Ordering::Relaxed) {
                return Err(self.error(STOPPED));
            }
            let filled = self.fill();
            self.sink.symbols.report_to(&mut self.sink.account);
            match filled {
                Ok(true) => {}
                Ok(false) => return Ok(None),
                Err(failure) => self.failure = Some(failure),
            }
        }
        self.any_tick = self.any_tick || self.sink.has_tick();
        self.sink.mark_new_days();
        if let Some(allowed) = &mut self.options.max_ticks {
            self.sink.keep_ticks(allowed);
            self.failure.take_if(|_| *allowed == 0);
        }
        Ok(Some(self.sink.batch()))
    }

    /// The names of the symbols seen so far, by slot.
    pub fn symbols(&self) -> &[String] {
        self.sink.batch().symbols
    }

    /// How the input has been read so far, and what of it was passed over.
    pub fn account(&self) -> &Account {
        &self.sink.account
    }

    /// The depth that the current file records, if it keeps only the top of the book.
    pub fn levels(&self) -> Option<usize> {
        match &self.input {
            Input::InTurn(files) => files.levels(),
            Input::Merged(files) => files.levels,
        }
    }

    /// Every file that the feed reads, named or found beside one that was.
    pub fn files(&self) -> &[PathBuf] {
        &self.paths
    }

    pub fn progress(&self) -> Progress {
        self.gauge()()
    }

    /// Reads on, and tells whether there was anything left to read.
    fn fill(&mut self) -> Result<bool> {
        if self.options.max_ticks == Some(0) {
            return Ok(false);
        }
        let has_more = match &mut self.input {
            Input::InTurn(files) => files.fill(&self.options, &mut self.sink)?,
            Input::Merged(files) => files.fill(&self.options, &mut self.sink)?,
        };
        if has_more {
            return Ok(true);
        }
        if !std::mem::replace(&mut self.is_settled, true) {
            return Carried::settle(&mut self.sink).map(|()| true);
        }
        let is_empty = !self.paths.is_empty() && !self.any_tick;
        if let Some(cause) = self.sink.account.why_empty.as_ref().filter(|_| is_empty) {
            return Err(cause.clone());
        }
        self.sink.symbols.check_filter().map_err(|problem| self.error(problem))?;
        if is_empty {
            let passed_over = self.account().passed_over().iter().map(|entry| format!("; {entry}"));
            let causes: String = passed_over.collect();
            return Err(self.error(format_args!("expected at least one tick, found none{causes}")));
        }
        Ok(false)
    }

    pub(super) fn error(&self, problem: impl Display) -> FeedError {
        match &self.input {
            Input::InTurn(files) => FeedError::new(&files.name, problem),
            Input::Merged(_) => FeedError::new("the merged files", problem),
        }
    }
}
