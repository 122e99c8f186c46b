//! A snapshot in Prometheus's text format, version 0.0.4.

use std::fmt::{self, Display, Formatter};

use attick::Status;
use attick::predictions::InputDrift;

use super::snapshot::{Snapshot, seconds};
use crate::printable::printable;

/// Prints a snapshot in Prometheus's text format.
pub struct Prometheus<'a>(pub &'a Snapshot);

/// A label's name and its text.
type Label<'a> = (&'a str, &'a str);

/// The samples of one metric, which must follow each other.
struct Family<'a, 'b> {
    out: &'a mut Formatter<'b>,
    name: &'a str,
}

impl<'a, 'b> Family<'a, 'b> {
    /// A name that ends in `_total` is a counter's, and any other a gauge's.
    fn begin(out: &'a mut Formatter<'b>, name: &'a str, help: &str) -> Result<Self, fmt::Error> {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        writeln!(out, "# HELP attick_{name} {help}\n# TYPE attick_{name} {kind}")?;
        Ok(Self { out, name })
    }

    fn sample(&mut self, labels: &[Label], value: f64) -> fmt::Result {
        write!(self.out, "attick_{}", self.name)?;
        if !labels.is_empty() {
            let labels: Vec<_> =
                labels.iter().map(|(name, text)| format!("{name}=\"{}\"", escaped(text))).collect();
            write!(self.out, "{{{}}}", labels.join(","))?;
        }
        match value {
            f64::INFINITY => writeln!(self.out, " +Inf"),
            f64::NEG_INFINITY => writeln!(self.out, " -Inf"),
            _ => writeln!(self.out, " {value}"),
        }
    }
}

/// These are the only three escapes that the format has, so other control characters are spelt out first.
fn escaped(text: &str) -> String {
    printable(text).replace('\\', r"\\").replace('"', r#"\""#).replace('\n', r"\n")
}

impl Display for Prometheus<'_> {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        self.write_engine(out)?;
        self.write_latency(out)?;
        self.write_symbols(out)?;
        let help = "How far an input's recent mean is from the export's, in the export's deviations.";
        self.write_inputs(Family::begin(out, "input_shift", help)?, InputDrift::shift)?;
        let help = "An input's recent deviation over the export's.";
        self.write_inputs(Family::begin(out, "input_spread", help)?, InputDrift::spread)
    }
}

impl Prometheus<'_> {
    fn write_engine(&self, out: &mut Formatter) -> fmt::Result {
        let report = &self.0.report;
        Family::begin(out, "up", "1 while the engine runs.")?.sample(&[], self.0.is_running().into())?;
        let run = self.0.run.to_string();
        let model = format!("{:016x}", report.model_version);
        let help = "The engine's run, and the model that answered last.";
        Family::begin(out, "info", help)?.sample(&[("run", &run), ("model", &model)], 1.0)?;

        let mut ages = Family::begin(out, "heartbeat_age_seconds", "Since a tick thread was last seen.")?;
        for (index, worker) in report.workers.iter().enumerate() {
            ages.sample(&[("worker", &index.to_string())], self.0.age(worker.heartbeat_ns))?;
        }
        let mut depths = Family::begin(out, "queue_depth", "Events that wait for a worker.")?;
        for (index, worker) in report.workers.iter().enumerate() {
            depths.sample(&[("worker", &index.to_string())], worker.queue_depth as f64)?;
        }
        let mut ticks = Family::begin(out, "ticks_total", "Ticks of all symbols, removed ones included.")?;
        for (status, count) in &report.ticks {
            ticks.sample(&[("status", status)], *count as f64)?;
        }
        let mut counters = Family::begin(out, "counts_total", "Anomalies, refusals, checks and losses.")?;
        report.counters.iter().try_for_each(|(name, count)| counters.sample(&[("of", name)], *count as f64))
    }

    fn write_latency(&self, out: &mut Formatter) -> fmt::Result {
        let latency = self.0.report.latency;
        let help = "From handing in an event to publishing, over the last ten seconds.";
        let mut family = Family::begin(out, "recent_latency_seconds", help)?;
        let percentiles = [
            ("50", latency.p50_ns),
            ("99", latency.p99_ns),
            ("99.9", latency.p999_ns),
            ("100", latency.max_ns),
        ];
        for (percentile, latency_ns) in percentiles {
            let value = if latency.ticks == 0 { f64::NAN } else { seconds(latency_ns as i64) };
            family.sample(&[("percentile", percentile)], value)?;
        }
        Ok(())
    }

    fn write_symbols(&self, out: &mut Formatter) -> fmt::Result {
        let mut ticks =
            Family::begin(out, "symbol_ticks_total", "A symbol's ticks, by the statuses that it has had.")?;
        for symbol in &self.0.symbols {
            for (status, count) in Status::ALL.into_iter().zip(symbol.ticks).filter(|&(_, count)| count > 0) {
                ticks.sample(&[("symbol", &symbol.name), ("status", status.name())], count as f64)?;
            }
        }
        let mut ages =
            Family::begin(out, "symbol_age_seconds", "Since a symbol's newest tick, with its status.")?;
        for symbol in &self.0.symbols {
            if let Some((status, time_ns)) = symbol.newest {
                ages.sample(&[("symbol", &symbol.name), ("status", status.name())], self.0.age(time_ns))?;
            }
        }
        Ok(())
    }

    fn write_inputs(&self, mut family: Family, measure: fn(&InputDrift) -> Option<f64>) -> fmt::Result {
        for input in &self.0.report.inputs {
            measure(input).map(|value| family.sample(&[("input", &input.name)], value)).transpose()?;
        }
        Ok(())
    }
}
