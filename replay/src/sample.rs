//! The first rows of one symbol, on which `verify` and `inspect --heatmap` look into a model.

use anyhow::ensure;
use attick::Model;
use attick_market::{Feed, FeedError, Row};

use crate::source::{InputNotes, Source, purpose};

const TICKS_AFTER_WARM_UP: u64 = 1000;
/// The most memory for rows that are held at once, with what is worked out from them.
const MAX_BYTES: usize = 2 << 30;

/// `--ticks`, or else enough to get well past the warm-up.
pub fn wanted_ticks(model: &Model, source: &Source) -> usize {
    let wanted = source.options.max_ticks.unwrap_or(model.warm_up().saturating_add(TICKS_AFTER_WARM_UP));
    wanted.try_into().unwrap_or(usize::MAX)
}

/// How many ticks may be held, at `bytes_a_tick` each.
pub fn most_ticks(bytes_a_tick: usize) -> usize {
    MAX_BYTES / bytes_a_tick
}

pub fn check_ticks(ticks: usize, most: usize) -> anyhow::Result<()> {
    ensure!(
        ticks <= most,
        "expected at most {most} ticks, which is what fits in {} GiB for this model, found more; \
         lower --ticks",
        MAX_BYTES >> 30
    );
    Ok(())
}

/// The simulator makes books, so a model with no recipe gets random rows in its place.
pub fn is_random(model: &Model, source: &Source) -> bool {
    source.is_simulator() && model.recipe().is_none()
}

pub fn random_rows(model: &Model, source: &Source) -> anyhow::Result<Vec<f32>> {
    let ticks = wanted_ticks(model, source);
    // They are made with their static inputs, and then copied without.
    check_ticks(ticks, most_ticks(2 * size_of::<f32>() * (model.inputs() + model.statics())))?;
    Ok(model.random_rows(source.options.simulation.seed, ticks))
}

/// For a model that has no finite answer to random rows, as when it takes the logarithm of a price: the rows
/// of its stored check, which export drew from the example's range, over and over.
pub fn stored_rows(model: &Model, ticks: usize) -> Vec<f32> {
    let stored = model.file().check.input.chunks(model.inputs() + model.statics());
    stored.cycle().take(ticks).flat_map(|row| &row[..model.inputs()]).copied().collect()
}

pub fn open(model: &Model, source: &Source) -> anyhow::Result<Feed> {
    // Only the ticks that reach the model count, so the feed itself must not stop.
    let mut endless = source.clone();
    endless.options.max_ticks = Some(u64::MAX);
    endless.open(purpose(model)?)
}

/// Shows `visit` up to `wanted` rows of the first symbol, or basket, to reach the model, and counts them.
pub fn for_first_symbol(
    feed: &mut Feed,
    wanted: usize,
    on_read: impl FnOnce(&InputNotes),
    mut visit: impl FnMut(Row<'_>),
) -> anyhow::Result<usize> {
    let mut stream = None;
    let mut ticks = 0;
    // `Err(None)` stops the feed.
    let ended: Result<_, Option<FeedError>> = feed.for_each_row(|_, row| {
        if ticks < wanted && *stream.get_or_insert(row.stream) == row.stream {
            visit(row);
            ticks += 1;
        }
        if ticks < wanted { Ok(()) } else { Err(None) }
    });
    on_read(&InputNotes::new(feed, ended.as_ref().copied().unwrap_or_default()));
    if let Err(Some(error)) = ended { Err(error.into()) } else { Ok(ticks) }
}
