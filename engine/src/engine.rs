//! The engine as its feeding thread sees it.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::time::Duration;

use attick_market::{Event, Kind, Market, Status};
use attick_process::{Footprint, Process, Spans};

use super::backlog::{Backlog, Times};
use super::clock::{Clock, Moment};
use super::counters::Tally;
use super::edition::Edition;
use super::orders;
use super::registry::{Place, RECIPE_CHANGED, ROWS_GIVEN, Registry, Shared, SwapProgress, UNDECIDED, VACANT};
use super::shadow::{Findings, Watchlist};
use super::shard::{Shard, Tables};
use super::worker::{Message, Worker};
use super::{Config, Control, EngineError, SavedState, TickError};
use crate::Model;
use crate::ring::{Ring, Shape};

enum Front {
    Inline(Box<Shard>),
    Threaded(Vec<Worker>),
}

/// Takes market events for many symbols, and publishes a [`Prediction`](crate::Prediction) for every tick.
///
/// Handing in an event allocates nothing, takes no lock and makes no system call. Symbols, subscribers and all
/// else that does are the business of its [`Control`].
///
/// Dropping the engine publishes the ticks that it still holds, then closes the ring.
///
/// An engine belongs to the process that made it. In a forked child its calls fail, and dropping it does nothing.
pub struct Engine {
    front: Front,
    control: Control,
    process: Process,
    clock: Clock,
    takes_events: bool,
    takes_rows: bool,
    works_ahead: bool,
    inputs: usize,
    _footprint: Footprint,
}

impl Engine {
    pub fn new(model: &Model, config: Config) -> Result<Self, EngineError> {
        config.check()?;
        let max_symbols = config.max_symbols.unwrap_or_else(|| Config::symbols_in_budget(model).min(1024));
        let lanes = config.worker_cores.len().max(1);
        let run = crate::predictions::now_ns() as u64;
        let shape =
            Shape { lanes, capacity: config.ring_capacity, outputs: model.outputs(), max_symbols, run };
        shape.check()?;
        let edition = Edition::new(model, &config, max_symbols)?;
        let (ring, publishers) = Ring::create(shape, model.output_names(), config.publish.as_deref())?;

        let seats = max_symbols.div_ceil(lanes);
        let (mut shards, mut outboxes, mut tallies) = (Vec::new(), Vec::new(), Vec::new());
        for publisher in publishers {
            let limits = config.book_limits(seats);
            let market = if config.grow_books { Market::growing(limits) } else { Market::new(limits) }?;
            let desks = [Some(edition.desk()), None];
            let tables = Tables { market, seats: (0..seats).map(|_| None).collect(), desks };
            let (outbox, inbox) = orders::connect(seats);
            let tally = Arc::new(Tally::new());
            let backlog = Backlog::new(&config, model.outputs(), publisher, tally.clone());
            shards.push(Shard::new(tables, backlog, inbox, tally.clone(), config.prefault));
            outboxes.push(outbox);
            tallies.push(tally);
        }
        let front = if config.worker_cores.is_empty() {
            Front::Inline(shards.remove(0))
        } else {
            let workers = shards.into_iter().zip(&config.worker_cores).zip(&outboxes).map(
                |((shard, &core), outbox)| {
                    Worker::spawn(shard, core, &config, model.inputs(), outbox.events_queued.clone())
                },
            );
            Front::Threaded(workers.collect::<Result<_, _>>()?)
        };

        let findings = Arc::new(Findings::default());
        let registry = Registry {
            outboxes,
            edition: Arc::new(edition),
            ring,
            entries: Default::default(),
            ids_by_name: Default::default(),
            vacant_ids: (0..max_symbols as u32).collect(),
            swap: SwapProgress::Done,
            watchlist: config
                .shadow
                .map(|settings| Watchlist::start(settings, findings.clone()))
                .transpose()?,
            swap_threads: Vec::new(),
        };
        let control = Control(Arc::new(Shared {
            process: Process::current(),
            config,
            shape,
            ids: (0..shape.id_stride()).map(|_| AtomicU64::new(VACANT)).collect(),
            feeding: UNDECIDED.into(),
            tallies,
            queue_full: Default::default(),
            findings,
            registry: Mutex::new(Some(registry)).into(),
        }));
        // A child may read the counters, so none of this is withheld from it.
        let mut spans = Spans::default();
        spans.add(&*control.0);
        control.0.tallies.iter().for_each(|tally| spans.add(&**tally));
        if let Front::Threaded(workers) = &front {
            spans.add(&workers[..]);
        }
        Ok(Self {
            front,
            process: control.0.process,
            _footprint: Footprint::shared_with_children(spans),
            works_ahead: control.0.config.work_ahead,
            control,
            clock: Clock::new(),
            takes_events: model.recipe().is_some(),
            takes_rows: false,
            inputs: model.inputs(),
        })
    }

    /// Adds symbols, swaps models and reads counters. Clone it for other threads.
    pub fn control(&self) -> &Control {
        &self.control
    }

    /// Applies an event and, if it ends a venue event, publishes the prediction. With workers, queues it.
    #[inline]
    pub fn on_event(&mut self, event: &Event) -> Result<(), TickError> {
        self.push_event(event)?;
        self.publish_waiting()
    }

    /// Like [`on_event`](Self::on_event), but the tick may wait for [`flush`](Self::flush), so that a backlog is
    /// worked off as one batch.
    #[inline]
    pub fn push_event(&mut self, event: &Event) -> Result<(), TickError> {
        if !self.takes_events {
            return Err(TickError::NoRecipe);
        }
        self.push(event, None)
    }

