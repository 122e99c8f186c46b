//! The processor's own counter of time, and its rate. The system's monotonic clock stands in for it where it
//! has no steady rate.
//!
//! quanta does this too, but one start in seventy spent 25 to 200 ms on its calibration.

use std::time::{Duration, Instant};

/// Over this long, the rate is measured to some tens of parts in a million.
const CALIBRATION: Duration = Duration::from_millis(1);
/// A stated rate that is further than this share from the measured one is a mistake of the firmware's.
const MAX_RATE_DISAGREEMENT: f64 = 0.01;

#[derive(Clone, Copy)]
pub struct Counter {
    /// Where the system's clock counts from, if it stands in for the processor's.
    origin: Option<Instant>,
    ns_per_count: f64,
}

impl Counter {
    /// The quickest that this machine has. It sleeps for a millisecond.
    pub fn best() -> Self {
        if !processor::is_steady() {
            return Self::of_system();
        }
        let ns_per_count = trusted_rate(processor::stated_ns_per_count(), measure_ns_per_count());
        Self { origin: None, ns_per_count }
    }

    pub fn of_system() -> Self {
        Self { origin: Some(Instant::now()), ns_per_count: 1.0 }
    }

    #[inline]
    pub fn read(&self) -> u64 {
        match self.origin {
            None => processor::count(),
            Some(origin) => origin.elapsed().as_nanos() as u64,
        }
    }

    #[inline]
    pub fn to_ns(self, counts: u64) -> u64 {
        (counts as f64 * self.ns_per_count) as u64
    }
}

fn measure_ns_per_count() -> f64 {
    // Of several readings of both clocks, the quickest was not interrupted.
    let read_both = || {
        let readings = (0..16).map(|_| (processor::count(), Instant::now(), processor::count()));
        readings.min_by_key(|&(before, _, after)| after.wrapping_sub(before)).expect("there are readings")
    };
    let (first, start, _) = read_both();
    std::thread::sleep(CALIBRATION);
    let (last, end, _) = read_both();
    (end - start).as_nanos() as f64 / last.wrapping_sub(first) as f64
}

/// A stated rate is the better one, since a counter with coarse steps is measured poorly in so short a time.
fn trusted_rate(stated: Option<f64>, measured: f64) -> f64 {
    stated.filter(|stated| (stated / measured - 1.0).abs() < MAX_RATE_DISAGREEMENT).unwrap_or(measured)
}

/// The time-stamp counter.
#[cfg(target_arch = "x86_64")]
mod processor {
    use std::arch::x86_64::{__cpuid, _rdtsc};

    const HIGHEST_LEAF: u32 = 0x8000_0000;
    const POWER_LEAF: u32 = 0x8000_0007;
    /// The counter keeps one rate whatever the core does.
    const INVARIANT_COUNTER: u32 = 1 << 8;

    pub fn is_steady() -> bool {
        __cpuid(HIGHEST_LEAF).eax >= POWER_LEAF && __cpuid(POWER_LEAF).edx & INVARIANT_COUNTER != 0
    }

    pub fn stated_ns_per_count() -> Option<f64> {
        None
    }

    #[inline]
    pub fn count() -> u64 {
        // SAFETY: every x86-64 processor has the instruction.
        unsafe { _rdtsc() }
    }
}

/// The generic timer, which all cores share.
#[cfg(target_arch = "aarch64")]
mod processor {
    use std::arch::asm;

    pub fn is_steady() -> bool {
        true
    }

    pub fn stated_ns_per_count() -> Option<f64> {
        let hertz: u64;
        // SAFETY: Linux lets every program read this register, which changes nothing.
        unsafe { asm!("mrs {}, cntfrq_el0", out(reg) hertz, options(nomem, nostack, preserves_flags)) };
        Some(1e9 / hertz as f64)
    }

    #[inline]
    pub fn count() -> u64 {
        let count: u64;
        // SAFETY: Linux lets every program read this register, which changes nothing. Without the barrier,
        // the processor may read it before the work that is being timed.
        unsafe { asm!("isb", "mrs {}, cntvct_el0", out(reg) count, options(nostack, preserves_flags)) };
        count
    }
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
mod processor {
    pub fn is_steady() -> bool {
        false
    }

    pub fn stated_ns_per_count() -> Option<f64> {
        None
    }

    pub fn count() -> u64 {
        unreachable!("the system's clock stands in")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stated_rate_is_taken_only_if_the_measured_one_bears_it_out() {
        assert_eq!(trusted_rate(Some(40.0), 40.03), 40.0);
        assert_eq!(trusted_rate(Some(40.0), 41.67), 41.67);
        // Firmware that never set the rate leaves it at zero hertz.
        assert_eq!(trusted_rate(Some(f64::INFINITY), 41.67), 41.67);
        assert_eq!(trusted_rate(None, 0.4), 0.4);
    }
}
