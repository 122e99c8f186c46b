//! The time of each tick, for a few nanoseconds. Two readings of the system's clock took a hundred.

use crate::ring::now_ns;

/// The counter's rate is known to some parts in a million, so this bounds the error at tens of nanoseconds.
const MAX_ANCHOR_AGE_NS: u64 = 1_000_000;
const MAX_READING_NS: u64 = 200;

/// A reading of the processor's time-stamp counter, or of the system's monotonic clock where that is unusable.
#[derive(Clone, Copy, Default)]
pub struct Moment(u64);

pub struct Clock {
    counter: quanta::Clock,
    /// A moment, and the system's time then.
    anchor: (Moment, i64),
}

impl Clock {
    pub fn new() -> Self {
        Self { counter: quanta::Clock::new(), anchor: Default::default() }
    }

    #[inline]
    pub fn now(&self) -> Moment {
        Moment(self.counter.raw())
    }

    /// 0 if `end` is the earlier.
    #[inline]
    pub fn between_ns(&self, start: Moment, end: Moment) -> u64 {
        self.counter.delta_as_nanos(start.0, end.0)
    }

    /// The present moment, and [`now_ns`] at it.
    #[inline]
    pub fn now_with_date(&mut self) -> (Moment, i64) {
        let now = self.now();
        let age_ns = self.between_ns(self.anchor.0, now);
        if (1..MAX_ANCHOR_AGE_NS).contains(&age_ns) {
            return (now, self.anchor.1 + age_ns as i64);
        }
        let (date_ns, after) = (now_ns(), self.now());
        // An interrupted reading would put its error into every date until the next.
        if self.between_ns(now, after) < MAX_READING_NS {
            self.anchor = (after, date_ns);
        }
        (after, date_ns)
    }
}
