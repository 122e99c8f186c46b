//! An embedded, low-latency inference engine for order-book ticks.

mod embedded;
mod error;
mod history;
pub mod journal;
mod model;
#[cfg(feature = "planted-faults")]
mod planted;
pub mod predictions;
mod probe;
mod runner;
mod serving;
mod stream;

pub use attick_cpu::CpuDetails;
pub use attick_market::{self as market, Event, Status};
pub use attick_models::{Comparison, Metadata, State, TOLERANCE, compare};

pub use error::{Error, StepError};
pub use model::Model;
pub use predictions as ring;
pub use predictions::{Prediction, Quote, Received, Subscriber, Writer};
pub use probe::AttentionProbe;
pub use runner::{Device, Options, Runner, Workspace};
pub use serving::{Config, Control, Counters, Engine, EngineError, SavedState, Shadow, TickError};
pub use stream::Stream;
