//! What the tests of all of attick's crates share.
//!
//! A skipped test cannot go unnoticed. `ATTICK_MAY_SKIP` lists the lacks that a run accepts, such as `gpu` or
//! `gpu,recordings`. Any other lack then fails the test. When the variable is unset, every skip is only
//! reported.

mod allocator;
mod skipping;

pub use allocator::{CountingAllocator, allocator_calls_in};
pub use skipping::{recordings, skip, skip_for_gpu};
