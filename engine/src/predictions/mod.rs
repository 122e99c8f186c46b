//! The prediction ring: writers that never wait, and any number of readers, in this process or another, that
//! each see every prediction or learn exactly how many they missed.
//!
//! Each writing thread has a lane of its own. A symbol stays in one lane, so its predictions stay in order.

mod atomic;
mod board;
mod error;
mod file;
mod gauges;
mod lane;
mod layout;
mod memory;
mod name;
mod name_table;
mod prediction;
mod publisher;
mod report;
mod ring;
mod subscriber;

pub use attick_market::Quote;
pub(crate) use board::Board;
pub use error::RingError;
pub use gauges::TicksByStatus;
pub(crate) use lane::{LINE_WORDS, start_to_own};
pub use layout::{MAX_NAME_BYTES, Shape};
pub(crate) use name::Name;
pub(crate) use name_table::NameTable;
pub(crate) use prediction::FIXED_WORDS;
pub use prediction::{Prediction, now_ns};
pub use publisher::{Publisher, Withdrawal};
pub use report::{InputDrift, Moments, RecentLatency, Report, WorkerReport};
pub use ring::Ring;
pub use subscriber::{Received, Subscriber, Writer};
