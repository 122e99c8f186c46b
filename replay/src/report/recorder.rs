//! What is kept of each tick for the report.

use std::collections::VecDeque;
use std::path::Path;
use std::time::Instant;

use attick::Prediction;
use attick_market::{Batch, Limits, Market};

use super::page;
use super::timeline::Timeline;
use super::traces::Traces;
use crate::output::is_unchanged_markup;
use crate::summary::Summary;

pub struct Report {
    /// A prediction carries no price, so the report keeps books of its own.
    market: Market,
    /// The mid of each tick whose prediction is still to come; NaN where there is no sound book.
    mids: VecDeque<f64>,
    timeline: Timeline,
    traces: Traces,
}

impl Report {
    pub fn new() -> anyhow::Result<Self> {
        Ok(Self {
            market: Market::growing(Limits::default())?,
            mids: VecDeque::new(),
            timeline: Timeline::default(),
            traces: Traces::default(),
        })
    }

    /// Takes what the engine is about to be given.
    pub fn take_batch(&mut self, batch: &Batch) {
        for (at, event) in batch.events.iter().enumerate() {
            self.market.prefetch(&batch.events[at..]);
            // The engine refuses the same events, and says why.
            let tick = self.market.apply(event).ok().flatten().filter(|tick| tick.status.reaches_model());
            if event.last {
                self.mids.push_back(tick.and_then(|tick| tick.book().mid()).unwrap_or(f64::NAN));
            }
        }
        self.mids.extend(batch.rows().map(|row| row.mid));
    }

    /// Takes the next tick's prediction, when the tick was due, and its latency.
    pub fn take_tick(&mut self, prediction: &Prediction, due: Instant, latency_ns: u64) {
        self.timeline.record(due, latency_ns);
        self.traces.record(prediction, self.mids.pop_front().expect("each tick came in a batch"));
    }

    pub fn page(&self, summary: &Summary) -> anyhow::Result<String> {
        page::render(summary, &self.timeline, &self.traces)
    }
}

pub fn looks_like_a_report(path: &Path) -> bool {
    is_unchanged_markup(path, "<!DOCTYPE html><html lang=\"en\"><head><meta", "<title>attick replay of ")
}
