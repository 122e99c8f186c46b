//! Replaying a feed on its own schedule.

use std::str::FromStr;
use std::time::{Duration, Instant};

/// A sleep can overrun by about this much, so the last part of a wait is spun.
const SPIN: Duration = Duration::from_millis(1);
const LONGEST_SLEEP: Duration = Duration::from_millis(50);
/// Symbols of one feed can be a little out of order. A longer step back is a new recording.
const REORDER_NS: i64 = 1_000_000_000;

/// How fast a feed is replayed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pace {
    /// Each tick is due as soon as the one before has been handed in.
    Max,
    /// This many times as fast as it was recorded.
    Recorded(f64),
}

impl FromStr for Pace {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.to_ascii_lowercase().as_str() {
            "max" => Ok(Self::Max),
            "recorded" => Ok(Self::Recorded(1.0)),
            other => other
                .strip_suffix('x')
                .and_then(|speed| speed.parse().ok())
                .filter(|speed| (1e-3..=1e9).contains(speed))
                .map(Self::Recorded)
                .ok_or_else(|| "expected max, recorded, or a speed from 0.001x to 1e9x".into()),
        }
    }
}

/// Says when each tick is due. A tick that is handed in late stays due at that time, so queueing shows in its
/// latency.
pub struct Schedule {
    speed: f64,
    /// A time in the feed, and when it was due.
    anchor: Option<(i64, Instant)>,
    latest_ns: i64,
    /// When the replay itself was last busy, as with decoding a file.
    excused: Option<(Instant, Instant)>,
}

impl Schedule {
    pub fn new(speed: f64) -> Self {
        Self { speed, anchor: None, latest_ns: i64::MIN, excused: None }
    }

    /// Says that the time from `start` to `end` was the replay's own. Whatever delay that causes moves the
    /// rest of the schedule, and is not charged to a tick.
    pub fn excuse(&mut self, start: Instant, end: Instant) {
        self.excused = Some((self.excused.map_or(start, |(earlier, _)| earlier), end));
    }

    /// When the next tick, stamped `time_ns`, is due. Never before the one ahead of it.
    pub fn due(&mut self, time_ns: i64, now: Instant) -> Instant {
        if time_ns < self.latest_ns.saturating_sub(REORDER_NS) {
            self.anchor = None;
            self.latest_ns = time_ns;
        }
        self.latest_ns = self.latest_ns.max(time_ns);
        let (anchor_ns, anchor) = self.anchor.get_or_insert((time_ns, now));
        let offset = Duration::from_nanos((self.latest_ns.abs_diff(*anchor_ns) as f64 / self.speed) as u64);
        if let Some((start, end)) = self.excused.take() {
            *anchor += end.saturating_duration_since(start.max(*anchor + offset));
        }
        *anchor + offset
    }
}

/// Returns at `due`, to within the time of reading the clock, or soon after `gives_up` says so.
pub fn wait_until(due: Instant, gives_up: impl Fn() -> bool) {
    while let Some(left) = due.checked_duration_since(Instant::now()) {
        match left.checked_sub(SPIN) {
            Some(_) if gives_up() => return,
            Some(sleep) => std::thread::sleep(sleep.min(LONGEST_SLEEP)),
            None => std::hint::spin_loop(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paces_are_parsed() {
        let parsed = ["max", "Recorded", "10x", "0.5X"].map(|text| text.parse::<Pace>().unwrap());
        assert_eq!(parsed, [Pace::Max, Pace::Recorded(1.0), Pace::Recorded(10.0), Pace::Recorded(0.5)]);
        for text in ["", "10", "0x", "-1x", "nanx", "infx"] {
            assert!(text.parse::<Pace>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_late_tick_stays_due_when_it_was() {
        let start = Instant::now();
        let at = |time_us| start + Duration::from_micros(time_us);
        let mut schedule = Schedule::new(10.0);
        assert_eq!(schedule.due(5_000_000_000, at(0)), at(0));
        assert_eq!(schedule.due(5_000_100_000, at(900)), at(10));
        assert_eq!(schedule.due(5_000_050_000, at(901)), at(10), "a little out of order");
        assert_eq!(schedule.due(7, at(1000)), at(1000), "a new recording");
        assert_eq!(schedule.due(10_007, at(2000)), at(1001));
    }

    #[test]
    fn only_the_delay_that_the_replay_caused_is_excused() {
        let start = Instant::now();
        let at = |time_us| start + Duration::from_micros(time_us);
        let mut schedule = Schedule::new(1.0);
        schedule.due(0, at(0));
        schedule.excuse(at(10), at(50));
        assert_eq!(schedule.due(100_000, at(50)), at(100), "over before the tick was due");
        schedule.excuse(at(100), at(150));
        assert_eq!(schedule.due(120_000, at(150)), at(150));
        schedule.excuse(at(200), at(260));
        assert_eq!(schedule.due(130_000, at(260)), at(220), "it was 40 late already");
    }
}
