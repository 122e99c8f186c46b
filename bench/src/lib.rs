//! Paced replay, latency histograms and hardware floors for attick.

mod floor;
mod latencies;
mod pace;
mod step;

pub use latencies::{Latencies, three_digits};
pub use pace::{Pace, Schedule, wait_until};
pub use step::{StepTimes, time_steps};
