//! A timed replay from start to end: claiming its files, running the feed, and settling the files.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use attick::{Config, Device, Model};
use attick_bench::{Pace, Schedule};
use attick_market::{Feed, Progress};

use super::feeder::Feeder;
use super::files::{Ending, FileSettings};
use super::sizes;
use crate::output::Inputs;
use crate::report::Report;
use crate::settings::EngineSettings;
use crate::source::{Source, purpose};
use crate::statics::StaticsTaken;
use crate::summary::Summary;

/// All that `attick replay` is told, apart from the model.
pub struct Replay {
    /// The recording, or else the simulator.
    pub source: Source,
    /// How the model is served.
    pub engine: EngineSettings,
    /// What is written, beside the summary.
    pub files: FileSettings,
    /// Where the model came from, so that no output replaces it.
    pub model_path: Option<PathBuf>,
    /// When each tick is due: at once, or by its recorded time.
    pub pace: Pace,
    /// A longer wait for the next tick is shortened to this.
    pub max_silence: Duration,
    /// The most ticks in a batch. By default 1 at the greatest pace, and otherwise the engine's own.
    pub batch: Option<usize>,
    /// See [`Config::newest_only`].
    pub newest_only: bool,
    /// See [`Config::publish`].
    pub publish: Option<PathBuf>,
}

/// What a replay gives back once its files are in place.
pub struct Replayed {
    /// The counts and latencies, which print as `attick replay` shows them.
    pub summary: Summary,
    /// A file went to standard output, so nothing else may.
    pub used_standard_output: bool,
}

impl Replay {
    /// A stop ends the feed where it stands, and the files are still finished. If it comes before the feed is
    /// open, there is nothing to sum up.
    pub fn run(&self, model: &Model, on_progress: impl FnMut(Progress)) -> anyhow::Result<Option<Replayed>> {
        // Before the feed is opened, which may wait long for a pipe.
        self.files.keep_from(&self.inputs(&self.source.paths))?;
        let mut files = self.files.claim(model)?;
        let mut feed = match self.source.open(purpose(model)?) {
            Err(_) if self.source.is_stopped() => return Ok(None),
            opened => opened?,
        };
        let config = self.config(model);
        let batch = config.max_batch;
        let mut feeder = Feeder::new(model, config)?.timed(self.schedule())?;
        // Again, now that the files inside folders are known, and the ring exists.
        self.files.keep_from(&self.inputs(feed.files()))?;

        feeder.is_live = files.writes_rows_directly() && feed.progress().total.is_none();
        feeder.report = self.files.report.is_some().then(Report::default);
        feeder.writer = files.writer()?;
        feeder.statics = self.engine.statics.clone();
        feeder.stop = self.source.options.stop.clone();
        let start = Instant::now();
        let fed = feeder.run(&mut feed, on_progress);
        let ending = self.ending(fed, &mut feeder, &feed);

        let summary = Summary {
            elapsed: start.elapsed(),
            feeds: self.source.paths.clone(),
            symbols: feed.symbols().to_vec(),
            account: feed.account().clone(),
            model: model.clone(),
            options: self.engine.options,
            pace: self.pace,
            batch,
            counters: feeder.counters(),
            timing: feeder.timing().expect("a replay is timed"),
        };
        let used_standard_output = files.use_standard_output();
        files.settle(ending, || feeder.report.as_ref().expect("a page has its report").page(&summary))?;
        Ok(Some(Replayed { summary, used_standard_output }))
    }

    fn schedule(&self) -> Option<Schedule> {
        match self.pace {
            Pace::Max => None,
            Pace::Recorded(speed) => Some(Schedule::new(speed, self.max_silence)),
        }
    }

    fn config(&self, model: &Model) -> Config {
        let usual_batch = match (self.engine.options.device, self.pace) {
            (Device::Reference, _) => sizes::throughput_batch(model, Device::Reference),
            (_, Pace::Max) => 1,
            (_, Pace::Recorded(_)) => Config::default().max_batch,
        };
        Config {
            publish: self.publish.clone(),
            newest_only: self.newest_only,
            ..sizes::config(model, &self.engine, self.batch.unwrap_or(usual_batch))
        }
    }

    /// The files that are in use beside the `feeds`.
    fn inputs(&self, feeds: &[PathBuf]) -> Inputs {
        Inputs::new(feeds.iter().chain(&self.model_path).chain(&self.publish))
    }

    /// Closes the file of predictions, and says what it is worth.
    fn ending(&self, fed: anyhow::Result<()>, feeder: &mut Feeder, feed: &Feed) -> Ending {
        let closed = feeder.finish_writing();
        let statics = &self.engine.statics;
        let is_stopped = self.source.is_stopped();
        let is_part = self.source.reads_a_part() || is_stopped || fed.is_err();
        let named = StaticsTaken::new(statics, feed.symbols()).check(statics, is_part);
        let has_ticks = feeder.counters().all_ticks() > 0;
        match (fed, closed.and(named)) {
            (Err(error), _) if !has_ticks => Ending::NothingMade(Err(error)),
            (Ok(()), _) if !has_ticks && is_stopped => Ending::NothingMade(Ok(())),
            (Ok(()), Ok(())) => Ending::Whole,
            (Err(error), Ok(())) => Ending::CutShort(error),
            (Err(error), Err(_)) | (Ok(()), Err(error)) => Ending::Failed(error),
        }
    }
}
