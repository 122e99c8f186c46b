//! Latencies by when their ticks were due, in bins that widen as the replay goes on.

use std::time::Instant;

use attick_bench::Latencies;

use super::pairs::merge_pairs;

const MAX_BINS: u64 = 320;
const FIRST_BIN_NS: u64 = 10_000;

pub struct Timeline {
    start: Option<Instant>,
    pub bin_ns: u64,
    pub bins: Vec<Latencies>,
}

impl Default for Timeline {
    fn default() -> Self {
        Self { start: None, bin_ns: FIRST_BIN_NS, bins: Vec::new() }
    }
}

impl Timeline {
    pub fn record(&mut self, due: Instant, latency_ns: u64) {
        let since_start_ns = (due - *self.start.get_or_insert(due)).as_nanos() as u64;
        while since_start_ns >= MAX_BINS * self.bin_ns {
            merge_pairs(&mut self.bins, Latencies::merge);
            self.bin_ns *= 2;
        }
        let bin = (since_start_ns / self.bin_ns) as usize;
        if bin >= self.bins.len() {
            self.bins.resize(bin + 1, Latencies::coarse());
        }
        self.bins[bin].record(latency_ns);
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_day_fits_the_bins_and_a_spike_keeps_its_place() {
        let mut timeline = Timeline::default();
        let start = Instant::now();
        for second in 0..86_400 {
            timeline.record(start + Duration::from_secs(second), if second == 500 { 777_777 } else { 100 });
        }
        assert!(timeline.bins.len() as u64 <= MAX_BINS);
        assert_eq!(timeline.bins.iter().map(Latencies::count).sum::<u64>(), 86_400);
        assert_eq!(timeline.bins[(500_000_000_000 / timeline.bin_ns) as usize].max_ns(), 777_777);
    }
}
