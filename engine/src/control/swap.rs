//! Changing the model while ticks flow.
//!
//! The shard computes each tick's row for the new model too, and queues it. A background thread runs those rows
//! through the symbol's new stream until that is warm, then hands the stream to the shard. With the same
//! recipe both models get the same rows, so the feature state is never interrupted.

use std::mem;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use attick_market::{Input, Tick};
use attick_process::{Footprint, Role, Spans, Thread};
use rtrb::{Consumer, Producer};

use super::EngineError;
use super::desk::{Answering, Desk};
use super::edition::{Edition, Scorer, SymbolFeatures};
use super::orders::Order;
use super::queue::touched_queue;
use super::registry::{Entry, RECIPE_CHANGED, ROWS_GIVEN, Registry, Shared, SwapProgress, UNDECIDED};
use crate::{Device, Model, Options, Stream};

/// Shared out among the symbols' queues of rows.
const QUEUE_BUDGET_BYTES: usize = 32 << 20;
/// A stream is handed over only when it is this near the live ticks, since the shard must run the rest.
const MAX_ROWS_BEHIND: usize = 8;
const IDLE_PAUSE: Duration = Duration::from_micros(200);

/// The shard's end of one symbol's rows. A row of NaN tells the stream to start again.
pub struct RowQueue {
    rows: Producer<f32>,
    inputs: usize,
    just_restarted: bool,
}

impl RowQueue {
    #[inline]
    pub fn push(&mut self, input: Input) {
        if !input.status.reaches_model() {
            return;
        }
        if input.reset_model {
            self.restart();
        }
        // There is always room left to say that a row was lost, which only makes the warming start again.
        if self.rows.slots() >= 2 * self.inputs && self.rows.push_entire_slice(input.values).is_ok() {
            self.just_restarted = false;
        } else {
            self.restart();
        }
    }

    fn restart(&mut self) {
        if !mem::replace(&mut self.just_restarted, true)
            && let Ok(row) = self.rows.write_chunk_uninit(self.inputs)
        {
            row.fill_from_iter(std::iter::repeat(f32::NAN));
        }
    }
}

/// What a symbol's seat holds of the next model.
pub struct Successor {
    /// First, so that it is dropped before the queue.
    footprint: Option<Footprint>,
    /// `None` if the next model takes the same rows as the present one.
    pub features: Option<SymbolFeatures>,
    pub rows: RowQueue,
}

impl Successor {
    /// Also gives the other end of its queue, which holds `queue_rows` rows.
    fn new(features: Option<SymbolFeatures>, inputs: usize, queue_rows: usize) -> (Box<Self>, Consumer<f32>) {
        let mut spans = Spans::default();
        let (producer, consumer) = touched_queue(queue_rows * inputs, || 0.0, &mut spans);
        let rows = RowQueue { rows: producer, inputs, just_restarted: true };
        let mut successor = Box::new(Self { footprint: None, features, rows });
        spans.add(&*successor);
        // SAFETY: the successor holds an end of the queue, and no forked child uses or drops an engine.
        successor.footprint = Some(unsafe { Footprint::new(spans) });
        (successor, consumer)
    }

    /// `present` is what the tick means for the present model.
    pub fn take_tick(&mut self, tick: &mut Tick, present: Input) {
        self.rows.push(self.features.as_mut().map_or(present, |features| features.update(tick)));
    }

    pub fn reset(&mut self) {
        self.features.iter_mut().for_each(SymbolFeatures::reset);
        self.rows.restart();
    }
}

