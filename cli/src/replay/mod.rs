//! `attick replay`: a feed through an engine to a consumer thread.

mod consumer;
mod feeder;

use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use anyhow::bail;
use attick::{Config, Counters, Device, Engine, Model, Status};
use attick_bench::{Latencies, Pace};
use attick_market::{Feed, Limits, Purpose};

use crate::feed_args::FeedArgs;
use crate::model_args::ModelArgs;
use crate::output::PredictionWriter;

/// More than any one venue lists. Each slot takes 256 bytes of the ring, used or not.
const DEFAULT_MAX_SYMBOLS: usize = 1 << 14;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    feed: FeedArgs,

    #[command(flatten)]
    model: ModelArgs,

    /// Writes a row for every tick, as CSV or (.parquet) Parquet; `-` is standard output
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,

    /// max, recorded, or a multiple of the recorded speed such as 10x
    #[arg(long, default_value = "max")]
    pace: Pace,

    /// The most ticks worked off as one batch [default: 1 at --pace max, else 64]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=8192))]
    batch: Option<u16>,

    /// Also publishes through this file, for `attick tail` and other processes; best in /dev/shm
    #[arg(long, value_name = "FILE")]
    publish: Option<PathBuf>,

    /// The most symbols [default: as many as fit in 4 GiB, up to 16384]
    #[arg(long, value_name = "N")]
    max_symbols: Option<usize>,
}

impl Args {
    fn config(&self, model: &Model) -> Config {
        let options = self.model.options();
        let usual_batch = match (options.device, self.pace) {
            // The reference recomputes its whole context at every call.
            (Device::Reference, _) => 8192,
            (_, Pace::Max) => 1,
            (_, Pace::Recorded(_)) => Config::default().max_batch,
        };
        let Limits { orders, levels, .. } = Limits::default();
        Config {
            options,
            max_symbols: self.max_symbols.or(Some(Config::symbols_in_budget(model).min(DEFAULT_MAX_SYMBOLS))),
            max_orders: Some(orders),
            max_levels: Some(levels),
            prefault: false,
            publish: self.publish.clone(),
            max_batch: self.batch.map_or(usual_batch, usize::from),
            ..Config::default()
        }
    }

    fn writer(&self, model: &Model, feed: &Feed) -> anyhow::Result<Option<PredictionWriter>> {
        let Some(out) = &self.out else { return Ok(None) };
        let identity = |path: &Path| {
            path.metadata().ok().filter(|file| file.is_file()).map(|file| (file.dev(), file.ino()))
        };
        let mut inputs = self.model.model.iter().chain(&self.publish);
        if feed.reads(out)
            || identity(out).is_some_and(|out| inputs.any(|input| identity(input) == Some(out)))
        {
            bail!("{}: --out would overwrite a file that this replay uses", out.display());
        }
        PredictionWriter::new(out, model.output_names()).map(Some)
    }
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let model = args.model.load()?;
    let mut feed = args.feed.open(Purpose::of_model(model.recipe(), model.inputs())?)?;
    let config = args.config(&model);
    // When each tick was due, for the consumer. The feeder waits while this is full, so the ring never overflows.
    let (dues, dues_out) = rtrb::RingBuffer::new(config.ring_capacity / 2);
    let engine = Engine::new(&model, config)?;
    let writer = args.writer(&model, &feed)?;
    let control = engine.control().clone();
    let subscriber = control.subscribe()?;

    // The first ticks must not be charged with the consumer's start.
    let (ready, is_ready) = mpsc::channel();
    let consumer = std::thread::spawn(move || consumer::consume(subscriber, dues_out, writer, ready));
    is_ready.recv()?;
    let start = Instant::now();
    let fed = feeder::feed(&mut feed, engine, args.pace, dues);
    // The consumer's error comes first, since it is why the feeder stopped.
    let (latencies, writer) = consumer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
    let elapsed = start.elapsed();
    fed?;
    writer.map(PredictionWriter::finish).transpose()?;

    let summary = summary(&control.counters(), feed.symbols().len(), elapsed, &latencies, args.pace);
    let rows_on_stdout = args.out.is_some_and(|out| out == Path::new("-"));
    Ok(if rows_on_stdout {
        io::stderr().write_all(summary.as_bytes())
    } else {
        io::stdout().write_all(summary.as_bytes())
    }?)
}

fn summary(
    counters: &Counters,
    symbols: usize,
    elapsed: Duration,
    latencies: &Latencies,
    pace: Pace,
) -> String {
    let (ticks, seconds) = (counters.all_ticks(), elapsed.as_secs_f64());
    let seen = Status::ALL.into_iter().filter(|&status| counters.ticks(status) > 0);
    let statuses: Vec<_> = seen.map(|status| format!("{status} {}", counters.ticks(status))).collect();
    let statuses = if statuses.is_empty() { "none".into() } else { statuses.join(", ") };
    let measured_from = if pace == Pace::Max { "event" } else { "due time" };
    format!(
        "ticks      {ticks} in {seconds:.2} s, {:.0} a second\n\
         symbols    {symbols}\n\
         statuses   {statuses}\n\
         anomalies  {}\n\
         latency    {latencies} ({measured_from} to consumer)\n",
        ticks as f64 / seconds,
        counters.anomalies,
    )
}
