//! Timing one call many times.

use std::time::{Duration, Instant};

/// A load's measurements take this many turns, so that a noisy moment falls on all of them.
pub const ROUNDS: u32 = 10;
/// The time between two sparse ticks.
pub const IDLE: Duration = Duration::from_millis(10);
/// Spaced ticks are between one and two of these apart.
const PAUSE_NS: u64 = 3000;
/// Shares no factor with the pause, so the turns go through every length of it.
const PAUSE_STRIDE_NS: u64 = 1237;

/// Times `work` for `duration` and at least once, after one untimed call to refill the caches. `before` is
/// given the count of the turn, and is not timed.
pub fn sample<T>(
    duration: Duration,
    subject: &mut T,
    mut before: impl FnMut(&mut T, u64) -> anyhow::Result<()>,
    mut work: impl FnMut(&mut T) -> anyhow::Result<()>,
    mut record: impl FnMut(u64),
) -> anyhow::Result<()> {
    work(subject)?;
    let until = Instant::now() + duration;
    for turn in 0.. {
        before(subject, turn)?;
        let start = Instant::now();
        work(subject)?;
        let end = Instant::now();
        record((end - start).as_nanos() as u64);
        if end >= until {
            break;
        }
    }
    Ok(())
}

pub fn at_once<T>(_: &mut T, _: u64) -> anyhow::Result<()> {
    Ok(())
}

/// Uneven, so that a device that polls cannot fall into step with the ticks.
pub fn pause_briefly(turn: u64) {
    let until = Instant::now() + Duration::from_nanos(PAUSE_NS + turn * PAUSE_STRIDE_NS % PAUSE_NS);
    while Instant::now() < until {}
}
