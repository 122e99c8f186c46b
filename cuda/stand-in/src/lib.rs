//! A stand-in for NVIDIA's driver and compiler, so that tests with no GPU run all of attick's own CUDA code.
//!
//! The crate is built twice over. As a shared library it is copied to `libcuda.so.1` and `libnvrtc.so.13`: it
//! checks each call against the rules in the driver's manual, aborts the process if one is broken, and runs
//! the kernels' source on the CPU. As a Rust library it gives tests [`Setup`], which starts a process that
//! finds those copies, and [`Controls`], with which that process can stall or lose its card.

mod calls;
mod card;
mod compiler;
mod emulator;
mod queue;
mod rules;
mod setup;
mod testing;

pub use card::{Condition, Counts};
pub use setup::Setup;
pub use testing::controls::Controls;
pub use testing::install::Installed;
