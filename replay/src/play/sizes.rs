//! How large an engine is made for a recorded feed.
//!
//! The ring and the batches hold whole answers, so their counts shrink as a model's outputs grow. That keeps
//! each within a fixed number of bytes.

use attick::{Config, Device, Model};
use attick_market::Limits;

use crate::settings::EngineSettings;

/// The largest batch that `--batch` may ask for.
pub const MAX_BATCH: u16 = 8192;
/// The ticks handed in before their predictions are written, for a model with few outputs.
const TURN_TICKS: usize = 4096;
/// More than any one venue lists.
const MAX_SYMBOLS: usize = 1 << 14;
/// For the predictions of one turn, or of one batch.
const TURN_BYTES: usize = 8 << 20;
/// For the symbols' newest predictions, two each, and again for a ring that other processes read.
const RING_BYTES: usize = 64 << 20;
/// What a prediction holds beside its outputs, rounded up to a cache line.
const LABEL_BYTES: usize = 64;
/// Enough that even a feed of many symbols gives the model several ticks of each at once.
const SCORING_TICKS: usize = 2048;
/// The weights and cache that one batch may pass over, counted once a tick. It takes a CPU about a tenth of a
/// second, so a request to stop is soon seen.
const BATCH_WORK_BYTES: usize = 8 << 30;

/// How many of the model's predictions fit in `bytes`, and at most `most`.
fn fitting(model: &Model, bytes: usize, most: usize) -> usize {
    (bytes / (LABEL_BYTES + size_of::<f32>() * model.outputs())).clamp(1, most)
}

/// The batch for a run that wants throughput, and not latency.
pub fn throughput_batch(model: &Model, device: Device) -> usize {
    let most = match device {
        // Each window is worked out alone in any case.
        _ if model.window().is_some() => 1,
        // The reference recomputes its whole context at every call.
        Device::Reference => MAX_BATCH.into(),
        Device::Cpu | Device::Cuda => {
            let tick_bytes = model.plan().weight_bytes() + model.plan().ring_bytes();
            (BATCH_WORK_BYTES / tick_bytes.max(1)).clamp(1, SCORING_TICKS)
        }
    };
    fitting(model, TURN_BYTES, most)
}

/// The ticks in a turn: whole batches, all of which the ring holds.
pub(super) fn turn_ticks(model: &Model, max_batch: usize) -> usize {
    fitting(model, TURN_BYTES, TURN_TICKS).next_multiple_of(max_batch)
}

/// An engine's settings for recorded feeds, whose books may be vast.
pub fn config(model: &Model, settings: &EngineSettings, max_batch: usize) -> Config {
    let Limits { orders, levels, .. } = Limits::default();
    let usual_symbols = Config::symbols_in_budget(model).min(fitting(model, RING_BYTES / 2, MAX_SYMBOLS));
    // A ring's capacity is rounded up to a power of two, so half of the bytes are asked for.
    let usual_capacity = fitting(model, RING_BYTES / 2, Config::default().ring_capacity);
    Config {
        options: settings.options,
        max_symbols: settings.max_symbols.or(Some(usual_symbols)),
        max_orders: Some(orders),
        max_levels: Some(levels),
        prefault: false,
        grow_books: true,
        // One more, for the tick that an engine publishes when it refuses an event.
        ring_capacity: usual_capacity.max(turn_ticks(model, max_batch) + 1),
        // The feeder knows when the next tick is due, and so when there is time for it.
        work_ahead: false,
        max_batch,
        ..Config::default()
    }
}