    /// Starts to load the books that the events a little way into `upcoming` will touch. With thousands of symbols
    /// and a backlog in hand, call it before each [`push_event`](Self::push_event). It changes nothing.
    #[inline]
    pub fn prefetch(&self, upcoming: &[Event]) {
        if let Front::Inline(shard) = &self.front
            && !self.process.is_forked()
        {
            shard.market().prefetch(upcoming);
        }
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
        self.push_row_as(Status::Ok, symbol, time_ns, row)
    }

    /// Like [`push_row`](Self::push_row), for a row from a book that may lack orders. Its tick is at best `partial`.
    #[inline]
    pub fn push_partial_row(&mut self, symbol: u32, time_ns: i64, row: &[f32]) -> Result<(), TickError> {
        self.push_row_as(Status::Partial, symbol, time_ns, row)
    }

    #[inline]
    fn push_row_as(
        &mut self,
        status: Status,
        symbol: u32,
        time_ns: i64,
        row: &[f32],
    ) -> Result<(), TickError> {
        if !self.takes_rows {
            if self.control.0.feeding.compare_exchange(UNDECIDED, ROWS_GIVEN, Relaxed, Relaxed)
                == Err(RECIPE_CHANGED)
            {
                return Err(TickError::RecipeChanged);
            }
            self.takes_rows = true;
        }
        if row.len() != self.inputs {
            return Err(TickError::RowLength { expected: self.inputs, found: row.len() });
        }
        self.push(&Event::new(Kind::Nothing, symbol, time_ns), Some((row, status)))
    }

    #[inline]
    fn push(&mut self, event: &Event, row: Option<(&[f32], Status)>) -> Result<(), TickError> {
        self.check_process()?;
        let received = if event.last { self.clock.now() } else { Moment::default() };
        let shared = &*self.control.0;
        if shared.ids[shared.shape.slot_of(event.symbol)].load(Acquire) != u64::from(event.symbol) {
            return Err(TickError::UnknownSymbol(event.symbol));
        }
        let Place { shard, seat } = shared.place(event.symbol);
        match &mut self.front {
            Front::Inline(shard) => {
                shard.obey(0);
                match row {
                    None => shard.push_event(seat, event, received),
                    Some((row, status)) => {
                        let times = Times { event_ns: event.time_ns, received };
                        shard.push_row(seat, event.symbol, row, status, times)
                    }
                }
            }
            Front::Threaded(workers) => {
                let (row, row_status) = row.unzip();
                let message = Message { event: *event, received, place: seat as u32, row_status };
                let sent = workers[shard].send(message, row.unwrap_or_default());
                sent.inspect_err(|error| {
                    shared.queue_full.add(u64::from(matches!(error, TickError::QueueFull)))
                })
            }
        }
    }

    /// Publishes the ticks that wait, and takes in the [`Control`]'s changes. Workers do both unasked.
    #[inline]
    pub fn flush(&mut self) -> Result<(), TickError> {
        self.check_process()?;
        if let Front::Inline(shard) = &mut self.front {
            shard.obey(0);
        }
        self.publish_waiting()
    }

    #[inline]
    fn check_process(&self) -> Result<(), TickError> {
        if self.process.is_forked() { Err(TickError::Forked) } else { Ok(()) }
    }

    #[inline]
    fn publish_waiting(&mut self) -> Result<(), TickError> {
        let Front::Inline(shard) = &mut self.front else { return Ok(()) };
        let outcome = shard.flush();
        while self.works_ahead && shard.work_ahead() {}
        outcome
    }

    /// Starts on one symbol's next answer from a window model, and tells whether there was one to start on.
    /// Only an engine with no workers and with [`Config::work_ahead`] off leaves any to do.
    #[inline]
    pub fn work_ahead(&mut self) -> bool {
        let Front::Inline(shard) = &mut self.front else { return false };
        !self.process.is_forked() && shard.work_ahead()
    }

    /// A copy of a symbol's state after all the events so far. The symbol's thread allocates and fills the copy
    /// between two ticks; [write](SavedState::write) it from another.
    pub fn save(&mut self, symbol: u32) -> Result<SavedState, EngineError> {
        let (reply, replies) = mpsc::sync_channel(1);
        let name = self.control.ask_to_save(symbol, reply)?;
        loop {
            match &mut self.front {
                Front::Inline(shard) => _ = shard.obey(0),
                Front::Threaded(workers) if workers.iter().any(Worker::has_stopped) => {
                    return Err(EngineError::Stopped);
                }
                Front::Threaded(_) => {}
            }
            if let Ok(saved) = replies.recv_timeout(Duration::from_millis(100)) {
                return saved.map(|saved| saved.renamed(&name));
            }
        }
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        if self.process.is_forked() {
            // Its threads and most of its memory are not here, and its ring is the parent's.
            std::mem::forget(std::mem::replace(&mut self.front, Front::Threaded(Vec::new())));
            return std::mem::forget(self.control.clone());
        }
        // A tick that was cut short by a panic has left nothing fit to publish.
        if !std::thread::panicking() {
            self.works_ahead = false;
            let _ = self.flush();
        }
        self.front = Front::Threaded(Vec::new());
        // Freed outside the lock, since that waits for threads which take it.
        let registry = self.control.0.registry.lock().unwrap_or_else(PoisonError::into_inner).take();
        drop(registry);
    }
}
