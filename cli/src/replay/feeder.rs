//! The thread that reads the feed and hands each tick to the engine when it is due.

use std::time::Instant;

use anyhow::{Context, anyhow, ensure};
use attick::{Engine, EngineError};
use attick_bench::{Pace, Schedule, wait_until};
use attick_market::{Batch, Feed};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use rtrb::Producer;

struct Feeder {
    engine: Engine,
    /// `None` at the greatest pace.
    schedule: Option<Schedule>,
    dues: Producer<Instant>,
    symbols: usize,
}

/// Replays the whole feed. Even after an error, every tick before it is published and the ring is closed.
pub fn feed(feed: &mut Feed, engine: Engine, pace: Pace, dues: Producer<Instant>) -> anyhow::Result<()> {
    let schedule = if let Pace::Recorded(speed) = pace { Some(Schedule::new(speed)) } else { None };
    let mut feeder = Feeder { engine, schedule, dues, symbols: 0 };
    let bar = progress_bar(feed.progress().total)?;
    loop {
        if feeder.schedule.is_some() {
            feeder.engine.flush()?;
        }
        let start = Instant::now();
        bar.set_position(feed.progress().done);
        let Some(batch) = feed.next_batch()? else { return Ok(feeder.engine.flush()?) };
        feeder.add_symbols(batch.symbols)?;
        feeder.schedule.iter_mut().for_each(|schedule| schedule.excuse(start, Instant::now()));
        feeder.hand_in(batch)?;
    }
}

/// Draws only on a terminal.
fn progress_bar(total: Option<u64>) -> anyhow::Result<ProgressBar> {
    let (bar, template) = match total {
        Some(total) => (ProgressBar::new(total), "{wide_bar} {percent:>3}%, {eta} left"),
        None => (ProgressBar::no_length(), "{spinner} {bytes} read in {elapsed}"),
    };
    Ok(bar.with_style(ProgressStyle::with_template(template)?).with_finish(ProgressFinish::AndClear))
}

impl Feeder {
    /// An engine numbers its symbols from 0, as the feed does.
    fn add_symbols(&mut self, names: &[String]) -> anyhow::Result<()> {
        for name in &names[self.symbols..] {
            self.engine.control().add_symbol(name).map_err(|error| match error {
                EngineError::TooManySymbols { .. } => {
                    anyhow!("{error}; choose some with --symbol, or raise --max-symbols")
                }
                other => other.into(),
            })?;
        }
        self.symbols = names.len();
        Ok(())
    }

    fn hand_in(&mut self, batch: Batch) -> anyhow::Result<()> {
        let place = |symbol: u32, time_ns| format!("{} at time {time_ns} ns", batch.symbols[symbol as usize]);
        for event in batch.events {
            if event.last {
                self.await_tick(event.time_ns)?;
            }
            self.engine.push_event(event).with_context(|| place(event.symbol, event.time_ns))?;
        }
        for row in batch.rows() {
            if row.reset_model {
                self.engine.control().reset_symbol(row.symbol)?;
            }
            self.await_tick(row.time_ns)?;
            self.engine
                .push_row(row.symbol, row.time_ns, row.values)
                .with_context(|| place(row.symbol, row.time_ns))?;
        }
        Ok(())
    }

    /// Returns when the next tick is due. Ticks that are due already are left to gather into a batch.
    fn await_tick(&mut self, time_ns: i64) -> anyhow::Result<()> {
        while self.dues.is_full() {
            ensure!(!self.dues.is_abandoned(), "the consumer has stopped");
            std::thread::yield_now();
        }
        let now = Instant::now();
        let due = self.schedule.as_mut().map_or(now, |schedule| schedule.due(time_ns, now));
        self.dues.push(due)?;
        if due > now {
            self.engine.flush()?;
            ensure!(!self.dues.is_abandoned(), "the consumer has stopped");
            wait_until(due);
        }
        Ok(())
    }
}
