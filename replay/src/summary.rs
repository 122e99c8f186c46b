//! What a finished replay says of itself.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use attick::{Counters, Model, Options, Status};
use attick_bench::Pace;
use attick_market::Account;

use crate::timing::Timing;

/// The outcome of a replay. It prints as the lines that `attick replay` ends with.
pub struct Summary {
    /// The recordings that were read. Empty for the simulator.
    pub feeds: Vec<PathBuf>,
    /// The names of the symbols that were served.
    pub symbols: Vec<String>,
    /// How the input was understood, and what of it was not used.
    pub account: Account,
    /// The model that answered.
    pub model: Model,
    /// The device, threads and precision that it ran with.
    pub options: Options,
    /// It decides where a latency starts; see [`measured_from`](Self::measured_from).
    pub pace: Pace,
    /// The most ticks that were run together.
    pub batch: usize,
    /// On the wall clock, with any waiting for ticks that were not due yet.
    pub elapsed: Duration,
    /// The engine's own counts at the end.
    pub counters: Counters,
    /// The latencies that the consumer measured.
    pub timing: Timing,
}

impl Summary {
    /// Ticks of every status over the whole time. At a recorded pace, that is the feed's rate and no limit.
    pub fn ticks_per_second(&self) -> f64 {
        self.counters.all_ticks() as f64 / self.elapsed.as_secs_f64()
    }

    /// Those that some tick had, with their counts.
    pub fn statuses(&self) -> impl Iterator<Item = (Status, u64)> {
        Status::ALL
            .into_iter()
            .map(|status| (status, self.counters.ticks(status)))
            .filter(|&(_, count)| count > 0)
    }

    /// Where a tick's latency starts.
    pub fn measured_from(&self) -> &'static str {
        if self.pace == Pace::Max { "event" } else { "due time" }
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ticks = self.counters.all_ticks();
        let seconds = self.elapsed.as_secs_f64();
        let statuses: Vec<_> = self.statuses().map(|(status, count)| format!("{status} {count}")).collect();
        writeln!(out, "ticks      {ticks} in {seconds:.2} s, {:.0} a second", self.ticks_per_second())?;
        writeln!(out, "symbols    {}", self.symbols.len())?;
        writeln!(
            out,
            "statuses   {}",
            if statuses.is_empty() { "none".into() } else { statuses.join(", ") }
        )?;
        writeln!(out, "anomalies  {}", self.counters.anomalies)?;
        write!(out, "{}", self.account)?;
        writeln!(out, "latency    {} ({} to consumer)", self.timing.latencies, self.measured_from())?;
        self.timing.notes().iter().try_for_each(|(name, note)| writeln!(out, "{name:<10} {note}"))
    }
}
