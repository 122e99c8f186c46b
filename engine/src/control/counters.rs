//! What an engine counts, readable from any thread.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use attick_market::{Anomalies, Status};

/// Each doubling of latency has 2^5 buckets, so a percentile is at most 3% too high.
const FINE_BITS: u32 = 5;
const BUCKETS: usize = ((u64::BITS - FINE_BITS + 1) << FINE_BITS) as usize;

#[inline]
fn bucket_of(latency_ns: u64) -> usize {
    let shift = (latency_ns | 1 << FINE_BITS).ilog2() - FINE_BITS;
    ((shift as usize) << FINE_BITS) + (latency_ns >> shift) as usize
}

fn highest_in(bucket: usize) -> u64 {
    let shift = (bucket >> FINE_BITS).saturating_sub(1);
    (((bucket - (shift << FINE_BITS)) as u64) << shift) | ((1 << shift) - 1)
}

/// A number with one writer, which therefore needs no locked instruction.
#[derive(Default)]
pub struct Count(AtomicU64);

impl Count {
    #[inline]
    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }

    #[inline]
    pub fn set(&self, value: u64) {
        self.0.store(value, Relaxed);
    }

    #[inline]
    pub fn add(&self, amount: u64) {
        self.set(self.get() + amount);
    }
}

/// One shard's counts. hdrhistogram can be read from another thread only through a lock, hence the buckets here.
#[repr(align(128))]
pub struct Tally {
    pub refused: Count,
    ticks: [Count; Status::ALL.len()],
    anomalies: [Count; 7],
    max_latency_ns: Count,
    latencies: [Count; BUCKETS],
}

impl Tally {
    pub fn new() -> Self {
        let (refused, ticks, anomalies, max_latency_ns) = Default::default();
        Self {
            refused,
            ticks,
            anomalies,
            max_latency_ns,
            latencies: std::array::from_fn(|_| Count::default()),
        }
    }

    #[inline]
    pub fn count_tick(&self, status: Status, latency_ns: u64) {
        self.ticks[status as usize].add(1);
        self.latencies[bucket_of(latency_ns)].add(1);
        self.max_latency_ns.set(self.max_latency_ns.get().max(latency_ns));
    }

    #[inline]
    pub fn set_anomalies(&self, anomalies: Anomalies) {
        self.anomalies.iter().zip(anomalies.named()).for_each(|(count, (_, value))| count.set(value));
    }
}

/// An engine's counts since it started. They are read one by one, so while ticks flow they may be a few apart.
#[derive(Clone, Debug)]
pub struct Counters {
    /// Events that a book refused, or whose symbol had been removed.
    pub refused_events: u64,
    /// Times that an event was handed back because a worker's queue was full.
    pub queue_full: u64,
    pub anomalies: Anomalies,
    /// Predictions recomputed on the reference, and those among them that were beyond the tolerance.
    pub shadow_checked: u64,
    pub shadow_disagreements: u64,
    /// The longest time from handing in an event to publishing its prediction.
    pub max_latency_ns: u64,
    ticks: [u64; Status::ALL.len()],
    latencies: Vec<u64>,
}

impl Counters {
    pub(super) fn sum<'a>(tallies: impl Iterator<Item = &'a Tally> + Clone) -> Self {
        let total = |pick: &dyn Fn(&Tally) -> &Count| tallies.clone().map(|tally| pick(tally).get()).sum();
        let [
            unknown_orders,
            duplicate_orders,
            oversized_reductions,
            gaps,
            crossed_books,
            time_reversals,
            mid_jumps,
        ] = std::array::from_fn(|index| total(&|tally| &tally.anomalies[index]));
        Self {
            refused_events: total(&|tally| &tally.refused),
            queue_full: 0,
            anomalies: Anomalies {
                unknown_orders,
                duplicate_orders,
                oversized_reductions,
                gaps,
                crossed_books,
                time_reversals,
                mid_jumps,
            },
            shadow_checked: 0,
            shadow_disagreements: 0,
            ticks: std::array::from_fn(|status| total(&|tally| &tally.ticks[status])),
            latencies: (0..BUCKETS).map(|bucket| total(&|tally| &tally.latencies[bucket])).collect(),
            max_latency_ns: tallies.clone().map(|tally| tally.max_latency_ns.get()).max().unwrap_or(0),
        }
    }

    /// The ticks published with this status.
    pub fn ticks(&self, status: Status) -> u64 {
        self.ticks[status as usize]
    }

    pub fn all_ticks(&self) -> u64 {
        self.ticks.iter().sum()
    }

    /// The time from handing in an event to publishing its prediction that `share` of the ticks stayed within:
    /// 0.99 gives the 99th percentile, at most 3% too high.
    pub fn latency_ns(&self, share: f64) -> u64 {
        let wanted = (share * self.latencies.iter().sum::<u64>() as f64).ceil().max(1.0) as u64;
        let mut seen = 0;
        let bucket = self.latencies.iter().position(|count| {
            seen += count;
            seen >= wanted
        });
        bucket.map_or(u64::MAX, highest_in).min(self.max_latency_ns)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bucket_ends_at_most_three_percent_above_its_values() {
        let edges = (0..64).flat_map(|bit| [(1 << bit) - 1, 1 << bit, (1 << bit) + 1]);
        for latency_ns in (0..5000).chain(edges).chain([u64::MAX]) {
            let bucket = bucket_of(latency_ns);
            assert!(bucket < BUCKETS && highest_in(bucket) - latency_ns <= latency_ns / 32, "{latency_ns}");
        }
    }

    #[test]
    fn percentiles_cover_all_shards() {
        let tallies = [Tally::new(), Tally::new()];
        (1..=1000).for_each(|latency_ns| tallies[latency_ns % 2].count_tick(Status::Ok, latency_ns as u64));
        let counters = Counters::sum(tallies.iter());
        assert_eq!([0.0, 0.5, 0.99, 1.0].map(|share| counters.latency_ns(share)), [1, 503, 991, 1000]);
        assert_eq!((counters.ticks(Status::Ok), counters.all_ticks()), (1000, 1000));
    }
}