/// Runs the rows that are waiting now, and tells whether there were any.
pub fn catch_up(desk: &mut Desk, stream: &mut Stream, rows: &mut Consumer<f32>) -> bool {
    let (inputs, waiting) = (desk.inputs, rows.slots());
    let mut left = waiting;
    while left > 0
        && let Ok(chunk) = rows.read_chunk(left.min(desk.max_batch() * inputs))
    {
        // The queue holds a whole number of rows, so its end never splits one.
        let values = chunk.as_slices().0;
        let count = values.chunks_exact(inputs).take_while(|row| !row[0].is_nan()).count();
        if count == 0 {
            stream.reset();
        }
        desk.load(&values[..count * inputs]);
        // A fault resets the stream, and will show on its first live tick if it lasts.
        let _ = desk.run(stream, count, Answering::None, None);
        chunk.commit(count.max(1) * inputs);
        left -= count.max(1) * inputs;
    }
    waiting > 0
}

/// A symbol that is being warmed.
struct Pupil {
    symbol: u32,
    scorer: Box<Scorer>,
    /// Warms in the scorer's place where that would take turns with live ticks: on a GPU, or on helper threads.
    stand_in: Option<Stream>,
    rows: Consumer<f32>,
}

fn check_compatible(shared: &Shared, old: &Edition, new: &Edition) -> Result<(), EngineError> {
    let same = |what, expected: String, found: String| {
        if expected == found { Ok(()) } else { Err(EngineError::Incompatible { what, expected, found }) }
    };
    let names = |edition: &Edition| format!("{:?}", edition.model.output_names());
    same("outputs", names(old), names(new))?;
    let statics = |edition: &Edition| edition.model.statics().to_string();
    same("number of static inputs", statics(old), statics(new))?;
    let inputs = |edition: &Edition| match &edition.recipe {
        Some(recipe) => format!("the recipe {}", recipe.to_json()),
        None => format!("rows of {} values", edition.model.inputs()),
    };
    let may_differ = inputs(old) != inputs(new)
        && old.recipe.is_some()
        && new.recipe.is_some()
        && shared.feeding.compare_exchange(UNDECIDED, RECIPE_CHANGED, Relaxed, Relaxed) != Err(ROWS_GIVEN);
    if may_differ { Ok(()) } else { same("inputs", inputs(old), inputs(new)) }
}

pub fn begin(shared: &Arc<Shared>, model: &Model) -> Result<(), EngineError> {
    let is_serving = |registry: &mut Registry| {
        registry.check_no_swap()?;
        Ok(registry.edition.model.version() == model.version())
    };
    // Its streams are as warm as they can be, and a recurrent model's new ones would never quite equal them.
    if shared.with_registry(is_serving)? {
        return Ok(());
    }
    let mut edition = Edition::new(model, &shared.config, shared.shape.max_symbols)?;
    let Options { device, threads, .. } = shared.config.options;
    let plain = Options {
        device: Device::Cpu,
        threads: 1,
        max_streams: shared.shape.max_symbols,
        ..shared.config.options
    };
    let stand_ins = (device == Device::Cuda || threads > 1).then(|| model.runner(plain)).transpose()?;
    shared.with_registry(|registry| {
        registry.check_no_swap()?;
        check_compatible(shared, &registry.edition, &edition)?;
        edition.side = 1 - registry.edition.side;
        let seats = shared.shape.max_symbols.div_ceil(shared.shape.lanes);
        registry.outboxes.iter_mut().try_for_each(|outbox| outbox.make_room(1 + seats))?;

        let inputs = model.inputs();
        let queue_rows =
            (QUEUE_BUDGET_BYTES / (4 * inputs * registry.entries.len().max(1))).clamp(64, 1 << 16);
        let (mut pupils, mut successors) = (Vec::new(), Vec::new());
        for (&symbol, Entry { statics, .. }) in &registry.entries {
            let mut scorer =
                edition.scorer(shared.place(symbol).shard, statics, registry.watchlist.as_ref())?;
            let features = scorer.features.take().filter(|_| edition.recipe != registry.edition.recipe);
            let (successor, rows) = Successor::new(features, inputs, queue_rows);
            successors.push((symbol, successor));
            let stand_in = stand_ins.as_ref().map(|runner| runner.stream_with(statics)).transpose()?;
            pupils.push(Pupil { symbol, scorer, stand_in, rows });
        }
        let desk = stand_ins.as_ref().map_or_else(|| edition.desk(), |runner| edition.desk_on(runner));
        let theirs = shared.clone();
        let role = Role::Background { core: None };
        let thread = Thread::spawn("attick-swap", role, move || _ = warm(&theirs, desk, pupils))?;

        // Nothing fails from here on.
        registry.swap_threads.retain(|thread| !thread.is_finished());
        registry.swap_threads.push(thread);
        for outbox in &mut registry.outboxes {
            outbox.send(Order::Desk(edition.side, Some(edition.desk())));
        }
        for (symbol, successor) in successors {
            let place = shared.place(symbol);
            registry.outboxes[place.shard].send(Order::Succeed(place.seat, Some(successor)));
        }
        registry.entries.values_mut().for_each(|entry| entry.swapping = true);
        (registry.edition, registry.swap) = (Arc::new(edition), SwapProgress::Warming);
        Ok(())
    })
}

