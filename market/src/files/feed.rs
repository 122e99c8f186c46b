//! Recorded and simulated feeds, as batches of events or of ready rows.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::basket::BasketCheck;
use super::extra::{ExtraJoin, ExtraTable};
use super::formats::simulated::open_simulator;
use super::open::{open_any_table, open_table};
use super::opening::Opening;
use super::options::FeedOptions;
use super::order::merge::Merge;
use super::order::part::{Origin, files_of, survey};
use super::order::sequence::{Sequence, check_contents};
use super::order::sort::sort_by_time;
use super::paths::listing::list_files;
use super::paths::streams::is_regular;
use super::sink::{Batch, Sink};
use super::stored::STOPPED;
use super::table::memory::{MemoryTable, open_memory};
use super::traded::TradesCheck;
use crate::decode::account::Account;
use crate::decode::error::{FeedError, Result};
use crate::event::Event;
use crate::features::Recipe;

/// How far a feed has come: in bytes as stored for files, rows for a table in memory,
/// and ticks for the simulator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Progress {
    /// How much has been read, in the same unit as `total`.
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
    is_simulated: bool,
    any_tick: bool,
    extra: Option<ExtraJoin>,
    trades: TradesCheck,
    basket: BasketCheck,
    /// The events that were read beyond `max_ticks`, unless the input failed after them.
    past_cut: Option<Vec<Event>>,
    /// The input has ended, and the ticks that it owed have been read.
    is_settled: bool,
}

impl Feed {
    /// Opens files and folders (`-` is standard input), or the simulator if there are none.
    pub fn open(paths: &[impl AsRef<Path>], mut options: FeedOptions) -> Result<Self> {
        if paths.is_empty() {
            return Self::of_simulator(options);
        }
        let mut sink = sink_of_recording(&mut options);
        let named = list_files(paths, &mut sink.output.account)?;
        let mut parts = survey(&named, &options);
        let paths = files_of(named, &parts);
        let size =
            |path: &PathBuf| path.metadata().ok().filter(|_| is_regular(path)).map(|found| found.len());
        let total = paths.iter().map(size).sum();

        sink.shared.has_trade_files = parts.iter().any(|part| part.is_of_trades);
        sink.shared.may_lack_trades = sink.shared.has_trade_files;
        let is_basket = options.purpose.recipe().is_some_and(|recipe| !recipe.basket().is_empty());
        // Captures follow one another, and each has all symbols.
        let has_captures = parts.iter().any(|part| part.starts_from(Origin::Capture));
        let must_merge = is_basket && !has_captures || sink.shared.has_trade_files;
        let input = if parts.len() > 1 && (options.merge || must_merge) {
            Input::Merged(Merge::new(parts)?)
        } else {
            sort_by_time(&mut parts, &options, &mut sink.output.account);
            let mut files = Sequence::of_parts(parts);
            files.fill(&options, &mut sink)?;
            Input::InTurn(files)
        };
        let mut feed = Self::of_input(input, total, options, sink)?;
        feed.paths.splice(..0, paths);
        Ok(feed)
    }

    /// Reads columns in memory as it would the same columns in a Parquet file.
    pub fn of_table(table: Arc<dyn MemoryTable>, mut options: FeedOptions) -> Result<Self> {
        let mut sink = sink_of_recording(&mut options);
        let name = table.name().to_owned();
        let total = Some(table.rows() as u64);
        let table = open_memory(table, Arc::clone(&sink.control.done));
        // As a path from the root, the name gives a symbol that no folder has a say in.
        let path = Path::new("/").join(&name);
        let reader =
            open_table(table, &mut Opening::new(&path, None, None, &options.purpose), &options, &mut sink)?;
        check_contents(&*reader, false, &options, &mut sink)
            .map_err(|problem| FeedError::new(&name, problem))?;
        Self::of_input(Input::InTurn(Sequence::of_reader(&name, reader)), total, options, sink)
    }

