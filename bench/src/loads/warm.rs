//! The time of one warm tick, beside the floor measured in the same run.

use std::hint::black_box;
use std::time::Duration;

use attick::{Device, Model, Options, Stream};
use attick_models::graph::{Op, Unary};
use attick_models::plan::Work;
use attick_models::{Check, Graph, ModelFile};

use super::sampling::{IDLE, ROUNDS, at_once, pause_briefly, sample};
use super::subject::{DISTINCT_ROWS, checked_runner, filled_stream};
use super::work::{urgent_bytes, work};
use crate::floor::{Bytes, peak_multiply_adds};
use crate::latencies::Latencies;

/// Twenty whole bursts on a CPU.
const BULK_ROWS: usize = 960;
/// Each window may take milliseconds.
const MIN_BULK_WINDOWS: usize = 8;
/// About how long [`Stream::window_piece_ticks`] take.
const WINDOW_PIECE: Duration = Duration::from_millis(250);
/// A round is this many slices of time, which its measurements share.
const SLICES: u32 = 10;

/// One stream's ticks while the model is in the caches, and the floors to judge them by.
#[derive(Default)]
pub struct StepTimes {
    /// With 3 to 6 µs between ticks, which is after the work ahead.
    pub spaced: Latencies,
    /// With no time between ticks, so each includes its work ahead.
    pub back_to_back: Latencies,
    /// After the thread has slept for 10 ms.
    pub after_idle: Latencies,
    /// The median of each round of back-to-back ticks, which shows any drift.
    pub round_p50s_ns: Vec<u64>,
    /// On a CPU, one core reading `urgent_bytes` or doing the urgent `work`, whichever is slower. On a GPU, a
    /// round trip through a model that does nothing.
    pub floor_ns: u64,
    /// The matrices and the cache, which a tick reads once.
    pub bytes: usize,
    /// Those that are left to read once a stream has worked ahead.
    pub urgent_bytes: usize,
    /// The multiply-adds of a tick, and how many of them wait for it.
    pub work: Work,
    /// A tick's share of a long `run`.
    pub bulk_ns: f64,
    /// The share of one core's peak multiply-adds that `run` reaches, on a CPU.
    pub bulk_share_of_peak: Option<f64>,
    /// How many ticks the stream took in all, timed or not.
    pub ticks: u64,
}

/// Spends about `duration`.
pub fn time_steps(model: &Model, options: Options, duration: Duration) -> anyhow::Result<StepTimes> {
    let runner = checked_runner(model, options)?;
    let plan = model.plan().clone().with_accuracy(options.accuracy()?)?;
    let mut times = StepTimes {
        bytes: plan.weight_bytes() + plan.ring_bytes(),
        urgent_bytes: urgent_bytes(&plan),
        work: work(&plan),
        ..StepTimes::default()
    };
    let mut stream = filled_stream(model, &runner)?;
    let rows = model.random_rows(0, BULK_ROWS);
    let slice = duration / ROUNDS / SLICES;
    let windows_in_slice = stream.window_piece_ticks() as f64 * slice.div_duration_f64(WINDOW_PIECE);
    let bulk_windows = (windows_in_slice as usize).clamp(MIN_BULK_WINDOWS, BULK_ROWS);
    let bulk_ticks = if model.window().is_some() { bulk_windows } else { BULK_ROWS };
    let bulk_rows = &rows[..bulk_ticks * model.inputs()];
    let mut answers = vec![0.0; bulk_ticks * model.outputs()];
    let mut run = |stream: &mut Stream| Ok(stream.run(bulk_rows, &mut answers)?);
    let mut next_rows = rows.chunks(model.inputs()).take(DISTINCT_ROWS).cycle();
    let mut step = |stream: &mut Stream| {
        black_box(stream.step(next_rows.next().unwrap_or_default())?);
        Ok(())
    };
    let mut floor = Floor::new(model, options, times.urgent_bytes)?;
    let mut bulk = Latencies::new();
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

fn pause(stream: &mut Stream, turn: u64) -> anyhow::Result<()> {
    stream.work_ahead()?;
    pause_briefly(turn);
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
