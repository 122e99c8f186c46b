//! The `attick` command, as a library so that the Python package can offer it too.
//!
//! Each subcommand is a module with an `Args` struct and a `run` function. They read arguments and print; the
//! work is done by `attick-replay` and `attick-bench`.

mod bench;
mod book;
mod commands;
mod features;
mod feed_args;
mod heatmap;
mod inspect;
mod interrupt;
mod jobs;
mod journal;
mod model_args;
mod replay;
mod seconds;
mod status;
mod tail;
mod terminal;
mod verify;

pub use commands::main;
