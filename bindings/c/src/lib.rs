//! The C library. `include/attick.h` is generated from this crate, comments and all.
//!
//! Pointers to one value arrive as `Option`s of references, so null is checked like any other argument. The
//! functions that take text or arrays are `unsafe`: those must be null or valid for the length given.
#![allow(
    clippy::missing_safety_doc,
    reason = "the contract is the same for all, and stated once in the header"
)]

mod answer;
mod boundary;
mod checkpoint;
mod code;
mod config;
mod control;
mod counters;
pub mod decoder;
mod engine;
pub mod event;
mod growing;
mod model;
pub mod options;
mod pointers;
pub mod prediction;
mod serving;
mod state;
mod stream;
pub mod subscriber;
#[cfg(test)]
mod tests;
/// cbindgen:ignore
mod unsized_calls;
mod version;
