//! A latency histogram that never allocates once it is made.

use std::fmt;

use hdrhistogram::Histogram;

/// Longer times count as this long in the percentiles. The maximum stays exact.
const HIGHEST_NS: u64 = 3_600_000_000_000;

/// Times in nanoseconds, with percentiles to three digits and an exact maximum. An empty one reports zeros.
#[derive(Clone)]
pub struct Latencies {
    histogram: Histogram<u64>,
    max_ns: u64,
}

impl Latencies {
    /// Takes its memory now, so that recording never allocates.
    pub fn new() -> Self {
        Self::with_digits(3)
    }

    /// With two digits, in an eighth of the memory.
    pub fn coarse() -> Self {
        Self::with_digits(2)
    }

    fn with_digits(digits: u8) -> Self {
        let histogram = Histogram::new_with_bounds(1, HIGHEST_NS, digits).expect("the bounds are constants");
        Self { histogram, max_ns: 0 }
    }

    /// Adds all of `other`'s times to these.
    pub fn merge(&mut self, other: &Self) {
        self.histogram.add(&other.histogram).expect("all have the same bounds");
        self.max_ns = self.max_ns.max(other.max_ns);
    }

    /// A time over an hour counts as an hour in the percentiles, and in full in the maximum.
    #[inline]
    pub fn record(&mut self, latency_ns: u64) {
        self.histogram.saturating_record(latency_ns);
        self.max_ns = self.max_ns.max(latency_ns);
    }

    /// How many times have been recorded.
    pub fn count(&self) -> u64 {
        self.histogram.len()
    }

    /// The median.
    pub fn p50_ns(&self) -> u64 {
        self.quantile_ns(0.5)
    }

    /// The time that one in a hundred exceeds.
    pub fn p99_ns(&self) -> u64 {
        self.quantile_ns(0.99)
    }

    /// The time that one in a thousand exceeds.
    pub fn p999_ns(&self) -> u64 {
        self.quantile_ns(0.999)
    }

    /// The longest time, exactly as it was recorded.
    pub fn max_ns(&self) -> u64 {
        self.max_ns
    }

    /// The time that this share of the times, from 0 to 1, does not exceed.
    pub fn quantile_ns(&self, quantile: f64) -> u64 {
        // A bucket reports its upper edge, which may lie above every value in it.
        self.histogram.value_at_quantile(quantile).min(self.max_ns)
    }
}

impl Default for Latencies {
    fn default() -> Self {
        Self::new()
    }
}

/// One line: `p50 1.20 µs, p99 3.40 µs, p99.9 12.1 µs, max 1.05 ms`.
impl fmt::Display for Latencies {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [p50, p99, p999, max] =
            [self.p50_ns(), self.p99_ns(), self.p999_ns(), self.max_ns].map(three_digits);
        write!(out, "p50 {p50}, p99 {p99}, p99.9 {p999}, max {max}")
    }
}

/// Such as `12.1 µs`.
pub fn three_digits(time_ns: u64) -> String {
    let (value, unit) = match time_ns {
        0..1_000 => return format!("{time_ns} ns"),
        1_000..1_000_000 => (time_ns as f64 / 1e3, "µs"),
        1_000_000..1_000_000_000 => (time_ns as f64 / 1e6, "ms"),
        _ => (time_ns as f64 / 1e9, "s"),
    };
    let decimals = usize::from(value < 100.0) + usize::from(value < 10.0);
    format!("{value:.decimals$} {unit}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_and_the_exact_maximum() {
        let mut latencies = Latencies::new();
        (1..2000).for_each(|time_ns| latencies.record(time_ns));
        latencies.record(123_456_789);
        assert_eq!((latencies.count(), latencies.max_ns()), (2000, 123_456_789));
        assert_eq!(latencies.to_string(), "p50 1.00 µs, p99 1.98 µs, p99.9 2.00 µs, max 123 ms");
    }

    #[test]
    fn no_percentile_exceeds_the_maximum() {
        let mut latencies = Latencies::new();
        assert_eq!(latencies.p50_ns(), 0);
        latencies.record(1_000_001);
        assert_eq!(latencies.p999_ns(), 1_000_001);
    }
}
