//! The three comparisons: with the stored answer, and with the reference by steps and by bursts.

use anyhow::{Context, ensure};
use attick::{Accuracy, Comparison, Device, Model, compare};
use attick_models::largest_changes;

use super::right_answers::{judged_ticks, right_answers};
use super::watcher::Watcher;
use super::way::Way;
use crate::sample;
use crate::settings::EngineSettings;
use crate::source::Source;
use crate::statics::{Statics, StaticsTaken};

/// Fails if any error is over `tolerance`, as a share of its output's root mean square.
pub fn verify(
    model: &Model,
    source: &Source,
    settings: &EngineSettings,
    tolerance: f64,
    watcher: &mut dyn Watcher,
) -> anyhow::Result<()> {
    ensure!(tolerance.is_finite(), "--tolerance: expected a finite number, found {tolerance}");
    let runner = model.runner(settings.options)?;
    let is_rounded = settings.options.accuracy()? != Accuracy::Exact;
    let sample = match settings.options.device {
        // The reference cannot disagree with itself.
        Device::Reference => None,
        _ => Some(Sample::read(model, source, &settings.statics, watcher)?),
    };
    let mut worst: f64 = 0.0;
    let mut report = |watcher: &mut dyn Watcher, what: &str, comparison: Comparison| {
        let needed = comparison.tolerance_needed();
        worst = worst.max(needed);
        watcher.compared(what, comparison, needed <= tolerance);
    };
    let stored_ticks = model.file().check.input.len() / (model.inputs() + model.statics());
    watcher.begin("stored answer", None);
    let stored = model.check(&runner)?;
    report(watcher, &format!("against PyTorch's stored answer, {stored_ticks} ticks"), stored);

    if let Some(Sample { mut rows, statics }) = sample {
        let ticks = rows.len() / model.inputs();
        let filling = model.unanswered();
        ensure!(ticks > filling, "expected at least {} ticks to fill the window, found {ticks}", filling + 1);
        let judged = judged_ticks(model, ticks, source.options.max_ticks.is_some());
        let mut extent = match judged.len() {
            windows if windows < ticks - filling => format!("{windows} windows spread over {ticks} ticks"),
            _ => format!("{ticks} ticks"),
        };
        let mut right = right_answers(model, statics, &rows, &judged, watcher)?;
        if sample::is_random(model, source) && !right.iter().all(|answer| answer.is_finite()) {
            rows = sample::stored_rows(model, ticks);
            right = right_answers(model, statics, &rows, &judged, watcher)?;
            extent += " of the stored rows, as random ones have no finite answer";
        }
        let mut stream = runner.stream_with(statics)?;
        for way in [Way::Steps, Way::Bursts] {
            let answers = way.answers(model, &mut stream, &rows, &judged, watcher)?;
            let worst = compare(&answers, &right, model.outputs());
            // As for the stored answer, ticks count from the first that has an answer.
            let worst = Comparison { tick: judged[worst.tick] - filling, ..worst };
            report(watcher, &format!("{} against the reference, {extent}", way.name()), worst);
            if let Some(share) = largest_changes(&answers, &right, model.outputs()).filter(|_| is_rounded) {
                watcher.largest_changed(share);
            }
        }
    }
    ensure!(
        worst <= tolerance,
        "expected errors within {tolerance:.1e} of each output's root mean square, found {worst:.1e}"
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

    fn read(
        model: &'a Model,
        source: &Source,
        given: &'a [Statics],
        watcher: &mut dyn Watcher,
    ) -> anyhow::Result<Self> {
        let wanted = sample::wanted_ticks(model, source);
        let most = sample::most_ticks(bytes_a_tick(model)?);
        ensure!(wanted > 0, Self::EMPTY);
        let mut statics = given.last().map_or(model.stored_statics(), |last| &last.values);
        // A file may be short, so a large `--ticks` is then just a way to ask for all of it.
        if source.is_simulator() {
            sample::check_ticks(wanted, most)?;
        }
        if sample::is_random(model, source) {
            return Ok(Self { rows: sample::random_rows(model, source)?, statics });
        }
        let mut feed = sample::open(model, source)?;
        let mut rows = Vec::new();
        let mut symbol = None;
        let on_read = |notes: &_| watcher.read(notes);
        let ticks = sample::for_first_symbol(&mut feed, wanted.min(most + 1), on_read, |row| {
            rows.extend(row.values);
            symbol = Some(row.symbol as usize);
        })?;
        sample::check_ticks(ticks, most)?;
        let name = &feed.symbols()[symbol.context(Self::EMPTY)?];
        if !given.is_empty() {
            StaticsTaken::new(given, std::slice::from_ref(name)).check(given, true)?;
            statics = Statics::of(given, name);
        }
        Ok(Self { rows, statics })
    }
}

/// The memory that checking takes for each tick, at the most.
fn bytes_a_tick(model: &Model) -> anyhow::Result<usize> {
    // A growing vector of rows, a device's answers, the reference's in a growing vector of float64, and the
    // tick's number.
    let held = size_of::<f32>() * (2 * model.inputs() + 5 * model.outputs()) + size_of::<usize>();
    if model.memory().is_some() {
        return Ok(held);
    }
    // The reference takes a recurrent model's ticks all at once, and holds a few operations' results for
    // each.
    const LIVE_RESULTS: usize = 4;
    let graph = &model.file().graph;
    let sizes = graph.shapes(1)?.into_iter().zip(graph.shapes(2)?);
    let growths = sizes.map(|(one, two)| two.iter().product::<usize>() - one.iter().product::<usize>());
    Ok(held + LIVE_RESULTS * size_of::<f64>() * growths.max().unwrap_or(0))
}
