//! The time of one warm tick, beside the floor measured in the same run.

use crate::Latencies;
use crate::floor::{Bytes, peak_multiply_adds};
use attick::{Device, Model, Options, Stream};
use attick_models::graph::{Op, Unary};
use attick_models::plan::Kind;
use attick_models::{Check, Graph, ModelFile, Plan};
use std::hint::black_box;
use std::time::{Duration, Instant};

/// The measurements take turns, so that a noisy moment falls on all of them.
const ROUNDS: u32 = 10;
const DISTINCT_ROWS: usize = 61;
const BULK_ROWS: usize = 960;
const IDLE: Duration = Duration::from_millis(10);

#[derive(Default)]
pub struct StepTimes {
    /// With 3 to 6 µs between ticks.
    pub spaced: Latencies,
    pub back_to_back: Latencies,
    /// After the thread has slept for 10 ms.
    pub after_idle: Latencies,
    /// The median of each round of back-to-back ticks, which shows any drift.
    pub round_p50s_ns: Vec<u64>,
    /// On a CPU, one core reading `bytes`. On a GPU, a round trip through a model that does nothing.
    pub floor_ns: u64,
    /// The matrices and the cache, which a tick reads once.
    pub bytes: usize,
    /// A tick's share of a long `run`.
    pub bulk_ns: f64,
    /// The share of one core's peak multiply-adds that `run` reaches, on a CPU.
    pub bulk_share_of_peak: Option<f64>,
    pub ticks: u64,
}

/// Spends about `duration`, after checking the device against the model's stored answer.
pub fn time_steps(model: &Model, options: Options, duration: Duration) -> anyhow::Result<StepTimes> {
    anyhow::ensure!(options.device != Device::Reference, "the reference is for checking, not for timing");
    let runner = model.runner(options)?;
    let check = model.check(&runner)?;
    // Half precision is outside the tolerance by design, but must still give numbers.
    let is_right = if options.half { check.tolerance_needed().is_finite() } else { check.passed() };
    anyhow::ensure!(is_right, "{} gives wrong answers, so it was not timed: {check}", options.device);

    let plan = if options.half { model.plan().clone().into_half()? } else { model.plan().clone() };
    let mut times = StepTimes { bytes: plan.weight_bytes() + plan.ring_bytes(), ..StepTimes::default() };
    let (mut stream, rows) = (runner.stream()?, model.random_rows(0, BULK_ROWS));
    let mut answers = vec![0.0; BULK_ROWS * model.outputs()];
    while stream.position() < plan.reach {
        stream.run(&rows, &mut answers)?;
    }
    let mut next_rows = rows.chunks(model.inputs()).take(DISTINCT_ROWS).cycle();
    let mut step = |stream: &mut Stream| {
        black_box(stream.step(next_rows.next().unwrap_or_default())?);
        Ok(())
    };
    let mut floor = Floor::new(model, options, times.bytes)?;
    let (slice, mut bulk) = (duration / ROUNDS / 10, Latencies::new());
    for _ in 0..ROUNDS {
        floor.measure(2 * slice, &mut step)?;
        sample(2 * slice, pause, || step(&mut stream), |ns| times.spaced.record(ns))?;
        let mut round = Latencies::new();
        let record = |ns| [&mut round, &mut times.back_to_back].into_iter().for_each(|each| each.record(ns));
        sample(4 * slice, |_| (), || step(&mut stream), record)?;
        times.round_p50s_ns.push(round.p50_ns());
        sample(slice, |_| std::thread::sleep(IDLE), || step(&mut stream), |ns| times.after_idle.record(ns))?;
        sample(slice, |_| (), || Ok(stream.run(&rows, &mut answers)?), |ns| bulk.record(ns))?;
    }
    times.floor_ns = floor.best_ns();
    times.bulk_ns = bulk.p50_ns() as f64 / BULK_ROWS as f64;
    let share = || multiply_adds(&plan) as f64 / (times.bulk_ns * 1e-9) / peak_multiply_adds();
    times.bulk_share_of_peak = (options.device == Device::Cpu).then(share);
    times.ticks = stream.position();
    Ok(times)
}

/// Times `work` for `duration` and at least once, after one untimed call to refill the caches.
fn sample(
    duration: Duration,
    before: impl Fn(u64),
    mut work: impl FnMut() -> anyhow::Result<()>,
    mut record: impl FnMut(u64),
) -> anyhow::Result<()> {
    work()?;
    let until = Instant::now() + duration;
    for turn in 0.. {
        before(turn);
        let start = Instant::now();
        work()?;
        let end = Instant::now();
        record((end - start).as_nanos() as u64);
        if end >= until {
            break;
        }
    }
    Ok(())
}

/// Uneven, so that a device that polls cannot fall into step with the ticks.
fn pause(turn: u64) {
    let until = Instant::now() + Duration::from_nanos(3000 + turn * 1237 % 3000);
    while Instant::now() < until {}
}

enum Floor {
    Memory(Bytes, Box<[Latencies; Bytes::STREAMS.len()]>),
    RoundTrip(Stream, Latencies),
}

impl Floor {
    fn new(model: &Model, options: Options, bytes: usize) -> anyhow::Result<Self> {
        if options.device == Device::Cpu {
            return Ok(Self::Memory(Bytes::new(bytes)?, Default::default()));
        }
        let mut graph = Graph::default();
        let input = graph.push(Op::Input { shape: vec![1, model.inputs()], time_axis: 0 }, &[]);
        let first = graph.push(Op::Slice { axis: 1, start: 0, end: 1, step: 1 }, &[input]);
        graph.push(Op::Unary { function: Unary::Abs }, &[first]);
        let check = Check { input: vec![0.0; model.inputs()], answer: vec![0.0] };
        let file = ModelFile { graph, recipe: None, output_names: vec!["echo".into()], warm_up: None, check };
        Ok(Self::RoundTrip(Model::from_file(&file)?.runner(options)?.stream()?, Latencies::new()))
    }

    fn measure(
        &mut self,
        duration: Duration,
        step: &mut impl FnMut(&mut Stream) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        match self {
            Self::Memory(bytes, all) => {
                Bytes::STREAMS.into_iter().zip(all.iter_mut()).try_for_each(|(streams, times)| {
                    let read = || {
                        black_box(&*bytes).read(streams);
                        Ok(())
                    };
                    sample(duration / Bytes::STREAMS.len() as u32, |_| (), read, |ns| times.record(ns))
                })
            }
            Self::RoundTrip(stream, times) => sample(duration, pause, || step(stream), |ns| times.record(ns)),
        }
    }

    fn best_ns(&self) -> u64 {
        match self {
            Self::Memory(_, all) => all.iter().map(Latencies::p50_ns).min().unwrap_or(0),
            Self::RoundTrip(_, times) => times.p50_ns(),
        }
    }
}

/// Those of the matrices and of attention in one tick.
fn multiply_adds(plan: &Plan) -> usize {
    let count = |kind: &Kind| match kind {
        Kind::Attention(stage) => stage.heads * stage.band * (stage.head_width() + stage.value_width()),
        _ => kind.matrices().iter().map(|matrix| matrix.rows() * matrix.columns()).sum(),
    };
    plan.stages.iter().map(|stage| count(&stage.kind)).sum()
}
