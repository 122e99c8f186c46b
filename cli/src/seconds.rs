//! An argument that is a number of seconds.

use std::time::Duration;

/// Over eleven days.
const MOST: f64 = 1e6;

pub fn parse(text: &str) -> Result<Duration, String> {
    let seconds = text.parse().ok().filter(|seconds| (0.0..=MOST).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or_else(|| format!("expected 0 to {MOST} seconds"))
}
