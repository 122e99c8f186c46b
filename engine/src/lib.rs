//! An embedded, low-latency inference engine for order-book ticks.

mod batch;
mod control;
mod decoder;
mod definition;
mod embedded;
mod engine;
mod error;
mod history;
pub mod journal;
mod model;
mod options;
mod platform;
pub mod predictions;
mod probe;
mod recorded;
mod rerun;
mod runner;
mod stream;
mod tick;

pub use attick_cpu::CpuDetails;
pub use attick_market::{self as market, Event, Status};
pub use attick_models::device::Streams;
pub use attick_models::{Accuracy, Comparison, Metadata, State, TOLERANCE, compare};

pub use batch::Batch;
pub use control::checkpoint::{Checkpoint, PendingCheckpoint};
pub use control::config::{Config, Shadow};
pub use control::counters::Counters;
pub use control::error::EngineError;
pub use control::handle::Control;
pub use control::saved::SavedState;
pub use decoder::{BytesError, Decoder};
pub use engine::Engine;
pub use error::{Error, StepError};
pub use journal::Receipt;
pub use model::Model;
pub use options::{Device, Options};
pub use platform::Platform;
pub use predictions::{Prediction, Quote, Received, Subscriber, Writer};
pub use probe::AttentionProbe;
pub use recorded::recover::Recovered;
pub use recorded::replay::{JournalEnd, ReplayedTick, replay_journal};
pub use runner::Runner;
pub use stream::{Stream, Workspace};
pub use tick::error::TickError;
pub use tick::topic::Answer;
