//! A feed through an engine, and every prediction into a file.
//!
//! The feeder takes turns: it hands in some ticks, then writes their predictions while none is under way. So
//! no row can be lost, and no wait for the disk is charged to a tick.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, bail};
use attick::{
    Config, Counters, Engine, EngineError, Model, Prediction, Received, Status, StepError, Subscriber,
};
use attick_bench::Schedule;
use attick_market::{Batch, Feed, Progress};

use super::sizes;
use super::timer::Timer;
use crate::output::PredictionWriter;
use crate::report::Report;
use crate::resets::{ResetMark, ResetMarker};
use crate::statics::Statics;
use crate::timing::Timing;

pub const PROGRESS_EVERY: Duration = Duration::from_millis(50);

/// Sees all that comes out of the engine.
pub trait Observer {
    fn take_prediction(&mut self, prediction: &Prediction, mark: ResetMark);
}

pub struct Feeder<'a> {
    engine: Engine,
    predictions: Subscriber,
    symbols: Vec<String>,
    /// The ticks handed in during this turn, and how many end it.
    handed_in: usize,
    turn_ticks: usize,
    /// Only for throughput. It would flatter latencies, as a live gateway cannot see the events to come.
    looks_ahead: bool,
    timer: Option<Timer>,
    /// Only where the writer or the observer wants them.
    resets: Option<ResetMarker>,
    pub writer: Option<PredictionWriter>,
    /// Needs a timer.
    pub report: Option<Report>,
    pub observer: Option<&'a mut dyn Observer>,
    pub statics: Vec<Statics>,
    /// Ends the feed early once it is set.
    pub stop: Arc<AtomicBool>,
    /// Someone may be waiting for the rows, so they go out whenever the input may pause.
    pub is_live: bool,
}

