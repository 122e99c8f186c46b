//! Timing a piece of work.

use std::time::Instant;

use anyhow::Result;

/// The seconds that the work took, and its result.
pub fn timed<T>(work: impl FnOnce() -> Result<T>) -> Result<(f64, T)> {
    let start = Instant::now();
    work().map(|result| (start.elapsed().as_secs_f64(), result))
}
