//! Paced replay, latency histograms and hardware floors for attick.

mod floor;
mod latencies;
mod step;

pub use latencies::Latencies;
pub use step::{StepTimes, time_steps};
