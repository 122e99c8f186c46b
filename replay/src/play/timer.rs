//! When each tick is due, when its prediction reaches a consumer, and whose time that was.

use std::collections::VecDeque;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::ensure;
use attick::{Received, Subscriber};
use attick_bench::{HostDelays, Schedule, StallWatch};
use rtrb::{Consumer, Producer, RingBuffer};

use super::consumer::{self, Arrival};
use crate::timing::Timing;

/// It must be used on the thread that made it, whose stalls it watches.
pub struct Timer {
    /// `None` at the greatest pace.
    schedule: Option<Schedule>,
    dues: VecDeque<Instant>,
    arrivals: Consumer<Arrival>,
    /// With one core, a consumer thread would time the scheduler, so the feeder is its own consumer.
    own_consumer: Option<(Subscriber, Producer<Arrival>)>,
    watch: StallWatch,
    host_delays: HostDelays,
    timing: Timing,
}

impl Timer {
    /// At most `capacity` ticks may await [`Self::arrival`].
    pub fn start(
        subscriber: Subscriber,
        schedule: Option<Schedule>,
        capacity: usize,
    ) -> anyhow::Result<Self> {
        let (sender, arrivals) = RingBuffer::new(capacity);
        let mut own_consumer = None;
        if thread::available_parallelism().is_ok_and(|cores| cores.get() == 1) {
            own_consumer = Some((subscriber, sender));
        } else {
            consumer::start(subscriber, sender)?;
        }
        Ok(Self {
            schedule,
            dues: VecDeque::with_capacity(capacity),
            arrivals,
            own_consumer,
            watch: StallWatch::start(),
            host_delays: HostDelays::default(),
            timing: Timing::default(),
        })
    }

    pub fn is_paced(&self) -> bool {
        self.schedule.is_some()
    }

    pub fn timing(&self) -> Timing {
        Timing { silences: self.schedule.as_ref().map(Schedule::silences), ..self.timing.clone() }
    }

    /// The time, after work of our own.
    #[inline]
    pub fn now(&mut self) -> Instant {
        let now = Instant::now();
        if let Some(stall) = self.watch.after_work(now) {
            self.host_delays.note(stall);
        }
        now
    }

    /// Says that the time since `start` was the replay's own, and not the engine's.
    pub fn excuse(&mut self, start: Instant) {
        self.now();
        self.schedule.iter_mut().for_each(|schedule| schedule.excuse(start, Instant::now()));
    }

    /// Notes when the next tick is due, and gives that time if it is still to come.
    pub fn next_due(&mut self, time_ns: i64) -> Option<Instant> {
        let now = self.now();
        let due = self.schedule.as_mut().map_or(now, |schedule| schedule.due(time_ns, now));
        self.dues.push_back(due);
        (due > now).then_some(due)
    }

    /// Spins as a gateway does, and calls `idle` until `due` or until it gives `false`. A call must be over
    /// in a few microseconds. The one that is under way at `due` is charged to the tick, as it would be live.
    pub fn wait_until(&mut self, due: Instant, mut idle: impl FnMut() -> bool) {
        let mut now = self.now();
        while now < due && idle() {
            now = Instant::now();
            if let Some(stall) = self.watch.after_waiting(now) {
                self.host_delays.note(stall);
            }
        }
    }

    /// To be called whenever the engine may have published.
    #[inline]
    pub fn note_arrivals(&mut self) {
        if let Some((subscriber, arrivals)) = &mut self.own_consumer {
            while matches!(subscriber.poll(), Received::Prediction(_))
                && arrivals.push(Arrival { time: Instant::now(), stall: None }).is_ok()
            {}
        }
    }

    /// When the oldest tick was due, and its latency. It must have been published before the last
    /// [`now`](Self::now).
    pub fn arrival(&mut self) -> anyhow::Result<(Instant, Duration)> {
        while self.arrivals.is_empty() {
            ensure!(
                self.own_consumer.is_none() && !self.arrivals.is_abandoned(),
                "another process damaged the ring"
            );
            thread::yield_now();
        }
        let due = self.dues.pop_front().expect("each published tick was due");
        let Arrival { time, stall } = self.arrivals.pop()?;
        self.timing.record(time - due, self.host_delays.of_tick(due, time, stall));
        Ok((due, time - due))
    }
}
