//! Paced replay, latency histograms and hardware floors for attick.

mod latencies;

pub use latencies::Latencies;
