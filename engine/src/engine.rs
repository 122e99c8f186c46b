//! The engine as its feeding thread sees it.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use attick_market::{Book, Event, Kind, Status};
use attick_process::{Footprint, Process, Spans};

use crate::control::assembly::Assembly;
use crate::control::checkpoint::{self, Checkpoint};
use crate::control::config::Config;
use crate::control::error::EngineError;
use crate::control::handle::Control;
use crate::control::registry::{FIRST_TOPIC, Facts, RECIPE_CHANGED, ROWS_GIVEN, UNDECIDED};
use crate::control::saved::SavedState;
use crate::control::shared::Shared;
use crate::journal::{FeedRecorder, Receipt, Recorders, Step};
use crate::model::Model;
use crate::tick::clock::{Clock, Moment};
use crate::tick::error::TickError;
use crate::tick::ready_row::ReadyRow;
use crate::tick::shard::{Arrival, Shard};
use crate::tick::symbol_ids::Place;
use crate::tick::topic::Answer;
use crate::tick::worker::{self, Message, Worker};

/// How often a call that waits for a shard looks whether it is done.
const POLL_PAUSE: Duration = Duration::from_micros(100);

/// Where ticks are handled.
enum Front {
    CallersThread(Box<Shard>),
    Workers(Vec<Worker>),
}

/// Takes market events for many symbols, and publishes a [`Prediction`](crate::Prediction) for every tick.
///
/// Handing in an event allocates nothing, takes no lock and makes no system call. Symbols, subscribers and
/// all else that does are the business of its [`Control`].
///
/// Dropping the engine publishes the ticks that it still holds, finishes any checkpoint, and closes its
/// rings.
///
/// An engine belongs to the process that made it. In a forked child its calls fail, and dropping it does
/// nothing.
pub struct Engine {
    front: Front,
    /// Records each input that has been accepted, if there is a journal.
    pub(crate) recorder: Option<FeedRecorder>,
    facts: Arc<Facts>,
    control: Control,
    process: Process,
    clock: Clock,
    takes_events: bool,
    takes_rows: bool,
    works_ahead: bool,
    inputs: usize,
    /// The symbols of a resumed engine that had had an input, in order, each with the tag of its last.
    resumed_tags: Vec<(u32, u64)>,
    _footprint: Footprint,
}

impl Engine {
    /// Prepares the model, takes the memory for the books and the ring, and starts any workers. The engine
    /// has no symbols until they are added through its [`control`](Self::control).
    pub fn new(model: &Model, config: Config) -> Result<Self, EngineError> {
        let shards = config.shards();
        let assembly = Assembly::new(model, config, shards, true)?;
        let Facts { config, setup, shape, .. } = &*assembly.registry.facts;
        let create = |path| Recorders::create(path, setup, shards, shape.run);
        let recorders = config.journal.as_deref().map(create).transpose()?;
        Self::start(assembly, recorders)
    }

    /// An engine that goes on from a checkpoint, with the same symbols, ids, books, sequences and swaps.
    /// `models` must hold those that it [names](Checkpoint::model_versions). The device and the workers may
    /// be others.
    pub fn resume(models: &[Model], config: Config, checkpoint: &Checkpoint) -> Result<Self, EngineError> {
        let shards = config.shards();
        let assembly = checkpoint::load(checkpoint, models, config, shards, true)?;
        let Facts { config, setup, shape, .. } = &*assembly.registry.facts;
        let create = |path| {
            Recorders::create_after(path, setup, shards, shape.run, checkpoint.run(), checkpoint.operation())
        };
        let recorders = config.journal.as_deref().map(create).transpose()?;
        Self::start(assembly, recorders)
    }