/// The background thread. It ends early, with an error, when the engine is dropped.
fn warm(shared: &Shared, mut desk: Box<Desk>, mut pupils: Vec<Pupil>) -> Result<(), EngineError> {
    while !pupils.is_empty() {
        let hurried = shared.with_registry(|registry| {
            pupils.retain(|pupil| registry.entry(pupil.symbol).is_ok_and(|entry| entry.swapping));
            Ok(registry.swap == SwapProgress::Hurried)
        })?;
        let mut worked = false;
        for mut pupil in mem::take(&mut pupils) {
            let stream = pupil.stand_in.as_mut().unwrap_or(&mut pupil.scorer.stream);
            worked |= catch_up(&mut desk, stream, &mut pupil.rows);
            let ready =
                hurried || (desk.is_warm(stream) && pupil.rows.slots() <= MAX_ROWS_BEHIND * desk.inputs);
            pupils.extend(if ready { hand_over(shared, pupil)? } else { Some(pupil) });
        }
        if !worked {
            std::thread::sleep(IDLE_PAUSE);
        }
    }
    wait_until(shared, |registry| {
        let has_room = registry.outboxes.iter_mut().all(|outbox| outbox.make_room(1).is_ok());
        if has_room {
            let old_side = 1 - registry.edition.side;
            registry.outboxes.iter_mut().for_each(|outbox| outbox.send(Order::Desk(old_side, None)));
            registry.swap = SwapProgress::Done;
        }
        has_room
    })?;
    // The old model is freed here, as its parts come back.
    wait_until(shared, |registry| {
        let all_back = registry.outboxes.iter_mut().map(|outbox| outbox.collect()).sum::<usize>() == 0;
        all_back || registry.swap != SwapProgress::Done
    })
}

fn wait_until(shared: &Shared, mut done: impl FnMut(&mut Registry) -> bool) -> Result<(), EngineError> {
    while !shared.with_registry(|registry| Ok(done(registry)))? {
        std::thread::sleep(IDLE_PAUSE);
    }
    Ok(())
}

/// Sends a pupil to its shard, or gives it back if the shard has too many orders waiting.
fn hand_over(shared: &Shared, mut pupil: Pupil) -> Result<Option<Pupil>, EngineError> {
    if let Some(stand_in) = &mut pupil.stand_in
        && !stand_in.state().is_ok_and(|state| pupil.scorer.stream.restore(&state).is_ok())
    {
        pupil.scorer.stream.reset();
    }
    shared.with_registry(|registry| {
        let place = shared.place(pupil.symbol);
        if registry.outboxes[place.shard].make_room(1).is_err() {
            return Ok(Some(pupil));
        }
        if registry.entry(pupil.symbol).is_ok_and(|entry| mem::take(&mut entry.swapping)) {
            let Pupil { scorer, rows, .. } = pupil;
            registry.outboxes[place.shard].send(Order::Promote {
                seat: place.seat,
                scorer,
                rows,
                successor: None,
            });
        }
        Ok(None)
    })
}
