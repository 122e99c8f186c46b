//! All that runs on a tick's thread. Once it is built, none of it allocates, frees, locks or makes a system
//! call.
//!
//! A [`Shard`](shard::Shard) is one thread's share of an engine: some symbols' books, and a list of
//! [topics](topic::Topic). A topic is a ring and the [served model](served_model::ServedModel) that publishes
//! to it. Everything that needs memory is built by `control/`, and arrives as a [command](command::Command).

pub mod clock;
pub mod command;
pub mod counter;
pub mod counts;
pub mod error;
pub mod outage;
pub mod queue;
pub mod ready_row;
pub mod row_maker;
pub mod sampler;
pub mod served_model;
pub mod served_stream;
pub mod shard;
pub mod snapshot;
pub mod stream_copy;
pub mod stream_place;
pub mod swap;
pub mod symbol_ids;
pub mod tables;
pub mod topic;
pub mod work_ahead;
pub mod worker;
