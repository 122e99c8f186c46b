//! What a shard counts, readable from any thread.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use attick_market::{Anomalies, Status};

/// Each doubling of latency has 2^5 buckets, so a percentile is at most 3% too high.
const FINE_BITS: u32 = 5;
pub const BUCKETS: usize = ((u64::BITS - FINE_BITS + 1) << FINE_BITS) as usize;
/// The fields of [`Anomalies`].
pub const ANOMALY_KINDS: usize = 7;

#[inline]
fn bucket_of(latency_ns: u64) -> usize {
    let shift = (latency_ns | 1 << FINE_BITS).ilog2() - FINE_BITS;
    ((shift as usize) << FINE_BITS) + (latency_ns >> shift) as usize
}

/// The longest latency that falls in a bucket.
pub fn highest_in(bucket: usize) -> u64 {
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

/// One topic's ticks on one shard. Another thread can read hdrhistogram only under a lock, hence these
/// buckets.
#[repr(align(128))]
pub struct TickCounts {
    pub by_status: [Count; Status::ALL.len()],
    pub max_latency_ns: Count,
    pub latencies: [Count; BUCKETS],
}

impl TickCounts {
    pub fn new() -> Self {
        Self {
            by_status: Default::default(),
            max_latency_ns: Count::default(),
            latencies: std::array::from_fn(|_| Count::default()),
        }
    }

    #[inline]
    pub fn count(&self, status: Status, latency_ns: u64) {
        self.by_status[status as usize].add(1);
        self.latencies[bucket_of(latency_ns)].add(1);
        self.max_latency_ns.set(self.max_latency_ns.get().max(latency_ns));
    }
}

/// What all of a shard's topics have in common.
#[repr(align(128))]
pub struct ShardCounts {
    /// The events and rows that a worker has taken from its queue.
    pub handled: Count,
    pub refused: Count,
    pub anomalies: [Count; ANOMALY_KINDS],
    /// The orders and levels in each book, so that a checkpoint can make room for them beforehand.
    pub book_items: Box<[Count]>,
}

impl ShardCounts {
    pub fn new(slots: usize) -> Self {
        Self {
            handled: Count::default(),
            refused: Count::default(),
            anomalies: Default::default(),
            book_items: (0..slots).map(|_| Count::default()).collect(),
        }
    }

    #[inline]
    pub fn set_anomalies(&self, anomalies: Anomalies) {
        self.anomalies.iter().zip(anomalies.named()).for_each(|(count, (_, value))| count.set(value));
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
}
