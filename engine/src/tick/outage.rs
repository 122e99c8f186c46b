//! Resting a device that keeps failing. Otherwise every tick would wait out a deadline, and the thread would
//! all but hang.

use std::time::{Duration, Instant};

use crate::error::StepError;

/// A device that fails twice running is left alone for this many times as long as the failure took.
const REST_FACTOR: u32 = 10;
const MAX_REST: Duration = Duration::from_secs(10);

/// The last attempt's fault, if it had one, and when to try the device again.
#[derive(Default)]
pub struct Outage(Option<(StepError, Instant)>);

impl Outage {
    /// Runs `work`, unless the device is resting: then its last fault is given again.
    #[inline]
    pub fn attempt(&mut self, work: impl FnOnce() -> Result<(), StepError>) -> Result<(), StepError> {
        let Some((fault, due)) = self.0 else {
            return work().inspect_err(|&fault| self.0 = Some((fault, Instant::now())));
        };
        let start = Instant::now();
        if start < due {
            return Err(fault);
        }
        let outcome = work();
        let rest = MAX_REST.min(REST_FACTOR * start.elapsed());
        self.0 = outcome.err().map(|fault| (fault, Instant::now() + rest));
        outcome
    }
}
