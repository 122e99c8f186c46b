//! An engine with a simulated market, in which the benchmark chooses whose tick comes next.
//!
//! A virtual machine's host takes the core away now and then, for longer than any tick. So each sequence of
//! ticks is timed several times, and each tick is given its least time. What the engine itself does to a
//! tick, it does at the same place in every repeat.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use attick::market::{Simulation, Simulator};
use attick::{Config, Engine, Event, Model};
use attick_bench::Latencies;
use attick_models::testing::{Transformer, model_file};

const RECIPE: &str = r#"{"levels": 10}"#;
pub const REPEATS: usize = 5;

pub fn model(shape: Transformer, seed: u64) -> Result<Model> {
    Ok(Model::from_file(&model_file(shape.graph(seed), Some(RECIPE)))?)
}

/// The times of one tick.
#[derive(Clone, Copy)]
pub struct Timing {
    /// From handing it in until its prediction is published.
    pub answer_ns: u64,
    /// Until `on_event` returns, with all that it does after publishing.
    pub call_ns: u64,
    pub model_version: u64,
}

pub struct Rig {
    pub engine: Engine,
    markets: Vec<Simulator>,
}

impl Rig {
    pub fn config(symbols: u32) -> Config {
        Config { max_symbols: Some(symbols as usize), ..Config::default() }
    }

    pub fn new(model: &Model, symbols: u32) -> Result<Self> {
        let engine = Engine::new(model, Self::config(symbols))?;
        for symbol in 0..symbols {
            engine.control().add_symbol(&Simulation::symbol_name(symbol))?;
        }
        let market = |seed| Simulator::new(Simulation { seed, symbols: 1, ticks: u64::MAX });
        Ok(Self { engine, markets: (0..symbols.into()).map(market).collect() })
    }

    /// Gives every symbol this many ticks.
    pub fn fill(&mut self, ticks: usize) -> Result<()> {
        for symbol in 0..self.markets.len() as u32 {
            for event in self.events(&vec![symbol; ticks]) {
                self.engine.push_event(&event)?;
            }
        }
        Ok(self.engine.flush()?)
    }

    /// The events of one tick for each entry of `order`.
    pub fn events(&mut self, order: &[u32]) -> Vec<Event> {
        let mut events = Vec::new();
        for &symbol in order {
            for event in self.markets[symbol as usize].by_ref() {
                events.push(Event { symbol, ..event });
                if event.last {
                    break;
                }
            }
        }
        events
    }

    /// Hands in the events one by one, and times each tick.
    pub fn time(&mut self, events: &[Event]) -> Result<Vec<Timing>> {
        let mut timings = vec![Timing { answer_ns: 1, call_ns: 1, model_version: 1 }; events.len()];
        timings.clear();
        for event in events {
            let start = Instant::now();
            self.engine.on_event(event)?;
            let call_ns = start.elapsed().as_nanos() as u64;
            if event.last {
                let prediction = self.engine.answer().context("a tick has no prediction")?.prediction;
                ensure!(!prediction.outputs.is_empty(), "expected an answer, found {prediction:?}");
                let answer_ns = (prediction.published_ns - prediction.received_ns) as u64;
                timings.push(Timing { answer_ns, call_ns, model_version: prediction.model_version });
            }
        }
        Ok(timings)
    }
}

/// Runs `operation` on another thread, as a gateway would, while this one keeps its core.
pub fn aside<T: Send>(operation: impl FnOnce() -> T + Send) -> T {
    std::thread::scope(|scope| {
        let thread = scope.spawn(operation);
        while !thread.is_finished() {
            std::hint::spin_loop();
        }
        thread.join().expect("the operation does not panic")
    })
}

/// The symbols of `ticks` ticks, in no order that a prefetcher could follow.
pub fn scattered(symbols: u32, ticks: usize) -> Vec<u32> {
    // The multiples of the golden ratio spread evenly, so every symbol gets its share.
    const GOLDEN_RATIO: f64 = 1.618_033_988_749_895;
    (0..ticks).map(|tick| ((tick as f64 * GOLDEN_RATIO).fract() * f64::from(symbols)) as u32).collect()
}

/// Prints the ticks of `during` beside the same ticks of `usual`. Each has one list for each repeat.
pub fn compare(what: &str, usual: &[Vec<Timing>], during: &[Vec<Timing>]) {
    let answer: fn(&Timing) -> u64 = |timing| timing.answer_ns;
    for (name, pick) in [("to the answer", answer), ("whole call", |timing| timing.call_ns)] {
        let usual = least(usual, pick);
        let during = least(during, pick);
        let ratios: Vec<_> =
            during.iter().zip(&usual).map(|(&slow, &plain)| slow as f64 / plain as f64).collect();
        let numbered = ratios.iter().zip(1..);
        let (worst, place) =
            numbered.max_by(|left, right| left.0.total_cmp(right.0)).expect("there are ticks");
        let over_twice = ratios.iter().filter(|&&ratio| ratio > 2.0).count();
        println!("  {name:<14} {:<20} {}", "usually", latencies(&usual));
        println!("  {name:<14} {what:<20} {}", latencies(&during));
        println!(
            "  {name:<14} the worst, tick {place}, takes {worst:.2}x its usual time; {over_twice} of {} over 2x",
            ratios.len()
        );
    }
}

fn least(repeats: &[Vec<Timing>], pick: fn(&Timing) -> u64) -> Vec<u64> {
    let ticks = repeats.iter().map(Vec::len).min().unwrap_or(0);
    (0..ticks).filter_map(|tick| repeats.iter().map(|timings| pick(&timings[tick])).min()).collect()
}

fn latencies(times_ns: &[u64]) -> Latencies {
    let mut latencies = Latencies::new();
    times_ns.iter().for_each(|&time_ns| latencies.record(time_ns));
    latencies
}