    /// Hands the shards to their workers, or keeps the one for the caller's thread.
    pub(crate) fn start(assembly: Assembly, recorders: Option<Recorders>) -> Result<Self, EngineError> {
        let Assembly { mut shards, mut registry, worker_cores: _reserved } = assembly;
        let facts = registry.facts.clone();
        let config = &facts.config;
        let recorder = recorders.map(|Recorders { journal, feed, workers }| {
            facts.journal_health.get_or_init(|| journal.health());
            registry.journal = Some(journal);
            shards.iter_mut().zip(workers).for_each(|(shard, recorder)| shard.recorder = Some(recorder));
            feed
        });
        let symbols = shards.iter().flat_map(|shard| shard.tables.symbols.iter().flatten());
        let mut resumed_tags: Vec<_> =
            symbols.filter_map(|symbol| Some((symbol.id, symbol.last_tag?))).collect();
        resumed_tags.sort_unstable();
        let first = &registry.topic(FIRST_TOPIC)?.wanted;
        let inputs = first.profile.inputs;
        let takes_events = first.recipe.is_some();

        let front = if config.worker_cores.is_empty() {
            let mut shard = shards.remove(0);
            shard.warm_up();
            Front::CallersThread(shard)
        } else {
            let mut workers = Vec::new();
            for ((shard, &core), outbox) in
                shards.into_iter().zip(&config.worker_cores).zip(&registry.outboxes)
            {
                let Config { queue_capacity, work_ahead: works_ahead, .. } = *config;
                let settings = worker::Settings { core, queue_capacity, works_ahead, inputs };
                workers.push(Worker::spawn(shard, settings, outbox.events_queued.clone())?);
            }
            Front::Workers(workers)
        };

        // A child may read the counters, so none of this is withheld from it.
        let mut spans = Spans::default();
        spans.add(&*facts);
        for counts in &facts.shard_counts {
            spans.add(&**counts);
            spans.add(&counts.book_items[..]);
        }
        if let Front::Workers(workers) = &front {
            spans.add(&workers[..]);
        }
        let is_swapping = registry.topics.values().any(|topic| topic.swap.is_some());
        let shared = Shared::new(registry);
        let engine = Self {
            front,
            recorder,
            control: shared.with_registry(|registry| Control::new(&shared, registry, FIRST_TOPIC))?,
            process: Process::current(),
            clock: Clock::new(),
            takes_events,
            takes_rows: false,
            works_ahead: config.work_ahead,
            inputs,
            resumed_tags,
            _footprint: Footprint::shared_with_children(spans),
            facts,
        };
        if is_swapping {
            shared.with_reaper(|_| Ok(()))?;
        }
        Ok(engine)
    }

    /// Adds symbols and models, swaps them and reads counters. Clone it for other threads.
    pub fn control(&self) -> &Control {
        &self.control
    }

    /// In a resumed engine, the tag of the symbol's last event or row before the restart: its feed goes on
    /// after that one. `None` if it had had none, and in a new engine.
    pub fn last_tag(&self, symbol: u32) -> Option<u64> {
        let index = self.resumed_tags.binary_search_by_key(&symbol, |&(id, _)| id).ok()?;
        Some(self.resumed_tags[index].1)
    }

    /// Applies an event and, if it ends a venue event, publishes the prediction. With workers, queues it.
    #[inline]
    pub fn on_event(&mut self, event: &Event) -> Result<(), TickError> {
        self.on_event_with(event, Receipt::default())
    }

    /// Like [`on_event`](Self::on_event), and the prediction carries the receipt.
    #[inline]
    pub fn on_event_with(&mut self, event: &Event, receipt: Receipt) -> Result<(), TickError> {
        self.push_event_with(event, receipt)?;
        self.publish_waiting()
    }

    /// Like [`on_event`](Self::on_event), but the tick may wait for [`flush`](Self::flush), so that a backlog
    /// is worked off as one batch.
    #[inline]
    pub fn push_event(&mut self, event: &Event) -> Result<(), TickError> {
        self.push_event_with(event, Receipt::default())
    }

    /// Like [`push_event`](Self::push_event), and the prediction carries the receipt.
    #[inline]
    pub fn push_event_with(&mut self, event: &Event, receipt: Receipt) -> Result<(), TickError> {
        if !self.takes_events {
            return Err(TickError::NoRecipe);
        }
        self.push(event, None, receipt)
    }

    /// Sets one of the gateway's own numbers for a symbol. Every model whose recipe has `name` among its
    /// `extra` columns reads it from the symbol's next tick on.
    #[inline]
    pub fn set_extra(&mut self, symbol: u32, time_ns: i64, name: &str, value: f64) -> Result<(), TickError> {
        self.push_event(&Event::extra(symbol, time_ns, name, value))
    }

    /// Starts to load the books that the events a little way into `upcoming` will touch. With thousands of
    /// symbols and a backlog in hand, call it before each [`push_event`](Self::push_event). It changes
    /// nothing.
    #[inline]
    pub fn prefetch(&self, upcoming: &[Event]) {
        if let Some(shard) = self.own_shard() {
            shard.tables.market.prefetch(upcoming);
        }
    }

    /// With [`Config::grow_books`] and no workers, gives the books now the memory that `upcoming` may need,
    /// so that none of those events waits for it.
    pub fn make_room(&mut self, upcoming: &[Event]) -> Result<(), TickError> {
        self.check_process()?;
        if let Front::CallersThread(shard) = &mut self.front {
            let ids = &self.facts.ids;
            let known = upcoming.iter().filter(|event| ids.contains(event.symbol));
            shard.tables.market.make_room(known.map(|event| ids.place(event.symbol).slot as u32))?;
        }
        Ok(())
    }

