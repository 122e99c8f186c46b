//! Paced replay, latency histograms and hardware floors for attick.

mod floor;
mod host;
mod latencies;
mod pace;
mod step;

pub use host::{HostDelays, Stall, StallWatch};
pub use latencies::{Latencies, three_digits};
pub use pace::{Pace, Schedule, Silences};
pub use step::{StepTimes, time_steps};
