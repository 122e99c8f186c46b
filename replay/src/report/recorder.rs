//! What is kept of each tick for the report.

use std::path::Path;
use std::time::Instant;

use attick::{Prediction, Status};

use super::page;
use super::timeline::Timeline;
use super::traces::Traces;
use crate::output::is_unchanged_markup;
use crate::quotes::quote_cells;
use crate::summary::Summary;

#[derive(Default)]
pub struct Report {
    timeline: Timeline,
    traces: Traces,
}

impl Report {
    /// Takes the next tick's prediction, when the tick was due, and its latency.
    pub fn take_tick(&mut self, prediction: &Prediction, due: Instant, latency_ns: u64) {
        let [bid, _, ask, _] = quote_cells(&prediction.quote);
        let is_unsound = matches!(prediction.status, Status::Crossed | Status::Halted | Status::Gap);
        self.timeline.record(due, latency_ns);
        self.traces.record(prediction, if is_unsound { f64::NAN } else { (bid + ask) / 2.0 });
    }

    pub fn page(&self, summary: &Summary) -> anyhow::Result<String> {
        page::render(summary, &self.timeline, &self.traces)
    }
}

pub fn looks_like_a_report(path: &Path) -> bool {
    is_unchanged_markup(path, "<!DOCTYPE html><html lang=\"en\"><head><meta", "<title>attick replay of ")
}
