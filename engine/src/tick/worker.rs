//! A queue to a pinned thread that owns a shard.

use std::sync::Arc;

use attick_market::{Event, Kind, Status};
use attick_process::{Footprint, Role, Spans, Thread, ThreadError};
use crossbeam_utils::CachePadded;
use rtrb::{Consumer, Producer};

use super::clock::Clock;
use super::counts::Count;
use super::error::TickError;
use super::queue::touched_queue;
use super::ready_row::ReadyRow;
use super::shard::{Arrival, Shard};

/// Rows wait in a queue of at most this many values, or one row.
const MAX_QUEUED_VALUES: usize = 1 << 24;
/// An idle worker rests this long between two slices of warming. A tick that comes during a slice waits for
/// its end, so they must take a small share of the time, and none of it while ticks come fast.
const WARMING_PAUSE_NS: u64 = 20_000;

/// A pair of cache lines, which cores fetch together.
#[derive(Clone, Copy)]
#[repr(align(128))]
pub struct Message {
    pub event: Event,
    pub arrival: Arrival,
    pub slot: usize,
    /// With one, the event gives only the symbol and time of a row, which is in the other queue.
    pub row_status: Option<Status>,
}

/// What of [`Config`](crate::Config) a worker needs.
#[derive(Clone, Copy)]
pub struct Settings {
    pub core: usize,
    pub queue_capacity: usize,
    pub works_ahead: bool,
    /// The length of a ready row.
    pub inputs: usize,
}

/// The caller's end of a worker. Dropping it lets the worker finish its queue, and waits for that.
pub struct Worker {
    /// First, so that it is dropped before the queues.
    _footprint: Footprint,
    messages: Producer<Message>,
    rows: Producer<f32>,
    events_queued: Arc<CachePadded<Count>>,
    gaps: GapReserve,
    /// Last, so that the queues are closed before the wait.
    _thread: Thread,
}

/// The last places of a queue. Only gaps may take them, so a gateway can always say that it has lost an
/// event.
///
/// They are all free whenever an ordinary message has just been queued. Until the next, a symbol needs only
/// one of them, since two gaps in a row say no more than one.
struct GapReserve {
    places: usize,
    taken: u64,
    /// For each slot: the symbol that last took a place, and how many ordinary messages had been queued by
    /// then.
    last_takers: Box<[Option<(u32, u64)>]>,
}

impl GapReserve {
    fn new(slots: usize, max_commands: usize) -> Self {
        // Each further symbol to have had a slot has two commands waiting: the last one's removal, and its
        // addition.
        let places = slots + max_commands / 2;
        Self { places, taken: 0, last_takers: vec![None; slots].into() }
    }
}

impl Worker {
    pub fn spawn(
        shard: Box<Shard>,
        settings: Settings,
        events_queued: Arc<CachePadded<Count>>,
    ) -> Result<Self, ThreadError> {
        let Settings { core, queue_capacity, inputs, .. } = settings;
        let gaps = GapReserve::new(shard.tables.symbols.len(), shard.inbox.commands.buffer().capacity());
        let filler = Message {
            event: Event::new(Kind::Nothing, 0, 0),
            arrival: Arrival::default(),
            slot: 0,
            row_status: None,
        };
        let mut spans = Spans::default();
        spans.add(&*events_queued);
        spans.add(&gaps.last_takers[..]);
        let messages = touched_queue(queue_capacity + gaps.places, || filler, &mut spans);
        // A whole number of rows, so that none is split by the queue's end.
        let queued_rows = queue_capacity.min(MAX_QUEUED_VALUES.div_ceil(inputs));
        let rows = touched_queue(queued_rows * inputs, || 0.0, &mut spans);
        let thread = Thread::spawn("attick-worker", Role::Tick { core }, move || {
            work(shard, messages.1, rows.1, settings)
        })?;
        Ok(Self {
            // SAFETY: the worker keeps all of it alive, and no forked child uses or drops an engine.
            _footprint: unsafe { Footprint::new(spans) },
            messages: messages.0,
            rows: rows.0,
            events_queued,
            gaps,
            _thread: thread,
        })
    }

    /// Queues a message with its row, which is empty for an event, or takes neither. A gap in a full queue
    /// may be changed into a tick, or need no place of its own: then this gives `false`.
    #[inline]
    pub fn send(&mut self, message: &mut Message, row: &[f32]) -> Result<bool, TickError> {
        if self.has_stopped() {
            return Err(TickError::WorkerStopped);
        }
        // The exact count is on the worker's cache line, so it is fetched only when the queue looks full.
        if self.messages.cached_slots() <= self.gaps.places && self.messages.slots() <= self.gaps.places {
            return self.send_to_full_queue(message);
        }
        if message.row_status.is_some() && self.rows.push_entire_slice(row).is_err() {
            return Err(TickError::QueueFull);
        }
        self.queue(message)
    }

    #[cold]
    fn send_to_full_queue(&mut self, message: &mut Message) -> Result<bool, TickError> {
        if message.event.kind != Kind::Gap {
            return Err(TickError::QueueFull);
        }
        let taker = Some((message.event.symbol, self.events_queued.get() - self.gaps.taken));
        if std::mem::replace(&mut self.gaps.last_takers[message.slot], taker) == taker {
            return Ok(false);
        }
        // The rest of its venue event may not get in, and readers must hear of the gap all the same.
        if !std::mem::replace(&mut message.event.last, true) {
            message.arrival.moment = Clock::new().now();
        }
        self.gaps.taken += 1;
        self.queue(message)
    }

    #[inline]
    fn queue(&mut self, message: &Message) -> Result<bool, TickError> {
        self.messages.push(*message).map_err(|_| TickError::QueueFull)?;
        self.events_queued.add(1);
        Ok(true)
    }

    #[inline]
    pub fn has_stopped(&self) -> bool {
        self.messages.is_abandoned()
    }
}

/// Never sleeps: waking a thread takes a system call on the tick's own thread.
fn work(mut shard: Box<Shard>, mut messages: Consumer<Message>, mut rows: Consumer<f32>, settings: Settings) {
    shard.warm_up();
    let clock = Clock::new();
    let mut idle_since = clock.now();
    let mut handled = 0;
    loop {
        // Counted before the commands are read, so that no command sent ahead of these events is overlooked.
        let waiting = messages.slots() as u64;
        let count = waiting.min(shard.obey(handled) - handled);
        if count == 0 {
            if messages.is_abandoned() && messages.is_empty() {
                shard.obey(handled);
                return shard.finish_checkpoint();
            }
            if shard.finish_published_batch() || (settings.works_ahead && shard.work_ahead()) {
                continue;
            }
            if shard.is_copying() || clock.between_ns(idle_since, clock.now()) > WARMING_PAUSE_NS {
                shard.keep_warm();
                idle_since = clock.now();
            }
            std::hint::spin_loop();
            continue;
        }
        // There is no caller to tell of an error here: each shows as a status and in the counters.
        for message in (0..count).map_while(|_| messages.pop().ok()) {
            let Message { event, arrival, slot, row_status } = message;
            let Some(status) = row_status else {
                let _ = shard.push_event(slot, &event, arrival);
                continue;
            };
            if let Ok(chunk) = rows.read_chunk(settings.inputs) {
                let values = chunk.as_slices().0;
                let row = ReadyRow { symbol: event.symbol, time_ns: event.time_ns, status, values };
                let _ = shard.push_row(slot, row, arrival);
                chunk.commit_all();
            }
        }
        handled += count;
        let _ = shard.flush();
        shard.counts.handled.set(handled);
        idle_since = clock.now();
    }
}
