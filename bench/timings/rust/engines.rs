//! An engine as a gateway runs it, and what it leaves: a checkpoint, a journal and a ring.

use std::hint::black_box;
use std::ops::ControlFlow;

use anyhow::{Context, Result, anyhow};
use attick::market::Simulation;
use attick::{Checkpoint, Config, Decoder, Engine, Model, Received, Subscriber, replay_journal};
use serde_json::{Value, json};

use crate::recordings::{events_in, pieces_in};
use crate::stopwatch::timed;

pub struct Gateway<'a> {
    pub model: &'a str,
    pub symbols: u32,
    /// How many times the model is served.
    pub models: usize,
    /// Empty for none, as is the checkpoint.
    pub journal: &'a str,
    pub checkpoint: &'a str,
}

impl Gateway<'_> {
    /// `format` is `events` or a wire format.
    pub fn time(&self, format: &str, inputs: &str) -> Result<Value> {
        let model = Model::load(self.model)?;
        let bytes = std::fs::read(inputs)?;
        let (start, mut engine) = timed(|| self.start(&model))?;
        let tick = if format == "events" {
            time_ticks(&mut engine, &events_in(&bytes)?, |engine, event| Ok(engine.on_event(event)?))?
        } else {
            let format = format.parse().map_err(|error| anyhow!("{error}"))?;
            let mut decoder = Decoder::new(engine.control(), format)?;
            let on_bytes =
                |engine: &mut Engine, piece: &&[u8]| Ok(engine.on_bytes(&mut decoder, piece, 0)?);
            time_ticks(&mut engine, &pieces_in(&bytes), on_bytes)?
        };
        let mut subscriber = engine.control().subscribe()?;
        let newest = subscriber.newest(0).context("the first symbol has no prediction")?;
        let mut report =
            json!({"start": start, "tick": tick, "sequence": newest.sequence, "answer": newest.outputs[0]});

        let models = [model];
        if !self.checkpoint.is_empty() {
            report["checkpoint"] = timed(|| Ok(engine.checkpoint(self.checkpoint)?))?.0.into();
            report["swap"] = timed(|| Ok(engine.control().swap(&Model::load(self.model)?)?))?.0.into();
            drop(engine);
            let resume = || Ok(Engine::resume(&models, self.config(), &Checkpoint::read(self.checkpoint)?)?);
            report["resume"] = timed(resume)?.0.into();
        } else if !self.journal.is_empty() {
            drop(engine);
            report["recover"] = timed(|| Ok(Engine::recover(&models, self.config(), None)?))?.0.into();
        }
        Ok(report)
    }

    fn config(&self) -> Config {
        let journal = (!self.journal.is_empty()).then(|| self.journal.into());
        Config { max_symbols: Some(self.symbols as usize), journal, ..Config::default() }
    }

    fn start(&self, model: &Model) -> Result<Engine> {
        let engine = Engine::new(model, self.config())?;
        for _ in 1..self.models {
            engine.control().add_model(model, None)?;
        }
        for symbol in 0..self.symbols {
            engine.control().add_symbol(&Simulation::symbol_name(symbol))?;
        }
        Ok(engine)
    }
}

/// The seconds a tick. The first half of the inputs is not timed: it fills the books and the streams.
fn time_ticks<T>(
    engine: &mut Engine,
    inputs: &[T],
    mut hand_in: impl FnMut(&mut Engine, &T) -> Result<()>,
) -> Result<f64> {
    let (early, late) = inputs.split_at(inputs.len() / 2);
    early.iter().try_for_each(|input| hand_in(engine, input))?;
    let early_ticks = engine.control().counters().all_ticks();
    let (seconds, ()) = timed(|| late.iter().try_for_each(|input| hand_in(engine, input)))?;
    Ok(seconds / (engine.control().counters().all_ticks() - early_ticks) as f64)
}

pub fn time_journal(model: &str, journal: &str) -> Result<Value> {
    let models = [Model::load(model)?];
    let mut same = 0u64;
    let (seconds, _) = timed(|| {
        Ok(replay_journal(journal.as_ref(), &models, None, |tick| {
            same += u64::from(tick.published.is_some() && !tick.differs());
            ControlFlow::Continue(())
        })?)
    })?;
    Ok(json!({"seconds": seconds, "same": same}))
}

/// Reads what `attick status` shows of a ring, and then every prediction in it.
pub fn time_ring(path: &str) -> Result<Value> {
    let (status, mut subscriber) = timed(|| {
        let subscriber = Subscriber::open(path)?;
        black_box(subscriber.report());
        subscriber.symbols().for_each(|(symbol, _)| _ = black_box(subscriber.symbol_ticks(symbol)));
        Ok(subscriber)
    })?;
    subscriber.rewind();
    let mut count = 0u64;
    let (seconds, ()) = timed(|| {
        while let Received::Prediction(prediction) = subscriber.poll() {
            black_box(prediction);
            count += 1;
        }
        Ok(())
    })?;
    Ok(json!({"status": status, "seconds": seconds, "count": count}))
}
