//! A long run with everything on: `make soak [TICKS=n]` sends 10^8 ticks of 500 symbols, as MoldUDP64
//! datagrams, through a worker and three models, while another thread swaps, rolls back, resets and takes
//! checkpoints.
//!
//! Half of the ticks come in short days, each with a journal from which the engine is restarted. The other
//! half are one day of one engine. The run fails unless every tick is published, the answers equal the
//! oracle's and the reference's, and memory stays flat.

mod day;
mod models;
mod operator;
mod oracle;

use std::time::Instant;

use anyhow::{Context, Result, ensure};

use day::{Day, Totals};
use models::Models;

/// A journal of so many ticks takes some hundreds of megabytes.
const SHORT_DAY_TICKS: u64 = 1_000_000;
const RESTARTS_A_DAY: u64 = 2;
/// The peak of a run's second half may exceed that of its first by this share.
const ALLOWED_GROWTH: f64 = 0.05;

fn require_flat(what: &str, resident_mb: &[f64]) -> Result<()> {
    let (early, late) = resident_mb.split_at(resident_mb.len() / 2);
    let [early_mb, late_mb] = [early, late].map(|half| half.iter().copied().fold(0.0, f64::max));
    println!("peak memory of {what}: {early_mb:.0} MB in the first half, {late_mb:.0} MB in the second");
    ensure!(late_mb <= early_mb * (1.0 + ALLOWED_GROWTH), "memory grew");
    Ok(())
}

fn main() -> Result<()> {
    let argument = std::env::args().skip(1).find(|text| text != "--bench");
    let ticks: u64 = argument.map_or(Ok(100_000_000), |text| text.parse()).context("TICKS")?;
    let models = Models::new()?;
    let start = Instant::now();
    let mut totals = Totals::default();

    let short_days = (ticks / 2).div_ceil(SHORT_DAY_TICKS);
    let mut short_days_mb = Vec::new();
    for seed in 0..short_days {
        let day = Day { seed, ticks: ticks / 2 / short_days, restarts: RESTARTS_A_DAY };
        short_days_mb.extend(day.run(&models, &mut totals)?);
        eprintln!("{} of {ticks} ticks", totals.ticks);
    }
    let long_day_mb = Day { seed: short_days, ticks: ticks / 2, restarts: 0 }.run(&models, &mut totals)?;

    println!("{:.0} s: {totals:#?}", start.elapsed().as_secs_f64());
    let is_varied = totals.versions.len() == models.swapped.len() && totals.checkpoints > 0;
    ensure!(is_varied && totals.recomputed_in_float64 > 0, "the run was too short to show anything");
    require_flat("the days with restarts", &short_days_mb).and(require_flat("the long day", &long_day_mb))
}
