//! The CUDA driver's objects, each released when it is dropped. Nothing else in the crate calls the driver.

mod call;
mod context;
mod gpu;
mod memory;
mod module;
mod queue;

pub(crate) use context::Context;
pub(crate) use gpu::{Gpu, driver_version};
pub(crate) use memory::{Address, Allocation, Mapped, Mapping};
pub(crate) use module::{Kernel, Module};
pub(crate) use queue::{Priority, Queue};
