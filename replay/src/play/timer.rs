//! When each tick is due, and when its prediction reaches a consumer.

use std::collections::VecDeque;
use std::sync::mpsc;
use std::thread;
use std::time::Instant;

use anyhow::ensure;
use attick::{Received, Subscriber, Writer};
use attick_bench::{Latencies, Pace, Schedule};
use rtrb::{Consumer, Producer, RingBuffer};

/// Empty polls before the core is offered to others, which matters on a busy machine.
const SPINS: u32 = 4096;

pub struct Timer {
    /// `None` at the greatest pace.
    schedule: Option<Schedule>,
    dues: VecDeque<Instant>,
    arrivals: Consumer<Instant>,
    /// With one core, a consumer thread would time the scheduler, so the feeder is its own consumer.
    own_consumer: Option<(Subscriber, Producer<Instant>)>,
    pub latencies: Latencies,
}

impl Timer {
    /// Starts the consumer, which ends with the ring. At most `capacity` ticks may await [`Self::arrival`].
    pub fn start(subscriber: Subscriber, pace: Pace, capacity: usize) -> anyhow::Result<Self> {
        let (sender, arrivals) = RingBuffer::new(capacity);
        let mut own_consumer = None;
        if thread::available_parallelism().is_ok_and(|cores| cores.get() == 1) {
            own_consumer = Some((subscriber, sender));
        } else {
            let (ready, is_ready) = mpsc::channel();
            thread::Builder::new().spawn(move || ready.send(()).map(|()| consume(subscriber, sender)))?;
            // The first ticks must not be charged with the consumer's start.
            is_ready.recv()?;
        }
        Ok(Self {
            schedule: if let Pace::Recorded(speed) = pace { Some(Schedule::new(speed)) } else { None },
            dues: VecDeque::with_capacity(capacity),
            arrivals,
            own_consumer,
            latencies: Latencies::new(),
        })
    }

    pub fn is_paced(&self) -> bool {
        self.schedule.is_some()
    }

    /// Says that the time since `start` was the replay's own, and not the engine's.
    pub fn excuse(&mut self, start: Instant) {
        self.schedule.iter_mut().for_each(|schedule| schedule.excuse(start, Instant::now()));
    }

    /// Notes when the next tick is due, and gives that time if it is still to come.
    pub fn next_due(&mut self, time_ns: i64) -> Option<Instant> {
        let now = Instant::now();
        let due = self.schedule.as_mut().map_or(now, |schedule| schedule.due(time_ns, now));
        self.dues.push_back(due);
        (due > now).then_some(due)
    }

    /// To be called whenever the engine may have published.
    #[inline]
    pub fn note_arrivals(&mut self) {
        if let Some((subscriber, arrivals)) = &mut self.own_consumer {
            while matches!(subscriber.poll(), Received::Prediction(_))
                && arrivals.push(Instant::now()).is_ok()
            {}
        }
    }

    /// When the oldest tick, which must have been published, was due, and its latency in nanoseconds.
    pub fn arrival(&mut self) -> anyhow::Result<(Instant, u64)> {
        while self.arrivals.is_empty() {
            ensure!(
                self.own_consumer.is_none() && !self.arrivals.is_abandoned(),
                "another process damaged the ring"
            );
            thread::yield_now();
        }
        let due = self.dues.pop_front().expect("each published tick was due");
        let latency_ns = (self.arrivals.pop()? - due).as_nanos() as u64;
        self.latencies.record(latency_ns);
        Ok((due, latency_ns))
    }
}

/// Notes when each prediction arrives, and does nothing else that could delay the next.
fn consume(mut subscriber: Subscriber, mut arrivals: Producer<Instant>) {
    let mut idle = 0;
    loop {
        match subscriber.poll() {
            Received::Prediction(_) if arrivals.push(Instant::now()).is_ok() => idle = 0,
            Received::Prediction(_) | Received::Missed(_) => return,
            Received::Empty if idle < SPINS => {
                idle += 1;
                std::hint::spin_loop();
            }
            Received::Empty => {
                if subscriber.writer() != Writer::Running && arrivals.is_abandoned() {
                    return;
                }
                idle = 0;
                thread::yield_now();
            }
        }
    }
}
