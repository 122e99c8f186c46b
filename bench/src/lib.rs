//! Timing a model under a gateway's loads, paced replay, latency histograms and hardware floors for attick.

mod floor;
mod host;
mod latencies;
mod loads;
mod pace;

pub use host::{HostDelays, Stall, StallWatch};
pub use latencies::{Latencies, three_digits};
pub use loads::{
    OpeningTimes, SparseTimes, StepTimes, SymbolTimes, time_opening, time_sparse, time_steps, time_symbols,
};
pub use pace::{Pace, Schedule, Silences};
