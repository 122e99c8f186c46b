//! The time of each tick, for a few nanoseconds. Two readings of the system's clock took a hundred.
//!
//! A date is the system's time at a recent moment, the anchor, plus what the counter has counted since.

use std::sync::LazyLock;

use super::counter::Counter;
use crate::predictions::now_ns;

/// The counter's rate is known to some tens of parts in a million, so the error stays at tens of nanoseconds.
const MAX_ANCHOR_AGE_NS: u64 = 1_000_000;
/// A reading of the system's clock that takes longer than this was interrupted.
const MAX_READING_NS: u64 = 200;
/// Later than every reading, so no date is counted from it, however lately the counter started.
const NO_ANCHOR: (Moment, i64) = (Moment(u64::MAX), 0);

/// A reading of the [`Counter`].
#[derive(Clone, Copy, Default)]
pub struct Moment(u64);

pub struct Clock {
    counter: Counter,
    /// A moment, and the system's time then.
    anchor: (Moment, i64),
}

impl Clock {
    pub fn new() -> Self {
        static COUNTER: LazyLock<Counter> = LazyLock::new(Counter::best);
        Self::on(*COUNTER)
    }

    fn on(counter: Counter) -> Self {
        Self { counter, anchor: NO_ANCHOR }
    }

    #[inline]
    pub fn now(&self) -> Moment {
        Moment(self.counter.read())
    }

    /// 0 if `end` is the earlier.
    #[inline]
    pub fn between_ns(&self, start: Moment, end: Moment) -> u64 {
        self.counter.to_ns(end.0.saturating_sub(start.0))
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
    use std::time::{Duration, Instant};

    use super::*;

    /// The processor's counter, and the one of a machine that has none.
    const COUNTERS: [fn() -> Counter; 2] = [Counter::best, Counter::of_system];

    #[test]
    fn an_interval_lies_between_the_systems_times_inside_and_around_it() {
        for new_counter in COUNTERS {
            let clock = Clock::on(new_counter());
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

    #[test]
    fn every_date_from_the_first_lies_between_the_systems_times_around_it() {
        /// An emulated counter moves in steps of a microsecond, at the anchor and again at the date.
        const SLACK_NS: i64 = 3_000;
        // Several starts, so that some are not interrupted before their first reading.
        for new_counter in COUNTERS.repeat(10) {
            let mut clock = Clock::on(new_counter());
            let end_ns = now_ns() + 3 * MAX_ANCHOR_AGE_NS as i64;
            loop {
                let before_ns = now_ns();
                let (_, date_ns) = clock.now_with_date();
                let after_ns = now_ns();
                assert!(
                    (before_ns - SLACK_NS..=after_ns + SLACK_NS).contains(&date_ns),
                    "{before_ns}, {date_ns}, {after_ns}"
                );
                if after_ns > end_ns {
                    break;
                }
            }
        }
    }
}
