//! The engine as a gateway uses it.

mod answers;
mod baskets;
mod carried_state;
mod checkpoints;
mod child;
mod files;
mod fork;
mod gpu;
mod journal;
mod models;
mod operations;
mod outdated;
mod ring;
mod support;
mod swaps;
mod threads;
mod tick_path;
mod ticks;
mod windows;
