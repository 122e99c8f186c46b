//! Making one recording's result, unless it is up to date.

use std::io::{self, ErrorKind};
use std::path::Path;
use std::time::Instant;

use anyhow::{Context, ensure};
use attick::Model;
use attick_market::Progress;
use attick_models::atomic_file::Target;

use super::counts::Counts;
use super::receipt::{self, Origin, Receipt, input_fingerprint};
use super::settings::Settings;
use super::task::{Task, keep_from_result};
use crate::output::{Inputs, Kind, Output, PredictionFormat, PredictionWriter};
use crate::play::{self, Feeder, PROGRESS_EVERY};
use crate::source::purpose;
use crate::statics::StaticsTaken;

/// What came of a recording that did not fail.
#[derive(Clone, Debug)]
pub struct Outcome {
    /// An earlier run had made this result from the same bytes, with the same model and settings.
    pub skipped: bool,
    /// Those of the run that made the result, which is the earlier one if it was skipped.
    pub counts: Counts,
}

/// Makes a task's result, unless it is up to date. It appears whole or not at all, and a failure leaves an
/// older result as it was.
pub fn score(
    model: &Model,
    task: &Task,
    settings: &Settings,
    mut on_progress: impl FnMut(Progress),
) -> anyhow::Result<Outcome> {
    let first = task.inputs.first().context("expected a file to score, found none")?;
    let source = settings.source(task);
    let mut feed = source.open(purpose(model)?)?;
    let mut stamp = settings.stamp(model);
    let names = &settings.input_names;
    if !names.is_empty() && !feed.input_names().is_empty() && feed.input_names() != names {
        feed = source.open(purpose(model)?.with_input_names(names))?;
        stamp += &format!(", inputs {names:?}");
    }
    keep_from_result(&Inputs::new(feed.files()), task)?;
    let check_stop = || {
        ensure!(!source.is_stopped(), "{}: stopped before the end", first.display());
        Ok(())
    };
    let mut next_progress = Instant::now();
    let mut pulse = || {
        if Instant::now() >= next_progress {
            on_progress(feed.progress());
            next_progress = Instant::now() + PROGRESS_EVERY;
        }
        check_stop()
    };
    let origin = Origin {
        source: receipt::source_name(first)?,
        stamp,
        input: input_fingerprint(feed.files(), &mut pulse)?,
    };
    let mut output = loop {
        if let Some(counts) = up_to_date(&task.out, &origin, settings) {
            return Ok(Outcome { skipped: true, counts });
        }
        match claim(&task.out, &origin, settings.overwrite) {
            Err(error) if is_busy(&error) => pulse().map(|()| std::thread::sleep(PROGRESS_EVERY))?,
            claimed => break claimed?,
        }
    };

    let batch = play::throughput_batch(model, settings.engine.options.device);
    let config = play::config(model, &settings.engine, batch);
    let mut feeder = Feeder::new(model, config)?;
    let format = PredictionFormat::new(&task.out, model.output_names(), settings.quotes)?;
    feeder.writer = Some(PredictionWriter::new(format, output.open()?, false)?);
    feeder.statics = settings.engine.statics.clone();
    feeder.stop = settings.feed.stop.clone();
    let fed = feeder.run(&mut feed, on_progress);
    let made = fed.and(feeder.finish_writing());
    check_stop()?;

    let counts = Counts::new(&feeder.counters(), &feed, &settings.engine.statics);
    let draft = output.draft().expect("a result is a file");
    // First, so that no result is ever without a receipt. One that is left without its result describes
    // nothing.
    let receipt = made.and_then(|()| Receipt::new(origin, draft.path(), &task.out, counts.clone()));
    match receipt.and_then(|receipt| receipt.write(&task.out, settings.overwrite)) {
        Ok(()) => output.finish().map(|()| Outcome { skipped: false, counts }),
        Err(error) if draft.replaces_content() && !counts.statuses.is_empty() => {
            Err(output.keep_after(error))
        }
        Err(error) => Err(error),
    }
}

/// The counts of a result that needs no work.
fn up_to_date(result: &Path, wanted: &Origin, settings: &Settings) -> Option<Counts> {
    let old = Receipt::of(result)?;
    let is_same = old.origin.stamp == wanted.stamp && old.origin.input == wanted.input;
    // Without this record, the names given to `--static` could not be checked.
    let knows_statics = settings.engine.statics.is_empty() || old.counts.statics != StaticsTaken::default();
    (is_same && knows_statics && old.describes(result)).then_some(old.counts)
}

/// A result replaces only an unchanged result of the same recording, which may have moved or changed since.
fn claim(result: &Path, origin: &Origin, overwrite: bool) -> anyhow::Result<Output> {
    let Origin { source, input, .. } = origin.clone();
    let named = result.to_owned();
    let is_earlier_result = move |file: &Path| {
        Receipt::of(&named).is_some_and(|old| {
            (old.origin.source == source || old.origin.input == input) && old.vouches_for(file)
        })
    };
    let target = Target::new(result, "result of this recording", is_earlier_result).overwrite(overwrite);
    Output::claim_file(result, Kind::Predictions, target)
}

fn is_busy(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|cause| cause.kind() == ErrorKind::ResourceBusy)
}
