//! Runs attick plans on NVIDIA GPUs.
//!
//! A [`Runner`] turns a model's plan into CUDA C++ and compiles it with NVRTC. Single ticks go through a mailbox
//! in mapped memory to a kernel that stays on the card; many of a stream model's at once go through a CUDA graph.
//! The driver and NVRTC are loaded when first needed, so building takes no CUDA toolkit.

mod cache;
mod device;
mod driver;
#[cfg(feature = "emulation")]
mod emulator;
mod error;
mod mailbox;
pub mod nvrtc;
mod program;
mod runner;
mod session;
mod stream;
mod supervisor;
mod team;
mod watch;

#[cfg(feature = "emulation")]
pub use emulator::{Condition, Emulator};
pub use error::{Error, Fault};
pub use runner::{Options, Runner};
pub use stream::Stream;
pub use team::{Link, Team};

use attick_models::Graph;
use device::Card;
use program::Program;

/// The CUDA C++ that runs `graph` on an H100.
pub fn source(graph: &Graph, half: bool) -> Result<String, Error> {
    source_for(graph, half, None)
}

/// As [`source`], for a chosen team.
pub fn source_for(graph: &Graph, half: bool, team: Option<Team>) -> Result<String, Error> {
    Ok(Program::choose(graph, half, team, Card::H100, |program| Ok(program.source()))?.1)
}
