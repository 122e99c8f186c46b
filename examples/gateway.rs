//! A gateway in Rust: market events go in on this thread, predictions come out on a strategy thread, and a
//! third thread swaps the model in the middle of the day.
//!
//!     cargo run --release -p attick --example gateway

use std::error::Error;
use std::thread;

use attick::market::{Simulation, Simulator};
use attick::{Config, Engine, Model, Received, Status, Subscriber, Writer};

const DAY: Simulation = Simulation { seed: 1, symbols: 4, ticks: 20_000 };

#[derive(Debug, Default)]
struct Strategy {
    predictions: u64,
    missed: u64,
    signals: u64,
}

fn run_strategy(mut subscriber: Subscriber) -> Strategy {
    let mut strategy = Strategy::default();
    let mut writer = Writer::Running;
    loop {
        match subscriber.poll() {
            Received::Prediction(prediction) => {
                strategy.predictions += 1;
                if let (Status::Ok, [down, _flat, up]) = (prediction.status, prediction.outputs) {
                    strategy.signals += u64::from(up > down);
                }
            }
            Received::Missed(count) => strategy.missed += count,
            // Empty after the engine has gone means that everything has been read.
            Received::Empty if writer != Writer::Running => return strategy,
            Received::Empty => writer = subscriber.writer(),
        }
    }
}

fn run_day() -> Result<Strategy, Box<dyn Error>> {
    let mut engine = Engine::new(&Model::embedded(), Config { max_symbols: Some(16), ..Config::default() })?;
    let control = engine.control().clone();
    // Ids count from 0, like the simulator's.
    for symbol in 0..DAY.symbols {
        control.add_symbol(&Simulation::symbol_name(symbol))?;
    }
    let subscriber = control.subscribe()?;
    let strategy = thread::spawn(|| run_strategy(subscriber));

    thread::scope(|scope| -> Result<(), Box<dyn Error>> {
        // A real gateway would give `Model::load(path)` here, when a retrained model arrives.
        let operator = scope.spawn(|| control.swap(&Model::embedded()));
        for event in Simulator::new(DAY) {
            engine.on_event(&event)?;
        }
        Ok(operator.join().expect("the operator does not panic")?)
    })?;
    drop(engine);

    let counters = control.counters();
    println!("engine: p50 {} ns, p99 {} ns", counters.latency_ns(0.5), counters.latency_ns(0.99));
    Ok(strategy.join().expect("the strategy does not panic"))
}

fn main() -> Result<(), Box<dyn Error>> {
    let Strategy { predictions, missed, signals } = run_day()?;
    println!("strategy: {predictions} predictions, {missed} missed, {signals} signals");
    Ok(())
}

#[test]
fn the_strategy_gets_every_tick() {
    let strategy = run_day().unwrap();
    assert!(
        strategy.predictions == DAY.ticks && strategy.missed == 0 && strategy.signals > 0,
        "{strategy:?}"
    );
}
