//! Runs attick plans on NVIDIA GPUs.
//!
//! A [`Runner`] turns a model's plan into CUDA C++ and compiles it with NVRTC. Ticks and batches go through a
//! mailbox in mapped memory to a kernel that stays on the card; a long run of one stream goes to launches
//! that fill the card. The driver and NVRTC are loaded when first needed, so building takes no CUDA toolkit.

mod batch;
mod board;
mod burst;
mod cache;
mod card;
mod dispatch;
mod driver;
mod error;
mod inspect;
mod loading;
mod log;
mod mailbox;
pub mod nvrtc;
mod options;
mod program;
mod protocol;
mod reservation;
mod runner;
mod session;
mod slots;
mod spare_states;
mod state_copy;
mod stream;
mod supervisor;
mod team;
mod transfer;
mod version;
mod watchdog;

pub use batch::Batch;
pub use board::Cycles;
pub use error::{Error, Fault};
#[cfg(feature = "testing")]
pub use inspect::source_with;
pub use inspect::{describe, source};
pub use options::Options;
pub use runner::Runner;
pub use state_copy::StateCopy;
pub use stream::Stream;
pub use team::{Blocks, Link, Team};
pub use version::Version;
