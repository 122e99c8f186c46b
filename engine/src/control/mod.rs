//! All of an engine that may allocate, lock or wait. It builds what `tick/` needs, and sends it there in
//! commands.
//!
//! The [`Registry`](registry::Registry) is the control's picture of the engine, kept under one lock. Each
//! change to it is an [`Operation`](operation::Operation), which is numbered, journalled, and becomes one
//! command for each shard. A [`Control`](handle::Control) is the handle through which users ask for them.

pub mod assembly;
pub mod checkpoint;
pub mod config;
pub mod counters;
mod drift;
pub mod error;
pub mod feed;
pub mod handle;
mod monitor;
mod needs;
pub mod operation;
mod outbox;
pub mod prepared;
pub mod registry;
pub mod saved;
mod saving;
mod shadow;
pub mod shared;
mod swap;
mod symbols;
mod topics;