    /// Publishes the prediction for a ready row of the model's inputs. With workers, queues it.
    #[inline]
    pub fn on_row(&mut self, symbol: u32, time_ns: i64, row: &[f32]) -> Result<(), TickError> {
        self.push_row(symbol, time_ns, row)?;
        self.publish_waiting()
    }

    /// Like [`on_row`](Self::on_row), but the tick may wait for [`flush`](Self::flush).
    #[inline]
    pub fn push_row(&mut self, symbol: u32, time_ns: i64, row: &[f32]) -> Result<(), TickError> {
        self.push_row_with(symbol, time_ns, row, Receipt::default())
    }

    /// Like [`push_row`](Self::push_row), and the prediction carries the receipt.
    #[inline]
    pub fn push_row_with(
        &mut self,
        symbol: u32,
        time_ns: i64,
        row: &[f32],
        receipt: Receipt,
    ) -> Result<(), TickError> {
        self.push_ready_row(ReadyRow { symbol, time_ns, status: Status::Ok, values: row }, receipt)
    }

    /// Like [`push_row`](Self::push_row), for a row from a book that may lack orders. Its tick is at best
    /// `partial`.
    #[inline]
    pub fn push_partial_row(&mut self, symbol: u32, time_ns: i64, row: &[f32]) -> Result<(), TickError> {
        self.push_ready_row(
            ReadyRow { symbol, time_ns, status: Status::Partial, values: row },
            Receipt::default(),
        )
    }

    #[inline]
    fn push_ready_row(&mut self, row: ReadyRow, receipt: Receipt) -> Result<(), TickError> {
        if !self.takes_rows {
            if self.facts.feeding.compare_exchange(UNDECIDED, ROWS_GIVEN, Relaxed, Relaxed)
                == Err(RECIPE_CHANGED)
            {
                return Err(TickError::RecipeChanged);
            }
            self.takes_rows = true;
        }
        if row.values.len() != self.inputs {
            return Err(TickError::RowLength { expected: self.inputs, found: row.values.len() });
        }
        self.push(&Event::new(Kind::Nothing, row.symbol, row.time_ns), Some(row), receipt)
    }

    /// The one way in. With a row, `event` gives only its symbol and time.
    #[inline]
    fn push(&mut self, event: &Event, row: Option<ReadyRow>, receipt: Receipt) -> Result<(), TickError> {
        self.check_process()?;
        let arrival =
            Arrival { receipt, moment: if event.last { self.clock.now() } else { Moment::default() } };
        if !self.facts.ids.contains(event.symbol) {
            return Err(TickError::UnknownSymbol(event.symbol));
        }
        let Place { shard: index, slot } = self.facts.ids.place(event.symbol);
        let mut record = |event: &Event| {
            if let Some(recorder) = &mut self.recorder {
                recorder.input(index, row.map_or(Step::Event(event, receipt), |row| row.as_step(receipt)));
            }
        };
        match &mut self.front {
            Front::CallersThread(shard) => {
                shard.obey(0);
                record(event);
                match row {
                    None => shard.push_event(slot, event, arrival),
                    Some(row) => shard.push_row(slot, row, arrival),
                }
            }
            Front::Workers(workers) => {
                let mut message =
                    Message { event: *event, arrival, slot, row_status: row.map(|row| row.status) };
                let sent = workers[index].send(&mut message, row.map_or(&[], |row| row.values));
                match sent {
                    Ok(true) => record(&message.event),
                    Err(TickError::QueueFull) => self.facts.queue_full.add(1),
                    _ => {}
                }
                sent.map(drop)
            }
        }
    }

    /// Publishes the ticks that wait, and takes in the [`Control`]'s changes. Workers do both unasked.
    #[inline]
    pub fn flush(&mut self) -> Result<(), TickError> {
        self.check_process()?;
        if let Front::CallersThread(shard) = &mut self.front {
            shard.obey(0);
        }
        self.publish_waiting()
    }

    #[inline]
    pub(crate) fn check_process(&self) -> Result<(), TickError> {
        if self.process.is_forked() { Err(TickError::Forked) } else { Ok(()) }
    }

    /// `None` with workers, and in a forked child.
    #[inline]
    fn own_shard(&self) -> Option<&Shard> {
        match &self.front {
            Front::CallersThread(shard) if !self.process.is_forked() => Some(shard),
            _ => None,
        }
    }

    #[inline]
    fn own_shard_mut(&mut self) -> Option<&mut Shard> {
        match &mut self.front {
            Front::CallersThread(shard) if !self.process.is_forked() => Some(shard),
            _ => None,
        }
    }

    #[inline]
    fn publish_waiting(&mut self) -> Result<(), TickError> {
        let Front::CallersThread(shard) = &mut self.front else { return Ok(()) };
        let outcome = shard.flush();
        while self.works_ahead && shard.work_ahead() {}
        outcome
    }

