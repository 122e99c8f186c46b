//! Controls the card of this process.
//!
//! A test has its own copy of this crate, so it reaches the loaded driver's through three exported functions.

use std::sync::atomic::Ordering::SeqCst;

use libloading::Library;

use crate::card::{self, Condition, Counts};

#[unsafe(no_mangle)]
extern "C" fn stand_in_set(condition: Condition) {
    card::SWITCH.set(condition);
}

#[unsafe(no_mangle)]
extern "C" fn stand_in_occupy(multiprocessors: usize) {
    card::OCCUPIED.store(multiprocessors, SeqCst);
}

#[unsafe(no_mangle)]
extern "C" fn stand_in_counts() -> Counts {
    *card::counts()
}

/// A test's hold on the card of its own process.
#[derive(Clone, Copy)]
pub struct Controls {
    driver: &'static Library,
}

impl Controls {
    pub(crate) fn load() -> Self {
        // SAFETY: this process was started to find the stand-in under that name, and it has no initialisers.
        let driver = unsafe { Library::new("libcuda.so.1") }.expect("the stand-in is on the library path");
        Self { driver: Box::leak(Box::new(driver)) }
    }

    /// # Safety
    /// `F` must be the function's type.
    unsafe fn function<F: Copy>(&self, name: &str) -> F {
        // SAFETY: the caller's promise. The library is never unloaded.
        *unsafe { self.driver.get::<F>(name) }.expect("the driver is the stand-in")
    }

    /// Once this has returned, a card that is not working gives no more answers.
    pub fn set(&self, condition: Condition) {
        // SAFETY: it is declared above.
        (unsafe { self.function::<extern "C" fn(Condition)>("stand_in_set") })(condition);
    }

    /// Has other work hold this many multiprocessors, which kernels that start from now on cannot have.
    pub fn occupy(&self, multiprocessors: usize) {
        // SAFETY: it is declared above.
        (unsafe { self.function::<extern "C" fn(usize)>("stand_in_occupy") })(multiprocessors);
    }

    /// What has happened on the card so far.
    pub fn tally(&self) -> Counts {
        // SAFETY: it is declared above.
        (unsafe { self.function::<extern "C" fn() -> Counts>("stand_in_counts") })()
    }

    /// Waits until this many more resident kernels have started.
    pub fn wait_for_leases(&self, count: usize) {
        let goal = self.tally().leases + count;
        card::wait_until(|| self.tally().leases >= goal);
    }
}
