//! Telling the time that the host took from a thread from the time that attick spent.
//!
//! A thread that times ticks reads the clock every few microseconds. A longer gap between two readings is
//! either slow work of our own or a *stall*: the thread had no core, because the system gave it to another
//! program or the hypervisor to another machine. The thread's own CPU clock stands still in a stall, and runs
//! during slow work, which tells the two apart. Reading it is a system call, so that is done only after a
//! gap.

use std::collections::VecDeque;
use std::mem::MaybeUninit;
use std::time::{Duration, Instant};

/// Longer than an interrupt or a slice of keeping warm, and shorter than another program's turn on a core.
pub const SHORTEST_STALL: Duration = Duration::from_micros(20);

/// The thread had no core for `lost` of the time between `from` and `to`.
#[derive(Clone, Copy, Debug)]
pub struct Stall {
    from: Instant,
    to: Instant,
    lost: Duration,
}

impl Stall {
    /// For a thread that did nothing but wait between two readings of the clock, so that any gap is a stall.
    #[inline]
    pub fn while_waiting(from: Instant, to: Instant) -> Option<Self> {
        let lost = to - from;
        (lost >= SHORTEST_STALL).then_some(Self { from, to, lost })
    }

    /// Whether the thread had only just got its core back at `time`.
    pub fn ends_at(&self, time: Instant) -> bool {
        time - self.to < SHORTEST_STALL
    }

    /// The most of it that can lie between two times.
    fn within(&self, from: Instant, to: Instant) -> Duration {
        (self.to.min(to) - self.from.max(from)).min(self.lost)
    }
}

/// Finds the stalls of the thread that made it.
pub struct StallWatch {
    last_reading: Instant,
    /// When the CPU clock was last read, and what it said.
    checked: Instant,
    cpu_time: Duration,
    sleeps: i64,
    /// Some sandboxes move a CPU clock in steps of milliseconds, which would make all slow work a stall.
    has_fine_clock: bool,
}

impl StallWatch {
    /// Watches the calling thread from now on.
    pub fn start() -> Self {
        let has_fine_clock = (0..2).all(|_| thread_cpu_time() < thread_cpu_time());
        let now = Instant::now();
        Self {
            last_reading: now,
            checked: now,
            cpu_time: thread_cpu_time(),
            sleeps: sleeps(),
            has_fine_clock,
        }
    }

    /// Takes a reading of the clock that follows work of our own.
    #[inline]
    pub fn after_work(&mut self, now: Instant) -> Option<Stall> {
        let gap = Stall::while_waiting(std::mem::replace(&mut self.last_reading, now), now)?;
        let lost = self.time_without_core().min(gap.lost);
        (lost >= SHORTEST_STALL).then_some(Stall { lost, ..gap })
    }

    /// Takes a reading that follows nothing but waiting. This also finds the pauses that a hypervisor hides
    /// from the CPU clock.
    #[inline]
    pub fn after_waiting(&mut self, now: Instant) -> Option<Stall> {
        let stall = Stall::while_waiting(std::mem::replace(&mut self.last_reading, now), now)?;
        // So that it is not found again in the next slow work.
        self.time_without_core();
        Some(stall)
    }

    /// Since the last call. A thread that went to sleep, as on a disk or a driver, gave up its core by
    /// itself.
    #[cold]
    fn time_without_core(&mut self) -> Duration {
        let cpu_time = thread_cpu_time();
        let now = Instant::now();
        let running = cpu_time.saturating_sub(std::mem::replace(&mut self.cpu_time, cpu_time));
        let away = (now - std::mem::replace(&mut self.checked, now)).saturating_sub(running);
        if away < SHORTEST_STALL || !self.has_fine_clock {
            return Duration::ZERO;
        }
        let sleeps = sleeps();
        if std::mem::replace(&mut self.sleeps, sleeps) == sleeps { away } else { Duration::ZERO }
    }
}

/// Zero where the system has no such clock.
fn thread_cpu_time() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the call only writes to `time`.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// How often this thread has gone to sleep.
fn sleeps() -> i64 {
    let mut usage = MaybeUninit::<libc::rusage>::zeroed();
    // SAFETY: the call only writes to `usage`.
    unsafe { libc::getrusage(libc::RUSAGE_THREAD, usage.as_mut_ptr()) };
    // SAFETY: zeros are a valid `rusage`, and so is what the call writes.
    unsafe { usage.assume_init() }.ru_nvcsw
}

/// Works out how much of each tick's latency came from stalls.
///
/// A tick first waits for the one before it, and is then served. The wait is the host's as far as the earlier
/// tick's latency was, so a stall is charged through the whole queue that it leaves behind, and no further.
#[derive(Default)]
pub struct HostDelays {
    stalls: VecDeque<Stall>,
    /// When the last tick arrived, and the host's part in its latency.
    last: Option<(Instant, Duration)>,
}

impl HostDelays {
    /// Takes the stalls of the thread that serves the ticks, in order.
    pub fn note(&mut self, stall: Stall) {
        self.stalls.push_back(stall);
    }

    /// The host's part in the next tick's latency. `of_consumer` is a stall that ended as the tick arrived.
    pub fn of_tick(&mut self, due: Instant, arrived: Instant, of_consumer: Option<Stall>) -> Duration {
        let (last_arrived, last_delay) = self.last.unwrap_or((due, Duration::ZERO));
        let started = due.max(last_arrived);
        while self.stalls.pop_front_if(|stall| stall.to <= started).is_some() {}
        let stalls = self.stalls.iter().take_while(|stall| stall.from < arrived).chain(&of_consumer);
        let while_served: Duration = stalls.map(|stall| stall.within(started, arrived)).sum();
        let delay = last_delay.min(started - due) + while_served.min(arrived - started);
        self.last = Some((arrived, delay));
        delay
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The host's part in each tick, with all times in microseconds.
    fn delays(stall: [u64; 2], ticks: &[[u64; 2]]) -> Vec<u128> {
        let start = Instant::now();
        let at = |time_us| start + Duration::from_micros(time_us);
        let mut delays = HostDelays::default();
        delays.note(Stall::while_waiting(at(stall[0]), at(stall[1])).unwrap());
        ticks.iter().map(|&[due, arrived]| delays.of_tick(at(due), at(arrived), None).as_micros()).collect()
    }

    #[test]
    fn a_stall_is_charged_through_the_queue_behind_it_and_no_further() {
        let ticks = [[0, 10], [500, 1110], [900, 1120], [1115, 1130], [2000, 5000]];
        assert_eq!(delays([100, 1100], &ticks), [0, 600, 210, 5, 0]);
    }

    #[test]
    fn a_stall_between_ticks_delays_none_and_a_queue_of_our_own_stays_ours() {
        assert_eq!(delays([20, 90], &[[0, 10], [100, 900], [110, 1700]]), [0, 0, 0]);
    }

    #[test]
    fn a_sleep_of_our_own_is_no_stall() {
        let mut watch = StallWatch::start();
        std::thread::sleep(100 * SHORTEST_STALL);
        assert!(watch.after_work(Instant::now()).is_none());
    }
}
