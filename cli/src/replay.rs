//! `attick replay`: a feed through an engine to a consumer thread.

use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use attick::Model;
use attick_bench::Pace;
use attick_replay::EngineSettings;
use attick_replay::play::{FileSettings, MAX_BATCH, Replay, Replayed};
use attick_replay::score::Settings;

use crate::feed_args::FeedArgs;
use crate::interrupt::Interrupt;
use crate::jobs::{self, Jobs};
use crate::model_args::ModelArgs;
use crate::seconds;
use crate::terminal::{complain, progress_bar};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    feed: FeedArgs,

    #[command(flatten)]
    model: ModelArgs,

    /// Writes a row for every tick, as CSV or (.parquet) Parquet; `-` is standard output. With --jobs, a
    /// folder
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,

    /// Adds bid_price, bid_size, ask_price, ask_size, stream and reset to --out, after the outputs
    #[arg(long, requires = "out")]
    quotes: bool,

    /// Writes a page of charts: latency, prices and predictions, and statuses
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,

    /// Replaces a file that attick did not write, though never an input
    #[arg(long)]
    overwrite: bool,

    /// max, recorded, or a multiple of the recorded speed such as 10x
    #[arg(long, default_value = "max")]
    pace: Pace,

    /// Shortens any longer wait for the next tick of a paced replay
    #[arg(long, value_name = "SECONDS", default_value = "1", value_parser = seconds::parse,
          requires = "pace")]
    max_silence: Duration,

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
          conflicts_with_all = ["pace", "batch", "publish", "report", "threads"])]
    jobs: Option<NonZeroUsize>,

    /// The kind of file that --jobs writes
    #[arg(long, value_name = "KIND", default_value = "parquet", value_parser = ["parquet", "csv"],
          requires = "jobs")]
    out_format: String,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let model = args.model.load()?;
    let mut source = args.feed.source();
    let engine = EngineSettings { max_symbols: args.max_symbols, ..args.model.settings() };
    if let (Some(count), Some(folder)) = (args.jobs, &args.out) {
        let jobs = Jobs {
            count: count.get(),
            feeds: &source.paths,
            folder,
            extension: &args.out_format,
            model_path: args.model.model.as_deref(),
            settings: Settings {
                feed: source.options,
                engine,
                quotes: args.quotes,
                overwrite: args.overwrite,
                ..Settings::default()
            },
        };
        return jobs.run(&model);
    }
    let has_files = args.out.is_some() || args.report.is_some();
    let interrupt = if has_files { Interrupt::listen()? } else { Interrupt::default() };
    source.options.stop = interrupt.stop();
    let replay = Replay {
        source,
        engine,
        files: FileSettings {
            out: args.out,
            quotes: args.quotes,
            report: args.report,
            overwrite: args.overwrite,
        },
        model_path: args.model.model,
        pace: args.pace,
        max_silence: args.max_silence,
        batch: args.batch.map(usize::from),
        newest_only: args.newest_only,
        publish: args.publish,
    };
    let replayed = run_and_sum_up(&replay, &model);
    if interrupt.has_come() {
        replayed.as_ref().err().into_iter().for_each(complain);
        interrupt.obey()?;
    }
    replayed
}

fn run_and_sum_up(replay: &Replay, model: &Model) -> anyhow::Result<()> {
    let mut bar = None;
    let replayed = replay.run(model, |progress| {
        bar.get_or_insert_with(|| progress_bar(progress.total)).set_position(progress.done);
    });
    drop(bar);
    match replayed? {
        Some(Replayed { summary, used_standard_output: true }) => write!(io::stderr(), "{summary}")?,
        Some(Replayed { summary, .. }) => write!(io::stdout(), "{summary}")?,
        None => {}
    }
    Ok(())
}
