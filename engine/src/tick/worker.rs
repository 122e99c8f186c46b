//! The threaded front: a queue to a pinned thread that owns a shard.

use std::sync::Arc;

use attick_market::{Event, Kind, Status};
use attick_process::{Footprint, Role, Spans, Thread};
use crossbeam_utils::CachePadded;
use rtrb::{Consumer, Producer};

use super::backlog::Times;
use super::clock::{Clock, Moment};
use super::counters::Count;
use super::queue::touched_queue;
use super::shard::Shard;
use super::{Config, EngineError, TickError, orders};

/// Rows wait in a queue of at most this many values, or one row.
const MAX_QUEUED_VALUES: usize = 1 << 24;

/// One cache line.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub struct Message {
    pub event: Event,
    pub received: Moment,
    pub place: u32,
    /// With one, the event gives only the symbol and time of a row, which is in the other queue.
    pub row_status: Option<Status>,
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

/// The last slots of a queue, which only gaps may take, so that a gateway can always say that it has lost an event.
///
/// They are all free whenever an ordinary message has just been queued. Until the next, a symbol needs only one of
/// them, since two gaps in a row say no more than one.
struct GapReserve {
    slots: usize,
    taken: u64,
    /// For each seat: the symbol that last took a slot, and how many ordinary messages had been queued by then.
    last_takers: Box<[Option<(u32, u64)>]>,
}

impl GapReserve {
    fn new(seats: usize) -> Self {
        // Each further symbol to have had a seat has two orders waiting: the last one's removal, and its addition.
        Self { slots: seats + orders::capacity(seats) / 2, taken: 0, last_takers: vec![None; seats].into() }
    }
}

impl Worker {
    pub fn spawn(
        shard: Box<Shard>,
        core: usize,
        config: &Config,
        inputs: usize,
        events_queued: Arc<CachePadded<Count>>,
    ) -> Result<Self, EngineError> {
        let Config { queue_capacity, work_ahead, .. } = *config;
        let gaps = GapReserve::new(shard.seats());
        let filler = Message {
            event: Event::new(Kind::Nothing, 0, 0),
            received: Moment::default(),
            place: 0,
            row_status: None,
        };
        let mut spans = Spans::default();
        spans.add(&*events_queued);
        spans.add(&gaps.last_takers[..]);
        let messages = touched_queue(queue_capacity + gaps.slots, || filler, &mut spans);
        // A whole number of rows, so that none is split by the queue's end.
        let queued_rows = queue_capacity.min(MAX_QUEUED_VALUES.div_ceil(inputs));
        let rows = touched_queue(queued_rows * inputs, || 0.0, &mut spans);
        let thread = Thread::spawn("attick-worker", Role::Tick { core }, move || {
            work(shard, messages.1, rows.1, inputs, work_ahead)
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

    /// Queues a message with its row, which is empty for an event, or takes neither.
    #[inline]
    pub fn send(&mut self, message: Message, row: &[f32]) -> Result<(), TickError> {
        if self.has_stopped() {
            return Err(TickError::WorkerStopped);
        }
        // The exact count is on the worker's cache line, so it is fetched only when the queue looks full.
        if self.messages.cached_slots() <= self.gaps.slots && self.messages.slots() <= self.gaps.slots {
            return self.send_to_full_queue(message);
        }
        if message.row_status.is_some() && self.rows.push_entire_slice(row).is_err() {
            return Err(TickError::QueueFull);
        }
        self.queue(message)
    }

    #[cold]
    fn send_to_full_queue(&mut self, mut message: Message) -> Result<(), TickError> {
        if message.event.kind != Kind::Gap {
            return Err(TickError::QueueFull);
        }
        let taker = Some((message.event.symbol, self.events_queued.get() - self.gaps.taken));
        if std::mem::replace(&mut self.gaps.last_takers[message.place as usize], taker) == taker {
            return Ok(());
        }
        // The rest of its venue event may not get in, and readers must hear of the gap all the same.
        if !std::mem::replace(&mut message.event.last, true) {
            message.received = Clock::new().now();
        }
        self.gaps.taken += 1;
        self.queue(message)
    }

    #[inline]
    fn queue(&mut self, message: Message) -> Result<(), TickError> {
        self.messages.push(message).map_err(|_| TickError::QueueFull)?;
        self.events_queued.add(1);
        Ok(())
    }

    #[inline]
    pub fn has_stopped(&self) -> bool {
        self.messages.is_abandoned()
    }
}

/// Spins while idle: waking a sleeping thread takes a system call on the tick's own thread.
fn work(
    mut shard: Box<Shard>,
    mut messages: Consumer<Message>,
    mut rows: Consumer<f32>,
    inputs: usize,
    works_ahead: bool,
) {
    let mut handled = 0;
    loop {
        // Counted before the orders are read, so that no order sent ahead of these events is overlooked.
        let waiting = messages.slots() as u64;
        let count = waiting.min(shard.obey(handled) - handled);
        if count == 0 {
            if messages.is_abandoned() && messages.is_empty() {
                return;
            }
            if !(works_ahead && shard.work_ahead()) {
                std::hint::spin_loop();
            }
            continue;
        }
        // There is no caller to tell of an error here: each shows as a status and in the counters.
        for Message { event, received, place, row_status } in (0..count).map_while(|_| messages.pop().ok()) {
            let Some(status) = row_status else {
                let _ = shard.push_event(place as usize, &event, received);
                continue;
            };
            if let Ok(row) = rows.read_chunk(inputs) {
                let times = Times { event_ns: event.time_ns, received };
                let _ = shard.push_row(place as usize, event.symbol, row.as_slices().0, status, times);
                row.commit_all();
            }
        }
        handled += count;
        let _ = shard.flush();
    }
}
