//! The [`Engine`]: market events for many symbols in, predictions out.
//!
//! A `Shard` owns some symbols' books and streams, and is all that a tick touches. Whatever allocates or waits
//! is done by a [`Control`], on its caller's thread, which sends the finished thing to the shard as an `Order`.
//! The shard swaps it in between two ticks and sends back what it replaced, to be freed there too.

#[path = "../tick/work_ahead.rs"]
mod ahead;
mod backlog;
#[path = "../tick/clock.rs"]
mod clock;
#[path = "../control/config.rs"]
mod config;
#[path = "../control/handle.rs"]
mod control;
#[path = "../control/counters.rs"]
mod counters;
mod desk;
#[path = "../control/prepared.rs"]
mod edition;
#[path = "../engine.rs"]
mod engine;
#[path = "../control/error.rs"]
mod error;
#[cfg(test)]
mod gpu_tests;
#[path = "../tick/command.rs"]
mod orders;
#[path = "../tick/queue.rs"]
mod queue;
#[path = "../control/registry.rs"]
mod registry;
#[path = "../control/saved.rs"]
mod saved;
#[path = "../control/shadow.rs"]
mod shadow;
#[path = "../tick/shard.rs"]
mod shard;
#[path = "../control/swap.rs"]
mod swap;
#[path = "../tick/worker.rs"]
mod worker;

pub use config::{Config, Shadow};
pub use control::Control;
pub use counters::Counters;
pub use engine::Engine;
pub use error::{EngineError, TickError};
pub use saved::SavedState;
