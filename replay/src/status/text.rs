//! A snapshot for a person to read.

use std::fmt::{self, Display, Formatter};
use std::time::Duration;

use attick::Status;
use attick::predictions::RecentLatency;

use super::snapshot::{Snapshot, seconds};
use crate::printable::printable;

/// A name that can neither steer the terminal nor break the table.
fn on_one_line(name: &str) -> String {
    printable(name).replace('\n', r"\n").replace('\t', r"\t")
}

/// The counts that are not zero, or `none`.
fn listed<'a>(counts: impl Iterator<Item = (&'a str, u64)>) -> String {
    let seen = counts.filter(|&(_, count)| count > 0);
    let seen: Vec<_> = seen.map(|(name, count)| format!("{} {count}", on_one_line(name))).collect();
    if seen.is_empty() { "none".into() } else { seen.join(", ") }
}

fn listed_names(counts: &[(String, u64)]) -> String {
    listed(counts.iter().map(|(name, count)| (name.as_str(), *count)))
}

/// The width of a column of names under `title`.
fn width<'a>(title: &str, names: impl Iterator<Item = &'a String>) -> usize {
    names.map(|name| on_one_line(name).chars().count()).fold(title.len(), usize::max)
}

impl Display for Snapshot {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        let report = &self.report;
        let writer = format!("{:?}", self.writer).to_lowercase();
        writeln!(out, "engine    {writer}, run {}, model {:016x}", self.run, report.model_version)?;
        for (index, worker) in report.workers.iter().enumerate() {
            let age = self.age(worker.heartbeat_ns);
            writeln!(
                out,
                "worker {index:<2} heartbeat {age:.1} s ago, {} events queued",
                worker.queue_depth
            )?;
        }
        writeln!(out, "ticks     {}", listed_names(&report.ticks))?;
        writeln!(out, "counts    {}", listed_names(&report.counters))?;
        write_latency(report.latency, out)?;
        self.write_symbols(out)?;
        self.write_inputs(out)
    }
}

fn write_latency(latency: RecentLatency, out: &mut Formatter) -> fmt::Result {
    write!(out, "latency   {} ticks in the last {:.1} s", latency.ticks, seconds(latency.period_ns))?;
    if latency.ticks > 0 {
        let [p50, p99, p999, most] =
            [latency.p50_ns, latency.p99_ns, latency.p999_ns, latency.max_ns].map(Duration::from_nanos);
        write!(out, ": p50 {p50:.1?}, p99 {p99:.1?}, p99.9 {p999:.1?}, max {most:.1?}")?;
    }
    writeln!(out)
}

impl Snapshot {
    fn write_symbols(&self, out: &mut Formatter) -> fmt::Result {
        let width = width("symbol", self.symbols.iter().map(|symbol| &symbol.name));
        writeln!(out, "\n{:width$}  {:9}  {:>9}  ticks", "symbol", "newest", "age")?;
        for symbol in &self.symbols {
            let status = symbol.newest.map_or("", |(status, _)| status.name());
            let age =
                symbol.newest.map_or(String::new(), |(_, time_ns)| format!("{:.1} s", self.age(time_ns)));
            let ticks = listed(Status::ALL.map(Status::name).into_iter().zip(symbol.ticks));
            writeln!(out, "{:width$}  {status:9}  {age:>9}  {ticks}", on_one_line(&symbol.name))?;
        }
        Ok(())
    }

    fn write_inputs(&self, out: &mut Formatter) -> fmt::Result {
        let mut report = self.report.clone();
        report.sort_inputs();
        let Some(first) = report.inputs.first() else { return Ok(()) };
        let width = width("input", report.inputs.iter().map(|input| &input.name));
        writeln!(
            out,
            "\n{:width$}  {:>12}  {:>12}  {:>8}  {:>8}",
            "input", "mean", "deviation", "shift", "spread"
        )?;
        for input in &report.inputs {
            let name = on_one_line(&input.name);
            write!(out, "{name:width$}  {:12.4}  {:12.4}", input.recent.mean, input.recent.deviation)?;
            if let Some((shift, spread)) = input.shift().zip(input.spread()) {
                write!(out, "  {shift:+8.2}  {spread:8.2}")?;
            }
            writeln!(out)?;
        }
        if report.inputs_left_out > 0 {
            writeln!(out, "and {} inputs that have moved less", report.inputs_left_out)?;
        }
        if first.exported.is_none() {
            writeln!(out, "The model has no rows to compare with: export it with check=rows.")?;
        }
        Ok(())
    }
}
