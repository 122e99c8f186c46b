//! What the threads of a team synchronise with. The loom test has a module of its own in this one's place.

use std::cell::UnsafeCell;

pub use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

/// A few hundred microseconds: far more than a running thread is ever late.
const SPINS_BEFORE_YIELD: u32 = 1 << 14;

/// Spins until `is_ready`. Only a wait so long that the other thread must have lost its core gives way.
#[inline]
pub fn wait_until(mut is_ready: impl FnMut() -> bool) {
    loop {
        for _ in 0..SPINS_BEFORE_YIELD {
            if is_ready() {
                return;
            }
            std::hint::spin_loop();
        }
        std::thread::yield_now();
    }
}

/// A value that one thread writes and others read, at times that something else keeps apart.
pub struct Shared<T>(UnsafeCell<T>);

impl<T: Copy> Shared<T> {
    pub const fn new(value: T) -> Self {
        Self(UnsafeCell::new(value))
    }

    /// # Safety
    /// No thread writes it meanwhile.
    #[inline]
    pub unsafe fn get(&self) -> T {
        // SAFETY: the caller's promise.
        unsafe { *self.0.get() }
    }

    /// # Safety
    /// No other thread touches it meanwhile.
    #[inline]
    pub unsafe fn set(&self, value: T) {
        // SAFETY: the caller's promise.
        unsafe { *self.0.get() = value }
    }
}
