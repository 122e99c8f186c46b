//! The engine as a gateway uses it.

mod child;
mod files;
mod operations;
mod ring;
mod support;
#[cfg(target_os = "linux")]
mod tick_path;
mod ticks;
mod windows;
