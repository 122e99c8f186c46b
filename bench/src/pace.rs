//! Replaying a feed on its own schedule.

use std::str::FromStr;
use std::time::{Duration, Instant};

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

/// The waits between two ticks that were cut short. A recording may hold a night, or start with a snapshot
/// from days before.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Silences {
    /// What each was shortened to.
    pub longest: Duration,
    /// How many waits were shortened.
    pub count: u64,
    /// The waiting that was left out, over all of them.
    pub saved: Duration,
}

/// Says when each tick is due. A tick that is handed in late stays due at that time, so queueing shows in its
/// latency.
pub struct Schedule {
    speed: f64,
    /// A time in the feed, and when it was due.
    anchor: Option<(i64, Instant)>,
    latest_ns: i64,
    silences: Silences,
    /// When the replay itself was last busy, as with decoding a file.
    excused: Option<(Instant, Instant)>,
}

impl Schedule {
    /// No tick is due more than `longest_silence` after the one before it.
    pub fn new(speed: f64, longest_silence: Duration) -> Self {
        let silences = Silences { longest: longest_silence, count: 0, saved: Duration::ZERO };
        Self { speed, anchor: None, latest_ns: i64::MIN, silences, excused: None }
    }

    /// The waits that have been cut short so far.
    pub fn silences(&self) -> Silences {
        self.silences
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
        let speed = self.speed;
        let paced =
            |from_ns: i64, to_ns: i64| Duration::from_secs_f64(to_ns.abs_diff(from_ns) as f64 / speed / 1e9);
        let earlier_ns = if self.anchor.is_some() { self.latest_ns } else { time_ns };
        self.latest_ns = earlier_ns.max(time_ns);
        let (anchor_ns, anchor) = self.anchor.get_or_insert((time_ns, now));
        let silence = paced(earlier_ns, self.latest_ns);
        if silence > self.silences.longest {
            self.silences.count += 1;
            self.silences.saved += silence - self.silences.longest;
            *anchor += paced(*anchor_ns, earlier_ns) + self.silences.longest;
            *anchor_ns = self.latest_ns;
        }
        let offset = paced(*anchor_ns, self.latest_ns);
        if let Some((start, end)) = self.excused.take() {
            *anchor += end.saturating_duration_since(start.max(*anchor + offset));
        }
        *anchor + offset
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
        let mut schedule = Schedule::new(10.0, Duration::MAX);
        assert_eq!(schedule.due(5_000_000_000, at(0)), at(0));
        assert_eq!(schedule.due(5_000_100_000, at(900)), at(10));
        assert_eq!(schedule.due(5_000_050_000, at(901)), at(10), "a little out of order");
        assert_eq!(schedule.due(7, at(1000)), at(1000), "a new recording");
        assert_eq!(schedule.due(10_007, at(2000)), at(1001));
    }

    #[test]
    fn a_long_silence_is_shortened_and_the_ticks_after_it_keep_their_spacing() {
        let start = Instant::now();
        let at = |time_us| start + Duration::from_micros(time_us);
        let longest = Duration::from_micros(500);
        let mut schedule = Schedule::new(10.0, longest);
        let dues = [0, 5_000_000, 1_005_000_000, 1_005_030_000].map(|time_ns| schedule.due(time_ns, at(0)));
        assert_eq!(dues, [at(0), at(500), at(1000), at(1003)]);
        assert_eq!(schedule.silences(), Silences { longest, count: 1, saved: Duration::from_micros(99_500) });
        assert_eq!(schedule.due(i64::MAX, at(0)), at(1503));
    }

    #[test]
    fn only_the_delay_that_the_replay_caused_is_excused() {
        let start = Instant::now();
        let at = |time_us| start + Duration::from_micros(time_us);
        let mut schedule = Schedule::new(1.0, Duration::MAX);
        schedule.due(0, at(0));
        schedule.excuse(at(10), at(50));
        assert_eq!(schedule.due(100_000, at(50)), at(100), "over before the tick was due");
        schedule.excuse(at(100), at(150));
        assert_eq!(schedule.due(120_000, at(150)), at(150));
        schedule.excuse(at(200), at(260));
        assert_eq!(schedule.due(130_000, at(260)), at(220), "it was 40 late already");
    }
}
