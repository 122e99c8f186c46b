//! What a replay has measured of its ticks.

use std::fmt;
use std::time::Duration;

use attick_bench::{Latencies, Silences, three_digits};
use indicatif::HumanDuration;

/// A replay's latencies, with the ticks that the host held up told apart from the others.
#[derive(Clone, Default)]
pub struct Timing {
    /// Of every tick, as measured.
    pub latencies: Latencies,
    /// Of the ticks that the host did not hold up.
    pub own: Latencies,
    /// The most that the host added to one of the others.
    pub longest_host_delay: Duration,
    /// `None` at the greatest pace.
    pub silences: Option<Silences>,
}

impl Timing {
    /// A tick counts as held up only if the host made most of its latency. So a stall cannot hide a slow tick
    /// of our own that it happened to fall into.
    pub(crate) fn record(&mut self, latency: Duration, host_delay: Duration) {
        let latency_ns = latency.as_nanos() as u64;
        self.latencies.record(latency_ns);
        if host_delay > latency / 2 {
            self.longest_host_delay = self.longest_host_delay.max(host_delay);
        } else {
            self.own.record(latency_ns);
        }
    }

    /// A name and a sentence for each thing that a reader of the latencies must know.
    pub(crate) fn notes(&self) -> Vec<(&'static str, String)> {
        let mut notes = Vec::new();
        let held_up = self.latencies.count() - self.own.count();
        if held_up > 0 {
            let longest = three_digits(self.longest_host_delay.as_nanos() as u64);
            let ticks = Count(held_up, "tick");
            notes.push(("host", format!("took a core away and so held up {ticks}, by up to {longest}")));
        }
        if held_up > 0 && self.own.count() > 0 {
            notes.push(("own", format!("{} (the other ticks)", self.own)));
        }
        if let Some(Silences { longest, count: count @ 1.., saved }) = self.silences {
            let longest = three_digits(longest.as_nanos() as u64);
            let silences = Count(count, "silence");
            notes.push((
                "pace",
                format!("shortened {silences} to {longest}, which saved {}", HumanDuration(saved)),
            ));
        }
        notes
    }
}

struct Count(u64, &'static str);

impl fmt::Display for Count {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(count, noun) = self;
        write!(out, "{count} {noun}{}", if *count == 1 { "" } else { "s" })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_ticks_that_were_mostly_the_hosts_are_set_apart() {
        let mut timing = Timing::default();
        timing.record(Duration::from_micros(900), Duration::from_micros(100));
        assert!(timing.notes().is_empty());
        timing.record(Duration::from_micros(3002), Duration::from_micros(3000));
        assert_eq!((timing.latencies.max_ns(), timing.own.max_ns()), (3_002_000, 900_000));
        assert_eq!(timing.notes()[0].1, "took a core away and so held up 1 tick, by up to 3.00 ms");
    }
}
