//! Every wait on the device: each has a deadline, and ends at once if the device is lost.

use crate::error::{Error, Fault};
use crate::log::log;
use attick_process::Process;
use quanta::{Clock, Instant};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

/// Launches and copies queue behind other users of the card, so they get this many times a tick's deadline.
const QUEUE_DEADLINES: u32 = 10;

pub(crate) struct Watchdog {
    clock: Clock,
    deadline: Duration,
    process: Process,
    is_lost: AtomicBool,
    /// For the supervisor to log, since a tick cannot.
    has_missed_deadline: AtomicBool,
}

pub(crate) struct Wait<'a> {
    watchdog: &'a Watchdog,
    limit: Duration,
    /// When it first had to wait.
    start: Option<Instant>,
}

impl Watchdog {
    pub fn new(clock: Clock, deadline: Duration) -> Self {
        let process = Process::current();
        Self { clock, deadline, process, is_lost: false.into(), has_missed_deadline: false.into() }
    }

    #[inline]
    pub const fn tick_wait(&self) -> Wait<'_> {
        Wait { watchdog: self, limit: self.deadline, start: None }
    }

    pub const fn queue_wait(&self) -> Wait<'_> {
        Wait { watchdog: self, limit: self.deadline.saturating_mul(QUEUE_DEADLINES), start: None }
    }

    /// A forked child has no supervisor, no driver and perhaps not the mailbox's memory.
    #[inline]
    pub fn check(&self) -> Result<(), Fault> {
        if self.is_lost.load(Ordering::Relaxed) || self.process.is_forked() {
            Err(Fault::Lost)
        } else {
            Ok(())
        }
    }

    pub fn take_missed_deadline(&self) -> bool {
        self.has_missed_deadline.load(Ordering::Relaxed)
            && self.has_missed_deadline.swap(false, Ordering::Relaxed)
    }

    /// Any failure of the device or its queues is final: nobody knows what it may still write.
    pub fn lose_on_error<T>(&self, outcome: Result<T, Error>) -> Result<T, Error> {
        outcome.inspect_err(|error| {
            log!("the GPU is lost: {error}");
            self.is_lost.store(true, Ordering::Relaxed);
        })
    }
}

impl Wait<'_> {
    #[inline]
    pub fn is_over(&mut self) -> bool {
        let now = self.watchdog.clock.now();
        now.saturating_duration_since(*self.start.get_or_insert(now)) >= self.limit
    }

    /// Looks until there is something. Several calls share the one deadline.
    #[inline]
    pub fn until<T>(&mut self, mut look: impl FnMut() -> Option<T>) -> Result<T, Fault> {
        let mut is_over = false;
        // The last look comes after the deadline, in case it was this thread that stood still.
        loop {
            if let Some(found) = look() {
                return Ok(found);
            }
            self.watchdog.check()?;
            if is_over {
                self.watchdog.has_missed_deadline.store(true, Ordering::Relaxed);
                return Err(Fault::Deadline);
            }
            is_over = self.is_over();
            std::hint::spin_loop();
        }
    }
}
