//! `attick verify`: a device against the float64 reference, and against the answer stored at export.

mod right_answers;
mod way;

use std::io::{self, Write};

use anyhow::{Context, ensure};
use attick::{Comparison, Device, Model, TOLERANCE, compare};

use crate::feed_args::FeedArgs;
use crate::model_args::ModelArgs;
use crate::sample;
use crate::terminal::while_waiting;
use attick_replay::Statics;
use attick_replay::StaticsTaken;
use right_answers::{judged_ticks, right_answers};
use way::Way;

#[derive(clap::Args)]
#[command(mut_arg("ticks", |arg| arg.help("The number of ticks to check [default: the warm-up plus 1000, with a sample of them for a costly window]")))]
pub struct Args {
    #[command(flatten)]
    feed: FeedArgs,

    #[command(flatten)]
    model: ModelArgs,

    /// The error allowed, as a share of each output's root mean square; --half needs about 0.01
    #[arg(long, value_name = "SHARE", default_value_t = TOLERANCE)]
    tolerance: f64,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    ensure!(args.tolerance.is_finite(), "--tolerance: expected a finite number, found {}", args.tolerance);
    let (model, options) = (args.model.load()?, args.model.options());
    let runner = model.runner(options)?;
    // The reference cannot disagree with itself.
    let sample = (options.device != Device::Reference).then(|| Sample::read(&model, &args)).transpose()?;
    let mut worst: f64 = 0.0;
    let mut report = |what: &str, comparison: Comparison| {
        let needed = comparison.tolerance_needed();
        worst = worst.max(needed);
        let verdict = if needed <= args.tolerance { "ok    " } else { "FAILED" };
        // A reader that has gone must not turn a failure into a quiet success.
        let _ = writeln!(io::stdout(), "{verdict} {} {what}: {comparison}", options.device);
    };
    let stored_ticks = model.file().check.input.len() / (model.inputs() + model.statics());
    let stored = while_waiting("stored answer", || model.check(&runner))?;
    report(&format!("against PyTorch's stored answer, {stored_ticks} ticks"), stored);

    if let Some(Sample { rows, statics }) = sample {
        let ticks = rows.len() / model.inputs();
        let filling = model.unanswered();
        ensure!(ticks > filling, "expected at least {} ticks to fill the window, found {ticks}", filling + 1);
        let judged = judged_ticks(&model, ticks, args.feed.ticks.is_some());
        let extent = match judged.len() {
            windows if windows < ticks - filling => format!("{windows} windows spread over {ticks} ticks"),
            _ => format!("{ticks} ticks"),
        };
        let right = right_answers(&model, statics, &rows, &judged)?;
        let mut stream = runner.stream_with(statics)?;
        for way in [Way::Steps, Way::Bursts] {
            let answers = way.answers(&model, &mut stream, &rows, &judged)?;
            let worst = compare(&answers, &right, model.outputs());
            // As for the stored answer, ticks count from the first that has an answer.
            let worst = Comparison { tick: judged[worst.tick] - filling, ..worst };
            report(&format!("{} against the reference, {extent}", way.name()), worst);
        }
    }
    ensure!(
        worst <= args.tolerance,
        "expected errors within {:.1e} of each output's root mean square, found {worst:.1e}",
        args.tolerance
    );
    Ok(())
}

/// The rows that are checked, and the static inputs that go with them.
struct Sample<'a> {
    rows: Vec<f32>,
    statics: &'a [f32],
}

impl<'a> Sample<'a> {
    const EMPTY: &'static str = "expected ticks that reach the model, found none to check";

    fn read(model: &'a Model, args: &'a Args) -> anyhow::Result<Self> {
        let wanted = sample::wanted_ticks(model, &args.feed);
        let most = sample::most_ticks(bytes_a_tick(model)?);
        ensure!(wanted > 0, Self::EMPTY);
        let mut statics = args.model.statics_or_stored(model);
        // A file may be short, so a large `--ticks` is then just a way to ask for all of it.
        if args.feed.feeds.is_empty() {
            sample::check_ticks(wanted, most)?;
        }
        if sample::is_random(model, &args.feed) {
            return Ok(Self { rows: sample::random_rows(model, &args.feed)?, statics });
        }
        let mut feed = sample::open(model, &args.feed)?;
        let mut rows = Vec::new();
        let mut symbol = None;
        let ticks = sample::for_first_symbol(&mut feed, wanted.min(most + 1), |row| {
            rows.extend(row.values);
            symbol = Some(row.symbol as usize);
        })?;
        sample::check_ticks(ticks, most)?;
        let name = &feed.symbols()[symbol.context(Self::EMPTY)?];
        let given = &args.model.statics;
        if !given.is_empty() {
            StaticsTaken::new(given, std::slice::from_ref(name)).check(given, true)?;
            statics = Statics::of(given, name);
        }
        Ok(Self { rows, statics })
    }
}

/// The memory that checking takes for each tick, at the most.
fn bytes_a_tick(model: &Model) -> anyhow::Result<usize> {
    // A growing vector of rows, a device's answers, the reference's in a growing vector of float64, and the tick's number.
    let held = size_of::<f32>() * (2 * model.inputs() + 5 * model.outputs()) + size_of::<usize>();
    if model.memory().is_some() {
        return Ok(held);
    }
    // The reference takes a recurrent model's ticks all at once, and holds a few operations' results for each.
    const LIVE_RESULTS: usize = 4;
    let graph = &model.file().graph;
    let sizes = graph.shapes(1)?.into_iter().zip(graph.shapes(2)?);
    let growths = sizes.map(|(one, two)| two.iter().product::<usize>() - one.iter().product::<usize>());
    Ok(held + LIVE_RESULTS * size_of::<f64>() * growths.max().unwrap_or(0))
}
