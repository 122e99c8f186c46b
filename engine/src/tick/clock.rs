//! The time of each tick, for a few nanoseconds. Two readings of the system's clock took a hundred.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use crate::predictions::now_ns;

/// The counter's rate is known to some tens of parts in a million, so the error stays at tens of nanoseconds.
const MAX_ANCHOR_AGE_NS: u64 = 1_000_000;
/// A reading of the system's clock that takes longer than this was interrupted.
const MAX_READING_NS: u64 = 200;

/// A reading of the processor's time-stamp counter, or of the system's monotonic clock where that is
/// unusable.
#[derive(Clone, Copy, Default)]
pub struct Moment(u64);

/// quanta does this too, but one start in seventy spent 25 to 200 ms on its calibration.
#[derive(Clone, Copy)]
struct Counter {
    /// Where the system's clock counts from, if it stands in for the processor's.
    origin: Option<Instant>,
    ns_per_count: f64,
}

impl Counter {
    fn new() -> Self {
        #[cfg(target_arch = "x86_64")]
        {
            use std::arch::x86_64::__cpuid;
            const HIGHEST_LEAF: u32 = 0x8000_0000;
            const POWER_LEAF: u32 = 0x8000_0007;
            /// The counter keeps one rate whatever the core does.
            const INVARIANT_COUNTER: u32 = 1 << 8;
            if __cpuid(HIGHEST_LEAF).eax >= POWER_LEAF && __cpuid(POWER_LEAF).edx & INVARIANT_COUNTER != 0 {
                return Self { origin: None, ns_per_count: 1.0 }.calibrated();
            }
        }
        Self { origin: Some(Instant::now()), ns_per_count: 1.0 }
    }

    #[cfg_attr(not(target_arch = "x86_64"), expect(dead_code))]
    fn calibrated(self) -> Self {
        // Of several readings of both clocks, the quickest was not interrupted.
        let both = || {
            let readings = (0..16).map(|_| (self.read(), Instant::now(), self.read()));
            readings.min_by_key(|&(before, _, after)| after.wrapping_sub(before)).expect("there are readings")
        };
        let (first, start, _) = both();
        std::thread::sleep(Duration::from_nanos(MAX_ANCHOR_AGE_NS));
        let (last, end, _) = both();
        Self { ns_per_count: (end - start).as_nanos() as f64 / last.wrapping_sub(first) as f64, ..self }
    }

    #[inline]
    fn read(&self) -> u64 {
        #[cfg(target_arch = "x86_64")]
        if self.origin.is_none() {
            // SAFETY: every x86-64 processor has the instruction.
            return unsafe { std::arch::x86_64::_rdtsc() };
        }
        self.origin.map_or(0, |origin| origin.elapsed().as_nanos() as u64)
    }
}

pub struct Clock {
    counter: Counter,
    /// A moment, and the system's time then.
    anchor: (Moment, i64),
}

impl Clock {
    pub fn new() -> Self {
        static COUNTER: LazyLock<Counter> = LazyLock::new(Counter::new);
        Self { counter: *COUNTER, anchor: Default::default() }
    }

    #[inline]
    pub fn now(&self) -> Moment {
        Moment(self.counter.read())
    }

    /// 0 if `end` is the earlier.
    #[inline]
    pub fn between_ns(&self, start: Moment, end: Moment) -> u64 {
        (end.0.saturating_sub(start.0) as f64 * self.counter.ns_per_count) as u64
    }

    /// The present moment, and [`now_ns`] at it.
    #[inline]
    pub fn now_with_date(&mut self) -> (Moment, i64) {
        let now = self.now();
        let age_ns = self.between_ns(self.anchor.0, now);
        if (1..MAX_ANCHOR_AGE_NS).contains(&age_ns) {
            return (now, self.anchor.1 + age_ns as i64);
        }
        let date_ns = now_ns();
        let after = self.now();
        // An interrupted reading would put its error into every date until the next.
        if self.between_ns(now, after) < MAX_READING_NS {
            self.anchor = (after, date_ns);
        }
        (after, date_ns)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_interval_lies_between_the_systems_times_inside_and_around_it() {
        let clock = Clock::new();
        let outer = Instant::now();
        let start = clock.now();
        let inner = Instant::now();
        std::thread::sleep(Duration::from_millis(20));
        let least = inner.elapsed();
        let end = clock.now();
        let most = outer.elapsed();
        let found = Duration::from_nanos(clock.between_ns(start, end));
        assert!(
            (least.mul_f64(0.999)..most.mul_f64(1.001)).contains(&found),
            "{least:?}, {found:?}, {most:?}"
        );
        assert_eq!(clock.between_ns(end, start), 0);
    }
}
