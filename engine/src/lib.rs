//! An embedded, low-latency inference engine for order-book ticks.

mod batch;
mod definition;
mod embedded;
mod error;
mod history;
pub mod journal;
mod model;
mod options;
pub mod predictions;
mod probe;
mod runner;
mod serving;
mod stream;

pub use attick_cpu::CpuDetails;
pub use attick_market::{self as market, Event, Status};
pub use attick_models::device::Streams;
pub use attick_models::{Accuracy, Comparison, Metadata, State, TOLERANCE, compare};

pub use batch::Batch;
pub use error::{Error, StepError};
pub use model::Model;
pub use options::{Device, Options};
pub use predictions as ring;
pub use predictions::{Prediction, Quote, Received, Subscriber, Writer};
pub use probe::AttentionProbe;
pub use runner::Runner;
pub use serving::{Config, Control, Counters, Engine, EngineError, SavedState, Shadow, TickError};
pub use stream::{Stream, Workspace};
