//! An engine's counts, added up over its shards.

use std::sync::Arc;

use attick_market::{Anomalies, Status};

use crate::tick::counts::{ANOMALY_KINDS, BUCKETS, Count, ShardCounts, TickCounts, highest_in};

/// An engine's counts since it started. Ticks and latencies are those of one model. They are read one by one,
/// so while ticks flow they may be a few apart.
#[derive(Clone, Debug)]
pub struct Counters {
    /// Events that a book refused, or whose symbol had been removed.
    pub refused_events: u64,
    /// Times that an event was handed back because a worker's queue was full.
    pub queue_full: u64,
    /// What the books met that a sound feed does not do.
    pub anomalies: Anomalies,
    /// Predictions that the shadow check has recomputed on the reference.
    pub shadow_checked: u64,
    /// Those of `shadow_checked` that were beyond the tolerance.
    pub shadow_disagreements: u64,
    /// Records for which the journal had no room because the disk was behind.
    pub journal_lost_records: u64,
    /// Writes of the journal that failed. Each is tried again, so this alone means no loss.
    pub journal_write_errors: u64,
    /// The longest time from handing in an event to publishing its prediction.
    pub max_latency_ns: u64,
    ticks: [u64; Status::ALL.len()],
    latencies: Vec<u64>,
}

fn total<T>(parts: &[Arc<T>], pick: impl Fn(&T) -> &Count) -> u64 {
    parts.iter().map(|part| pick(part).get()).sum()
}

impl Counters {
    pub(super) fn sum(shards: &[Arc<ShardCounts>], ticks: &[Arc<TickCounts>]) -> Self {
        let anomalies: [u64; ANOMALY_KINDS] =
            std::array::from_fn(|kind| total(shards, |shard| &shard.anomalies[kind]));
        let [
            unknown_orders,
            duplicate_orders,
            oversized_reductions,
            gaps,
            crossed_books,
            time_reversals,
            mid_jumps,
        ] = anomalies;
        Self {
            refused_events: total(shards, |shard| &shard.refused),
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
            journal_lost_records: 0,
            journal_write_errors: 0,
            ticks: std::array::from_fn(|status| total(ticks, |counts| &counts.by_status[status])),
            latencies: (0..BUCKETS).map(|bucket| total(ticks, |counts| &counts.latencies[bucket])).collect(),
            max_latency_ns: ticks.iter().map(|counts| counts.max_latency_ns.get()).max().unwrap_or(0),
        }
    }

    /// The ticks published with this status.
    pub fn ticks(&self, status: Status) -> u64 {
        self.ticks[status as usize]
    }

    /// The ticks published, of every status, with or without an answer.
    pub fn all_ticks(&self) -> u64 {
        self.ticks.iter().sum()
    }

    /// These counts, with the latencies of only the ticks that came after `earlier`.
    pub(super) fn latencies_since(&self, earlier: &Self) -> Self {
        let later = self.latencies.iter().zip(&earlier.latencies).map(|(now, then)| now - then);
        Self { latencies: later.collect(), ..*self }
    }

    /// The time from handing in an event to publishing its prediction that `share` of the ticks stayed
    /// within: 0.99 gives the 99th percentile, at most 3% too high.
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
    fn percentiles_cover_all_shards() {
        let shards = [TickCounts::new(), TickCounts::new()].map(Arc::new);
        (1..=1000).for_each(|latency_ns| shards[latency_ns % 2].count(Status::Ok, latency_ns as u64));
        let counters = Counters::sum(&[], &shards);
        assert_eq!([0.0, 0.5, 0.99, 1.0].map(|share| counters.latency_ns(share)), [1, 503, 991, 1000]);
        assert_eq!((counters.ticks(Status::Ok), counters.all_ticks()), (1000, 1000));
    }
}
