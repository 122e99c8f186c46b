//! The atomics of [`lane`](super::lane), under a name that the loom test gives to its own.

pub use std::sync::atomic::{AtomicU64, Ordering, fence};
