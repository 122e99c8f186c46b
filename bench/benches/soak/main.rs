//! A long day: `make soak [TICKS=n]` runs 10^8 simulated ticks over 500 symbols through a worker, while the model is swapped
//! and symbols are reset, saved, restored, added and removed. It fails unless memory stays flat, every sequence
//! number arrives, and the sampled answers equal the reference.

use std::collections::HashSet;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use attick::market::{Simulation, Simulator};
use attick::{
    Config, Control, Engine, EngineError, Model, Received, Shadow, Status, Subscriber, TickError, Writer,
};
use attick_models::testing::{Transformer, model_file};

const SYMBOLS: u32 = 500;
const RING_CAPACITY: u64 = 1 << 18;
const PAUSE: Duration = Duration::from_millis(1);
/// The peak of the run's second half may exceed that of its first by this share.
const ALLOWED_GROWTH: f64 = 0.05;

/// Gives the number of predictions of each symbol, and how many model versions there were.
fn listen(mut subscriber: Subscriber, received: &AtomicU64) -> Result<(Vec<u64>, usize)> {
    let (mut sequences, mut versions, mut closed) = (vec![0; SYMBOLS as usize], HashSet::new(), false);
    loop {
        match subscriber.poll() {
            Received::Prediction(prediction) => {
                let next = &mut sequences[prediction.symbol as usize];
                ensure!(prediction.sequence == *next, "expected sequence {next}, found {prediction:?}");
                ensure!(matches!(prediction.status, Status::Ok | Status::Warming), "found {prediction:?}");
                versions.insert(prediction.model_version);
                *next += 1;
                received.fetch_add(1, Relaxed);
            }
            Received::Missed(count) => bail!("missed {count} predictions"),
            Received::Empty if closed => return Ok((sequences, versions.len())),
            Received::Empty => {
                closed = subscriber.writer() != Writer::Running;
                std::thread::sleep(PAUSE);
            }
        }
    }
}

/// Swaps to each model in turn, and gives the number of swaps begun.
fn operate(control: &Control, models: &[Model], done: &AtomicBool) -> Result<u32> {
    let mut swaps = 0;
    while !done.load(Relaxed) {
        let visitor = control.add_symbol("VISITOR")?;
        std::thread::sleep(Duration::from_millis(500));
        if control.swap_remaining().is_none() {
            swaps += 1;
            control.swap(&models[swaps as usize % models.len()])?;
        }
        control.remove_symbol(visitor)?;
        control.reset_symbol(swaps * 7 % SYMBOLS)?;
    }
    Ok(swaps)
}

fn resident_mb() -> Result<f64> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let kilobytes = status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.strip_suffix("kB"));
    Ok(kilobytes.context("no VmRSS line")?.trim().parse::<f64>()? / 1000.0)
}

/// Gives the number of ticks of each symbol, and the peak memory in each half of the run.
fn trade(
    engine: &mut Engine,
    ticks: u64,
    received: &AtomicU64,
    listening: impl Fn() -> bool,
) -> Result<(Vec<u64>, [f64; 2])> {
    let (mut counts, mut sent, mut peaks_mb) = (vec![0; SYMBOLS as usize], 0, [0.0_f64; 2]);
    for event in Simulator::new(Simulation { seed: 0, symbols: SYMBOLS, ticks }) {
        while let Err(error) = engine.on_event(&event) {
            ensure!(matches!(error, TickError::QueueFull), error);
            std::thread::sleep(PAUSE);
        }
        if !event.last {
            continue;
        }
        counts[event.symbol as usize] += 1;
        sent += 1;
        while sent - received.load(Relaxed) > RING_CAPACITY / 2 && listening() {
            std::thread::sleep(PAUSE);
        }
        if sent % 10_000_000 == 0 {
            eprintln!("{sent} of {ticks} ticks");
        }
        if sent % 100_000 == 0 {
            let peak = &mut peaks_mb[usize::from(2 * sent > ticks)];
            *peak = peak.max(resident_mb()?);
            let saved = engine.save(event.symbol)?;
            match engine.control().restore(event.symbol, &saved) {
                Ok(()) | Err(EngineError::OtherModel { .. }) => {}
                Err(error) => return Err(error.into()),
            }
        }
    }
    Ok((counts, peaks_mb))
}

fn main() -> Result<()> {
    let ticks = std::env::args()
        .skip(1)
        .find(|text| text != "--bench")
        .map_or(Ok(100_000_000), |text| text.parse())
        .context("TICKS")?;
    // Scaled, as a trained model's inputs are: on inputs in the hundreds, float32 itself can miss the tolerance.
    let recipes = [500, 2000].map(|half_life| {
        format!(r#"{{"levels": 10, "scaling": {{"moving": {{"half_life": {half_life}, "warm_up": 50}}}}}}"#)
    });
    let build =
        |seed: u64| model_file(Transformer::SMALL.graph(seed), Some(&recipes[seed as usize % 2])).to_bytes();
    let models = (0..3).map(|seed| Model::from_bytes(&build(seed))).collect::<Result<Vec<_>, _>>()?;
    let core =
        core_affinity::get_core_ids().and_then(|mut cores| cores.pop()).context("no core to pin to")?;
    let config = Config {
        max_symbols: Some(SYMBOLS as usize + 1),
        ring_capacity: RING_CAPACITY as usize,
        worker_cores: vec![core.id],
        shadow: Some(Shadow::default()),
        ..Config::default()
    };
    let engine = Engine::new(&models[0], config)?;
    let control = engine.control().clone();
    for symbol in 0..SYMBOLS {
        control.add_symbol(&Simulation::symbol_name(symbol))?;
    }
    let (subscriber, received, done, start) =
        (control.subscribe()?, AtomicU64::new(0), AtomicBool::new(false), Instant::now());

    let (traded, swaps, heard) = std::thread::scope(|scope| {
        let listener = scope.spawn(|| listen(subscriber, &received));
        let operator = scope.spawn(|| operate(&control, &models, &done));
        let mut engine = engine;
        let traded = trade(&mut engine, ticks, &received, || !listener.is_finished());
        done.store(true, Relaxed);
        let swaps = operator.join().expect("the operator does not panic");
        drop(engine);
        (traded, swaps, listener.join().expect("the listener does not panic"))
    });
    let ((counts, [early_mb, late_mb]), swaps, (sequences, versions)) = (traded?, swaps?, heard?);
    let counters = control.counters();
    println!(
        "{} ticks over {SYMBOLS} symbols in {:.0} s",
        counters.all_ticks(),
        start.elapsed().as_secs_f64()
    );
    println!("{swaps} swaps among {versions} models; {} ticks were warming", counters.ticks(Status::Warming));
    println!("peak memory {early_mb:.0} MB in the first half, {late_mb:.0} MB in the second");
    println!("{} answers recomputed, {} disagreed", counters.shadow_checked, counters.shadow_disagreements);
    ensure!(sequences == counts, "some ticks were never published");
    ensure!(
        versions == models.len() && counters.shadow_checked > 0,
        "the run was too short to show anything"
    );
    ensure!(counters.shadow_disagreements == 0, "some answers were wrong");
    ensure!(late_mb <= early_mb * (1.0 + ALLOWED_GROWTH), "memory grew");
    Ok(())
}