impl Feeder<'_> {
    pub fn new(model: &Model, config: Config) -> anyhow::Result<Self> {
        let turn_ticks = sizes::turn_ticks(model, config.max_batch);
        let looks_ahead = config.max_batch > 1;
        let engine = Engine::new(model, config)?;
        let predictions = engine.control().subscribe()?;
        Ok(Self {
            engine,
            predictions,
            symbols: Vec::new(),
            handed_in: 0,
            turn_ticks,
            looks_ahead,
            timer: None,
            resets: None,
            writer: None,
            report: None,
            observer: None,
            statics: Vec::new(),
            stop: Arc::default(),
            is_live: false,
        })
    }

    /// Has a consumer time each prediction. The ticks follow the `schedule`, or else each other at once.
    pub fn timed(mut self, schedule: Option<Schedule>) -> anyhow::Result<Self> {
        self.looks_ahead &= schedule.is_none();
        self.timer = Some(Timer::start(self.predictions.clone(), schedule, self.turn_ticks)?);
        Ok(self)
    }

    /// Replays the whole feed, unless it is stopped. Even after an error, the writer has every tick before
    /// it.
    pub fn run(&mut self, feed: &mut Feed, on_progress: impl FnMut(Progress)) -> anyhow::Result<()> {
        if self.observer.is_some() || self.writer.as_ref().is_some_and(PredictionWriter::has_quotes) {
            self.engine.keep_places(self.turn_ticks);
            self.resets = Some(ResetMarker::default());
        }
        let fed = self.hand_in_all(feed, on_progress);
        self.end_turn().and(fed)
    }

    /// Ends the file of predictions, if there is one.
    pub fn finish_writing(&mut self) -> anyhow::Result<()> {
        self.writer.take().map_or(Ok(()), PredictionWriter::finish)
    }

    fn is_stopped(&self) -> bool {
        self.stop.load(Relaxed)
    }

    pub fn counters(&self) -> Counters {
        self.engine.control().counters()
    }

    pub fn timing(&self) -> Option<Timing> {
        self.timer.as_ref().map(Timer::timing)
    }

    fn hand_in_all(&mut self, feed: &mut Feed, mut on_progress: impl FnMut(Progress)) -> anyhow::Result<()> {
        let mut next_progress = Instant::now();
        while !self.is_stopped() {
            if self.is_live || self.timer.as_ref().is_some_and(Timer::is_paced) {
                self.end_turn()?;
            }
            let start = Instant::now();
            if self.is_live {
                self.writer.iter_mut().try_for_each(PredictionWriter::flush)?;
            }
            if start >= next_progress {
                on_progress(feed.progress());
                next_progress = start + PROGRESS_EVERY;
            }
            let batch = match feed.next_batch() {
                Ok(Some(batch)) => batch,
                // A stop cuts a pipe off wherever it stands, which may be in the middle of a record.
                Err(error) if !self.is_stopped() => return Err(error.into()),
                _ => break,
            };
            self.add_symbols(batch.symbols)?;
            if let Some(timer) = &mut self.timer {
                // A gateway reserves its books at the start, so their growth is not charged to a tick.
                self.engine.make_room(batch.events)?;
                timer.excuse(start);
            }
            self.hand_in(batch)?;
        }
        Ok(())
    }

    /// An engine numbers its symbols from 0, as the feed does.
    fn add_symbols(&mut self, names: &[String]) -> anyhow::Result<()> {
        for name in &names[self.symbols.len()..] {
            self.engine.control().add_symbol_with(name, Statics::of(&self.statics, name)).map_err(
                |error| match error {
                    EngineError::TooManySymbols { name, limit } => anyhow!(
                        "{name:?} is one symbol more than the limit of {limit}; choose some with --symbol, or \
                         raise --max-symbols"
                    ),
                    EngineError::Model(attick::Error::Step(
                        StepError::Statics { .. } | StepError::Static { .. },
                    )) => {
                        anyhow!("{name}: {error}; give them with --static")
                    }
                    other => other.into(),
                },
            )?;
            self.symbols.push(name.clone());
        }
        Ok(())
    }

    fn hand_in(&mut self, batch: Batch) -> anyhow::Result<()> {
        let place = |symbol: u32, time_ns| format!("{} at time {time_ns} ns", batch.symbols[symbol as usize]);
        for (at, event) in batch.events.iter().enumerate() {
            if self.looks_ahead {
                self.engine.prefetch(&batch.events[at..]);
            }
            if event.last && !self.await_tick(event.time_ns)? {
                return Ok(());
            }
            self.engine.push_event(event).with_context(|| place(event.symbol, event.time_ns))?;
            self.note_arrivals();
            self.handed_in += usize::from(event.last);
        }
        for row in batch.rows() {
            if row.reset_model {
                self.engine.control().reset_symbol(row.symbol)?;
            }
            if !self.await_tick(row.time_ns)? {
                return Ok(());
            }
            let push =
                if row.status == Status::Partial { Engine::push_partial_row } else { Engine::push_row };
            push(&mut self.engine, row.symbol, row.time_ns, row.values)
                .with_context(|| place(row.symbol, row.time_ns))?;
            self.note_arrivals();
            self.handed_in += 1;
        }
        Ok(())
    }

    fn note_arrivals(&mut self) {
        self.timer.iter_mut().for_each(Timer::note_arrivals);
    }

    /// Returns when the next tick is due, or with `false` once stopped. Ticks that are due already are
    /// left to gather into a batch.
    fn await_tick(&mut self, time_ns: i64) -> anyhow::Result<bool> {
        if self.handed_in == self.turn_ticks {
            self.end_turn()?;
        }
        if let Some(timer) = &mut self.timer
            && let Some(due) = timer.next_due(time_ns)
        {
            self.engine.flush()?;
            timer.note_arrivals();
            while timer.now() < due && self.engine.work_ahead() {}
            timer.wait_until(due, || {
                self.engine.keep_warm();
                !self.stop.load(Relaxed)
            });
        }
        Ok(!self.is_stopped())
    }

    /// Publishes the ticks that wait, and takes the predictions of all that were handed in.
    fn end_turn(&mut self) -> anyhow::Result<()> {
        let flushed = self.engine.flush();
        self.note_arrivals();
        let start = self.timer.as_mut().map_or_else(Instant::now, Timer::now);
        for _ in 0..std::mem::take(&mut self.handed_in) {
            let Received::Prediction(prediction) = self.predictions.poll() else {
                bail!("another process damaged the ring")
            };
            let Prediction { symbol, sequence, status, .. } = prediction;
            let name = self.symbols.get(symbol as usize).context("another process damaged the ring")?;
            let arrival = self.timer.as_mut().map(Timer::arrival).transpose()?;
            if let (Some(report), Some((due, latency))) = (&mut self.report, arrival) {
                report.take_tick(&prediction, due, latency.as_nanos() as u64);
            }
            let mark = match &mut self.resets {
                Some(resets) => resets
                    .mark(self.engine.next_place().context("expected a place for each tick, found none")?),
                None => ResetMark::default(),
            };
            if let Some(observer) = &mut self.observer {
                observer.take_prediction(&prediction, mark);
            }
            if let Some(writer) = &mut self.writer {
                writer.write(name, &prediction, mark)?;
            }
            if status == Status::Fault {
                let place = || format!("the device failed on tick {sequence} of {name}");
                flushed.with_context(place)?;
                bail!(place());
            }
        }
        self.timer.iter_mut().for_each(|timer| timer.excuse(start));
        Ok(flushed?)
    }
}
