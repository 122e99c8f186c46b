//! `attick replay`: a feed through an engine to a consumer thread.

mod files;
mod jobs;

use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::ensure;
use attick::{Config, Device, Model};
use attick_bench::Pace;
use attick_market::{Feed, files_passed_over};

use crate::feed_args::FeedArgs;
use crate::interrupt::Interrupt;
use crate::model_args::ModelArgs;
use crate::terminal::{complain, progress_bar};
use attick_replay::StaticsTaken;
use attick_replay::output::{Inputs, has_extension};
use attick_replay::play::{self, Feeder, MAX_BATCH};
use attick_replay::report::Report;
use attick_replay::score::{self, Settings};
use attick_replay::{Summary, purpose};
use files::{Ending, FileArgs};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    feed: FeedArgs,

    #[command(flatten)]
    model: ModelArgs,

    #[command(flatten)]
    files: FileArgs,

    /// max, recorded, or a multiple of the recorded speed such as 10x
    #[arg(long, default_value = "max")]
    pace: Pace,

    /// The most ticks worked off as one batch [default: 1 at --pace max, else 64]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=i64::from(MAX_BATCH)))]
    batch: Option<u16>,

    /// When a window model falls behind --pace, takes in every tick but answers only each symbol's newest
    #[arg(long, conflicts_with = "jobs")]
    newest_only: bool,

    /// Also publishes through this file, for `attick tail` and other processes; best in /dev/shm
    #[arg(long, value_name = "FILE")]
    publish: Option<PathBuf>,

    /// The most symbols [default: 16384, or fewer for a model with much state or many outputs]
    #[arg(long, value_name = "N")]
    max_symbols: Option<usize>,

    /// Scores N files at once (or `all` cores' worth), each alone, into the folder --out. Skips finished ones
    #[arg(long, short, value_name = "N", value_parser = jobs::parse_count, requires_all = ["feeds", "out"],
          conflicts_with_all = ["pace", "batch", "publish", "report", "threads", "merge"])]
    jobs: Option<NonZeroUsize>,

    /// The kind of file that --jobs writes
    #[arg(long, value_name = "KIND", default_value = "parquet", value_parser = ["parquet", "csv"], requires = "jobs")]
    out_format: String,
}

impl Args {
    fn config(&self, model: &Model) -> Config {
        let options = self.model.options();
        let usual_batch = match (options.device, self.pace) {
            (Device::Reference, _) => play::throughput_batch(model, Device::Reference),
            (_, Pace::Max) => 1,
            (_, Pace::Recorded(_)) => Config::default().max_batch,
        };
        let batch = self.batch.map_or(usual_batch, usize::from);
        Config {
            publish: self.publish.clone(),
            newest_only: self.newest_only,
            ..play::config(model, options, self.max_symbols, batch)
        }
    }

    /// The files that are in use beside the `feeds`.
    fn inputs(&self, feeds: &[PathBuf]) -> Inputs {
        Inputs::new(feeds.iter().chain(&self.model.model).chain(&self.publish))
    }

    /// Whether some of the feed may be left unread.
    fn reads_a_part(&self) -> bool {
        !self.feed.feeds.is_empty() && (self.feed.ticks.is_some() || !self.feed.symbols.is_empty())
    }

    /// Closes the file of predictions, and says what it is worth.
    fn ending(&self, fed: anyhow::Result<()>, feeder: &mut Feeder, feed: &Feed, is_stopped: bool) -> Ending {
        let closed = feeder.finish_writing();
        let statics = &self.model.statics;
        let is_part = self.reads_a_part() || is_stopped || fed.is_err();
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

    fn run_jobs(&self, model: &Model, folder: &Path, jobs: usize) -> anyhow::Result<()> {
        let names_a_file = folder == Path::new("-") || has_extension(folder, &["csv", "parquet", "pq"]);
        ensure!(
            folder.is_dir() || !names_a_file && !folder.exists(),
            "{}: with --jobs, expected a folder for --out, which gets a file for each input",
            folder.display()
        );
        let settings = Settings {
            options: self.model.options(),
            format: self.feed.format,
            symbols: self.feed.symbols.clone(),
            renames: self.feed.renames.clone(),
            ticks: self.feed.ticks,
            max_symbols: self.max_symbols,
            statics: self.model.statics.clone(),
            overwrite: self.files.overwrite,
        };
        let tasks = score::plan(&self.feed.feeds, folder, &self.out_format)?;
        if settings.overwrite {
            score::keep_inputs(&tasks, self.model.model.as_deref())?;
        }
        // As with each result's line, a failure to print is ignored.
        let _ = write!(io::stdout(), "{}", files_passed_over(&self.feed.feeds)?);
        let taken = jobs::run(model, tasks, &settings, jobs)?;
        taken.check(&settings.statics, self.reads_a_part())
    }
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let model = args.model.load()?;
    if let (Some(jobs), Some(folder)) = (args.jobs, &args.files.out) {
        return args.run_jobs(&model, folder, jobs.get());
    }
    let has_files = args.files.out.is_some() || args.files.report.is_some();
    let interrupt = if has_files { Interrupt::listen()? } else { Interrupt::default() };
    let replayed = run_alone(&args, &model, &interrupt);
    if interrupt.has_come() {
        replayed.as_ref().err().into_iter().for_each(complain);
        interrupt.obey()?;
    }
    replayed
}

fn run_alone(args: &Args, model: &Model, interrupt: &Interrupt) -> anyhow::Result<()> {
    // Before the feed is opened, which may wait long for a pipe.
    args.files.keep_from(&args.inputs(&args.feed.feeds))?;
    let mut files = args.files.claim(model)?;
    let mut feed = match args.feed.open_until(purpose(model)?, interrupt.stop()) {
        Err(_) if interrupt.has_come() => return Ok(()),
        opened => opened?,
    };
    let config = args.config(model);
    let options = config.options;
    let batch = config.max_batch;
    let mut feeder = Feeder::new(model, config, Some(args.pace))?;
    // Again, now that the files inside folders are known, and the ring exists.
    args.files.keep_from(&args.inputs(feed.files()))?;

    let total = feed.progress().total;
    feeder.is_live = files.streams_rows() && total.is_none();
    feeder.report = args.files.report.is_some().then(Report::new).transpose()?;
    feeder.writer = files.writer()?;
    feeder.statics = args.model.statics.clone();
    feeder.stop = interrupt.stop();
    let bar = progress_bar(total)?;
    let start = Instant::now();
    let fed = feeder.run(&mut feed, |progress| bar.set_position(progress.done));
    let ending = args.ending(fed, &mut feeder, &feed, interrupt.has_come());
    let elapsed = start.elapsed();
    drop(bar);

    let summary = Summary {
        feeds: &args.feed.feeds,
        symbols: feed.symbols(),
        account: feed.account(),
        model,
        options,
        pace: args.pace,
        batch,
        elapsed,
        counters: feeder.counters(),
        latencies: feeder.latencies().expect("a replay is timed"),
    };
    let mut screen: Box<dyn Write> =
        if files.use_standard_output() { Box::new(io::stderr()) } else { Box::new(io::stdout()) };
    files.settle(ending, || feeder.report.as_ref().expect("a page has its report").page(&summary))?;
    Ok(write!(screen, "{summary}")?)
}
