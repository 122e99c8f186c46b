//! What the engine adds to a model: a bare step beside the whole way from a market event to a subscriber on
//! another core, on the same ticks. The model is `small`, reading ten levels of the simulator's book.

use std::hint::{black_box, spin_loop};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use attick::market::{Features, Limits, Market, Recipe, Simulation, Simulator};
use attick::{Config, Engine, Event, Model, Options, Received, Subscriber, Writer, compare};
use attick_bench::Latencies;
use attick_models::testing::{Transformer, model_file};
use crossbeam_utils::CachePadded;

const RECIPE: &str = r#"{"levels": 10}"#;
const TICKS: u64 = 400_000;
/// The two measurements take turns of this many events, so that both meet the same machine.
const TURN: usize = 10_000;

/// The rows that the engine will compute from `events`.
fn rows_of(events: &[Event]) -> Result<Vec<f32>> {
    let mut market = Market::new(Limits::for_symbols(1))?;
    let recipe = Recipe::from_json(RECIPE)?;
    let mut features = Features::new(&recipe, 1)?;
    let mut row = vec![0.0; recipe.width()];
    let mut rows = Vec::new();
    for event in events {
        let outcome = features.apply(&mut market.update(event)?, &mut row);
        if outcome.is_some_and(|outcome| outcome.status.reaches_model()) {
            rows.extend(&row);
        }
    }
    Ok(rows)
}

/// Stores the time of each prediction's arrival, and gives all the answers.
fn listen(mut subscriber: Subscriber, now_ns: impl Fn() -> u64, arrival: &AtomicU64) -> Vec<f32> {
    let mut answers = vec![f32::NAN; TICKS as usize * subscriber.output_names().len()];
    loop {
        if let Received::Prediction(prediction) = subscriber.poll() {
            arrival.store(now_ns(), Release);
            let outputs = prediction.outputs;
            answers[prediction.sequence as usize * outputs.len()..][..outputs.len()].copy_from_slice(outputs);
        } else if subscriber.writer() != Writer::Running {
            return answers;
        }
    }
}

fn main() -> Result<()> {
    let cores =
        core_affinity::get_core_ids().filter(|cores| cores.len() >= 2).context("two cores are needed")?;
    let model = Model::from_file(&model_file(Transformer::SMALL.graph(0), Some(RECIPE)))?;
    let events: Vec<_> = Simulator::new(Simulation { ticks: TICKS, ..Simulation::default() }).collect();
    let rows = rows_of(&events)?;
    let mut stream = model.runner(Options::default())?.stream()?;
    let engine = Engine::new(&model, Config { max_symbols: Some(1), ..Config::default() })?;
    let control = engine.control().clone();
    control.add_symbol("SIM")?;
    let subscriber = control.subscribe()?;

    let origin = Instant::now();
    let arrival = CachePadded::new(AtomicU64::new(0));
    // Unlike a bare read of the time-stamp counter, this waits for the work before it to finish.
    let now_ns = || origin.elapsed().as_nanos() as u64;
    let mut bare = Latencies::new();
    let mut whole = Latencies::new();
    let answers = std::thread::scope(|scope| -> Result<_> {
        let listener = scope
            .spawn(|| core_affinity::set_for_current(cores[1]).then(|| listen(subscriber, now_ns, &arrival)));
        let mut engine = engine;
        ensure!(core_affinity::set_for_current(cores[0]), "cannot pin a thread");
        let mut rows = rows.chunks(model.inputs());
        let mut arrived = 0;
        for turn in events.chunks(TURN) {
            for row in rows.by_ref().take(turn.iter().filter(|event| event.last).count()) {
                let start = now_ns();
                black_box(stream.step(row)?);
                bare.record(now_ns() - start);
                // As the engine does once its answer is out.
                stream.work_ahead()?;
            }
            for event in turn {
                let start = now_ns();
                engine.on_event(event)?;
                if event.last {
                    while arrival.load(Acquire) == arrived && !listener.is_finished() {
                        spin_loop();
                    }
                    arrived = arrival.load(Acquire);
                    whole.record(arrived.saturating_sub(start));
                }
            }
        }
        drop(engine);
        listener.join().ok().flatten().context("cannot pin a thread")
    })?;

    let right = model.reference(&rows[..2000 * model.inputs()])?;
    let worst = compare(&answers[..right.len()], &right, model.outputs());
    ensure!(worst.passed(), "{worst}");
    println!("bare step            {bare}");
    println!("event to publishing  p50 {} ns at most", control.counters().latency_ns(0.5));
    println!("event to subscriber  {whole}");
    println!("added at p50         {} ns", whole.p50_ns() as i64 - bare.p50_ns() as i64);
    Ok(())
}
