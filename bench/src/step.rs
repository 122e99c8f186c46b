//! The time of one warm tick, beside the floor measured in the same run.

use crate::Latencies;
use crate::floor::{Bytes, peak_multiply_adds};
use attick::{Device, Model, Options, Stream};
use attick_models::graph::{Op, Unary};
use attick_models::plan::{Kind, Work};
use attick_models::{Check, Graph, ModelFile, Plan};
use std::hint::black_box;
use std::time::{Duration, Instant};

/// The measurements take turns, so that a noisy moment falls on all of them.
const ROUNDS: u32 = 10;
const DISTINCT_ROWS: usize = 61;
const BULK_ROWS: usize = 960;
/// A window model runs its ticks one by one in any case, and each may take milliseconds.
const BULK_WINDOWS: usize = 8;
const IDLE: Duration = Duration::from_millis(10);

#[derive(Default)]
pub struct StepTimes {
    /// With 3 to 6 µs between ticks, after a window model has worked ahead.
    pub spaced: Latencies,
    pub back_to_back: Latencies,
    /// After the thread has slept for 10 ms.
    pub after_idle: Latencies,
    /// The median of each round of back-to-back ticks, which shows any drift.
    pub round_p50s_ns: Vec<u64>,
    /// On a CPU, one core reading `bytes` or doing the urgent `work`, whichever is slower. On a GPU, a round
    /// trip through a model that does nothing.
    pub floor_ns: u64,
    /// The matrices and the cache, which a tick reads once.
    pub bytes: usize,
    pub work: Work,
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
    let mut times = StepTimes {
        bytes: plan.weight_bytes() + plan.ring_bytes(),
        work: work(&plan),
        ..StepTimes::default()
    };
    let (mut stream, rows) = (runner.stream_with(model.stored_statics())?, model.random_rows(0, BULK_ROWS));
    let bulk_ticks = if model.window().is_some() { BULK_WINDOWS } else { BULK_ROWS };
    let (bulk_rows, mut answers) =
        (&rows[..bulk_ticks * model.inputs()], vec![0.0; bulk_ticks * model.outputs()]);
    let mut run = |stream: &mut Stream| Ok(stream.run(bulk_rows, &mut answers)?);
    while stream.position() < plan.reach {
        run(&mut stream)?;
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
        sample(2 * slice, &mut stream, pause, &mut step, |ns| times.spaced.record(ns))?;
        let mut round = Latencies::new();
        let record = |ns| [&mut round, &mut times.back_to_back].into_iter().for_each(|each| each.record(ns));
        sample(4 * slice, &mut stream, at_once, &mut step, record)?;
        times.round_p50s_ns.push(round.p50_ns());
        sample(slice, &mut stream, sleep, &mut step, |ns| times.after_idle.record(ns))?;
        sample(slice, &mut stream, at_once, &mut run, |ns| bulk.record(ns))?;
    }
    times.floor_ns = floor.best_ns();
    times.bulk_ns = bulk.p50_ns() as f64 / bulk_ticks as f64;
    if options.device == Device::Cpu {
        let peak_per_ns = peak_multiply_adds() * 1e-9;
        times.floor_ns = times.floor_ns.max((times.work.urgent as f64 / peak_per_ns) as u64);
        times.bulk_share_of_peak = Some(times.work.computed as f64 / times.bulk_ns / peak_per_ns);
    }
    times.ticks = stream.position();
    Ok(times)
}

/// Times `work` for `duration` and at least once, after one untimed call to refill the caches.
fn sample<T>(
    duration: Duration,
    subject: &mut T,
    before: impl Fn(&mut T, u64) -> anyhow::Result<()>,
    mut work: impl FnMut(&mut T) -> anyhow::Result<()>,
    mut record: impl FnMut(u64),
) -> anyhow::Result<()> {
    work(subject)?;
    let until = Instant::now() + duration;
    for turn in 0.. {
        before(subject, turn)?;
        let start = Instant::now();
        work(subject)?;
        let end = Instant::now();
        record((end - start).as_nanos() as u64);
        if end >= until {
            break;
        }
    }
    Ok(())
}

fn at_once<T>(_: &mut T, _: u64) -> anyhow::Result<()> {
    Ok(())
}

/// Uneven, so that a device that polls cannot fall into step with the ticks.
fn pause(stream: &mut Stream, turn: u64) -> anyhow::Result<()> {
    stream.work_ahead()?;
    let until = Instant::now() + Duration::from_nanos(3000 + turn * 1237 % 3000);
    while Instant::now() < until {}
    Ok(())
}

fn sleep(stream: &mut Stream, _: u64) -> anyhow::Result<()> {
    stream.work_ahead()?;
    std::thread::sleep(IDLE);
    Ok(())
}

enum Floor {
    Memory(Bytes, Box<[Latencies; Bytes::STREAMS.len()]>),
    RoundTrip(Box<Stream>, Latencies),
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
        let file = ModelFile::new(graph, vec!["echo".into()], check);
        Ok(Self::RoundTrip(Model::from_file(&file)?.runner(options)?.stream()?.into(), Latencies::new()))
    }

    fn measure(
        &mut self,
        duration: Duration,
        step: &mut impl FnMut(&mut Stream) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        match self {
            Self::Memory(bytes, all) => {
                Bytes::STREAMS.into_iter().zip(all.iter_mut()).try_for_each(|(streams, times)| {
                    let read = |bytes: &mut Bytes| {
                        black_box(&*bytes).read(streams);
                        Ok(())
                    };
                    sample(duration / Bytes::STREAMS.len() as u32, bytes, at_once, read, |ns| {
                        times.record(ns)
                    })
                })
            }
            Self::RoundTrip(stream, times) => {
                sample(duration, &mut **stream, pause, step, |ns| times.record(ns))
            }
        }
    }

    fn best_ns(&self) -> u64 {
        match self {
            Self::Memory(_, all) => all.iter().map(Latencies::p50_ns).min().unwrap_or(0),
            Self::RoundTrip(_, times) => times.p50_ns(),
        }
    }
}

/// A stream has no work to save or do ahead: it is that of the matrices and of attention.
fn work(plan: &Plan) -> Work {
    if let Some(window) = &plan.window {
        return window.work;
    }
    let count = |kind: &Kind| match kind {
        Kind::Attention(stage) => stage.heads * stage.band * (stage.head_width() + stage.value_width()),
        _ => kind.matrices().iter().map(|matrix| matrix.rows() * matrix.columns()).sum(),
    };
    let all = plan.stages.iter().map(|stage| count(&stage.kind) as u64).sum();
    Work { whole: all, live: all, computed: all, urgent: all }
}