    /// The first model's newest prediction, of any symbol, and the row from which it was made. `None` before
    /// the first tick, once it has been outdated, and with workers.
    #[inline]
    pub fn answer(&self) -> Option<Answer<'_>> {
        self.answer_of(&self.control)
    }

    /// Like [`answer`](Self::answer), from the model of that handle.
    #[inline]
    pub fn answer_of(&self, model: &Control) -> Option<Answer<'_>> {
        let topics = &self.own_shard().filter(|_| self.owns(model))?.tables.topics;
        topics.iter().find(|topic| topic.id == model.topic)?.answer()
    }

    #[inline]
    fn owns(&self, handle: &Control) -> bool {
        Arc::ptr_eq(&handle.shared, &self.control.shared)
    }

    /// A symbol's book after the events so far. `None` for an unknown symbol, and with workers.
    #[inline]
    pub fn book(&self, symbol: u32) -> Option<Book<'_>> {
        let tables = &self.own_shard().filter(|_| self.facts.ids.contains(symbol))?.tables;
        let slot = self.facts.ids.place(symbol).slot;
        // Until the shard has taken a new symbol in, its slot may hold the book of an earlier one.
        let is_taken_in = tables.symbols[slot].is_some_and(|known| known.id == symbol);
        Some(if is_taken_in { tables.market.book(slot as u32) } else { Book::default() })
    }

    /// Does one piece of the work that needs no new tick, such as the start of one symbol's next answer, and
    /// tells whether there was any. Only an engine with no workers and with [`Config::work_ahead`] off leaves
    /// any to do.
    #[inline]
    pub fn work_ahead(&mut self) -> bool {
        self.own_shard_mut().is_some_and(Shard::work_ahead)
    }

    /// Spends about a microsecond on keeping the models' code, weights and busiest streams in this core's
    /// caches, or on a checkpoint that is being copied. Call it whenever there is no event. Workers do it
    /// unasked.
    #[inline]
    pub fn keep_warm(&mut self) {
        if let Some(shard) = self.own_shard_mut() {
            // A command would publish the waiting ticks, which takes longer.
            if !shard.has_waiting_ticks() {
                shard.obey(0);
            }
            shard.keep_warm();
        }
    }

    /// A copy of a symbol's state under the first model, after all the events so far. Its thread copies it
    /// between two ticks, and this call allocates; [write](SavedState::write) the state from another thread.
    pub fn save(&mut self, symbol: u32) -> Result<SavedState, EngineError> {
        self.save_of(&self.control.clone(), symbol)
    }

    /// Like [`save`](Self::save), under the model of that handle.
    pub fn save_of(&mut self, model: &Control, symbol: u32) -> Result<SavedState, EngineError> {
        if !self.owns(model) {
            return Err(EngineError::OtherEngine);
        }
        let pending = model.shared.with_registry(|registry| registry.ask_to_save(model.topic, symbol))?;
        loop {
            self.hasten_shards()?;
            model.shared.collect()?;
            if let Ok(reply) = pending.reply.recv_timeout(POLL_PAUSE) {
                return pending.finish(reply);
            }
        }
    }

    /// Takes a [checkpoint](Control::checkpoint), and returns once it is on the disk. For the end of a day:
    /// no event can be handed in meanwhile.
    pub fn checkpoint(&mut self, path: impl AsRef<Path>) -> Result<(), EngineError> {
        let pending = self.control.checkpoint(path)?;
        while !pending.is_done() {
            self.hasten_shards()?;
            std::thread::sleep(POLL_PAUSE);
        }
        pending.wait()
    }

    /// For a call that waits on the shards: does what this thread's can do, or makes sure that the workers
    /// live.
    fn hasten_shards(&mut self) -> Result<(), EngineError> {
        match &mut self.front {
            Front::CallersThread(shard) => {
                shard.obey(0);
                shard.finish_checkpoint();
                Ok(())
            }
            Front::Workers(workers) if workers.iter().any(Worker::has_stopped) => Err(EngineError::Stopped),
            Front::Workers(_) => Ok(()),
        }
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        let no_workers = Front::Workers(Vec::new());
        if self.process.is_forked() {
            // Its threads and most of its memory are not here, and its rings and journal are the parent's.
            std::mem::forget(std::mem::replace(&mut self.front, no_workers));
            std::mem::forget(self.recorder.take());
            return std::mem::forget(self.control.clone());
        }
        // A tick that was cut short by a panic has left nothing fit to publish.
        if !std::thread::panicking() {
            self.works_ahead = false;
            let _ = self.flush();
            let _ = self.hasten_shards();
        }
        self.front = no_workers;
        self.recorder = None;
        self.control.shared.stop();
    }
}