    fn of_simulator(options: FeedOptions) -> Result<Self> {
        const NAME: &str = "the simulator";
        let total = Some(options.simulation.ticks.min(options.max_ticks.unwrap_or(u64::MAX)));
        let reader = open_simulator(&options).map_err(|problem| FeedError::new(NAME, problem))?;
        let sink = Sink::new(&options.symbols, &options.stop);
        let feed = Self::of_input(Input::InTurn(Sequence::of_reader(NAME, reader)), total, options, sink)?;
        Ok(Self { is_simulated: true, ..feed })
    }

    fn of_input(input: Input, total: Option<u64>, options: FeedOptions, mut sink: Sink) -> Result<Self> {
        let extra = options.extra.as_ref().map(|table| read_extra(table, &options, &mut sink)).transpose()?;
        let paths =
            if let Some(ExtraTable::Path(path)) = &options.extra { vec![path.clone()] } else { Vec::new() };
        Ok(Self {
            options,
            paths,
            input,
            sink,
            total,
            depth: 1,
            failure: None,
            is_simulated: false,
            any_tick: false,
            extra,
            trades: TradesCheck::default(),
            basket: BasketCheck::default(),
            past_cut: None,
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
            self.sink.output.symbols.report_to(&mut self.sink.output.account);
            match filled {
                Ok(true) => {}
                Ok(false) => return Ok(None),
                Err(failure) => self.failure = Some(failure),
            }
        }
        self.any_tick = self.any_tick || self.sink.has_tick();
        if self.checks_trades() {
            self.trades.take(&self.sink.output.events);
        }
        if let Some(extra) = &mut self.extra {
            extra.join(&mut self.sink.output).inspect_err(|failure| self.failure = Some(failure.clone()))?;
        }
        self.sink.mark_new_days();
        if let Some(allowed) = &mut self.options.max_ticks {
            self.past_cut = Some(self.sink.keep_ticks(allowed)).filter(|_| self.failure.is_none());
            self.failure.take_if(|_| *allowed == 0);
        }
        self.check_members().inspect_err(|failure| self.failure = Some(failure.clone()))?;
        Ok(Some(self.sink.batch()))
    }

    /// The names of the symbols seen so far, by slot.
    pub fn symbols(&self) -> &[String] {
        self.sink.batch().symbols
    }

    /// The recipe that the feed was opened for, if any.
    pub fn recipe(&self) -> Option<&Recipe> {
        self.options.purpose.recipe()
    }

    /// How the input has been read so far, and what of it was passed over.
    pub fn account(&self) -> &Account {
        &self.sink.output.account
    }

    /// For a model whose inputs have no names: the columns that the first table has given it.
    pub fn input_names(&self) -> &[String] {
        &self.sink.shared.input_names
    }

    /// The depth that the current file records, if it keeps only the top of the book.
    pub fn levels(&self) -> Option<usize> {
        match &self.input {
            Input::InTurn(files) => files.levels(),
            Input::Merged(files) => files.levels,
        }
    }

    /// Every file that the feed reads, named or found beside one that was, and then that of its extra
    /// columns.
    pub fn files(&self) -> &[PathBuf] {
        &self.paths
    }

    /// How much of the input has been read so far.
    pub fn progress(&self) -> Progress {
        self.gauge()()
    }

    /// Reads on, and tells whether there was anything left to read.
    fn fill(&mut self) -> Result<bool> {
        if self.options.max_ticks == Some(0) {
            self.look_past_cut()?;
            return self.conclude_grouping().map(|()| false);
        }
        if self.read_input()? {
            return Ok(true);
        }
        if !std::mem::replace(&mut self.is_settled, true) {
            return self.sink.settle().map(|()| true);
        }
        let is_empty = !self.is_simulated && !self.any_tick;
        if let Some(cause) = self.sink.output.account.why_empty.as_ref().filter(|_| is_empty) {
            return Err(cause.clone());
        }
        self.sink.output.symbols.check_filter().map_err(|problem| self.error(problem))?;
        if is_empty {
            let passed_over = self.account().passed_over().iter().map(|entry| format!("; {entry}"));
            let causes: String = passed_over.collect();
            return Err(self.error(format_args!("expected at least one tick, found none{causes}")));
        }
        self.check_basket()?;
        self.conclude_grouping()?;
        if self.checks_trades() {
            let trades = std::mem::take(&mut self.trades);
            trades
                .conclude(self.options.purpose.needs(), &mut self.sink.output)
                .map_err(|problem| self.error(problem))?;
        }
        Ok(false)
    }

    fn read_input(&mut self) -> Result<bool> {
        match &mut self.input {
            Input::InTurn(files) => files.fill(&self.options, &mut self.sink),
            Input::Merged(files) => files.fill(&self.options, &mut self.sink),
        }
    }

    /// The first ticks of a sound feed can look grouped by chance, and nothing in them tells the two apart.
    /// So the basket's check reads on for as long as they do. Damage past the cut only ends that.
    fn look_past_cut(&mut self) -> Result<()> {
        let Some(events) = self.past_cut.take().filter(|_| self.looks_grouped()) else { return Ok(()) };
        let account = self.account().clone();
        self.sink.output.events = events;
        loop {
            self.check_members()?;
            self.sink.clear();
            let is_stopped = self.options.stop.load(Ordering::Relaxed);
            if is_stopped || !self.looks_grouped() || !self.read_input().unwrap_or(false) {
                break;
            }
        }
        self.sink.clear();
        self.sink.output.account = account;
        Ok(())
    }

    /// Refuses the latest batch if a basket would misread it.
    fn check_members(&mut self) -> Result<()> {
        let Some(recipe) = self.options.purpose.recipe().filter(|recipe| !recipe.basket().is_empty()) else {
            return Ok(());
        };
        let batch = self.sink.batch();
        self.basket.take(recipe, batch.symbols, batch.events).map_err(|problem| self.error(problem))
    }

    fn looks_grouped(&self) -> bool {
        self.basket.conclude(self.symbols()).is_err()
    }

    fn conclude_grouping(&mut self) -> Result<()> {
        self.basket.conclude(self.symbols()).map_err(|problem| self.error(problem))?;
        let output = &mut self.sink.output;
        self.basket.note_doubt(&output.symbols.names, &mut output.account);
        Ok(())
    }

    /// A basket with a member missing would never give a row.
    fn check_basket(&self) -> Result<()> {
        let Some(recipe) = self.options.purpose.recipe().filter(|_| !self.is_simulated) else {
            return Ok(());
        };
        let is_seen = |member: usize| self.symbols().iter().any(|name| recipe.member(name) == Some(member));
        match (0..recipe.basket().len()).find(|&member| !is_seen(member)) {
            Some(member) => {
                let name = &recipe.basket()[member];
                Err(self
                    .error(format_args!("expected the basket's symbol {name:?}, found none of that name")))
            }
            None => Ok(()),
        }
    }

    fn checks_trades(&self) -> bool {
        self.sink.shared.may_lack_trades && self.options.purpose.recipe().is_some_and(Recipe::reads_trades)
    }

    pub(super) fn error(&self, problem: impl Display) -> FeedError {
        match &self.input {
            Input::InTurn(files) => FeedError::new(&files.name, problem),
            Input::Merged(_) => FeedError::new("the merged files", problem),
        }
    }
}

/// Unless other symbols are asked for, a basket keeps only its members, and so fails if one is missing.
fn sink_of_recording(options: &mut FeedOptions) -> Sink {
    if let Some(recipe) = options.purpose.recipe().filter(|_| options.symbols.is_empty()) {
        options.symbols = recipe.basket().to_vec();
    }
    Sink::new(&options.symbols, &options.stop)
}

fn read_extra(source: &ExtraTable, options: &FeedOptions, sink: &mut Sink) -> Result<ExtraJoin> {
    // Its bytes are no part of the feed's progress.
    let table = match source {
        ExtraTable::Path(path) => open_any_table(path, &Sink::new(&[], &options.stop))?,
        ExtraTable::Memory(table) => open_memory(Arc::clone(table), Arc::default()),
    };
    let names = options.purpose.recipe().map_or(&[][..], Recipe::extra);
    if names.is_empty() {
        return Err(FeedError::new(table.name(), "expected a recipe with extra columns to fill, found none"));
    }
    ExtraJoin::read(table, names, &mut sink.output.account)
}
