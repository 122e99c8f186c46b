//! A GPU under three kinds of load: spaced ticks, a backlog on many symbols, and a long run.
//! `bench/peers/gpu.py` and `gpu_loads.py` have PyTorch's times.

use std::time::{Duration, Instant};

use attick_bench::Latencies;
use attick_cuda::{Runner, Stream};
use attick_models::device::{DeviceBatch, DeviceStream, Run};
use attick_models::graph::{Cell, Op};
use attick_models::plan::Accuracy;
use attick_models::testing::{Builder, Transformer};
use attick_models::{Graph, compare, reference};

const TIMED: Duration = Duration::from_millis(300);
/// Long enough for the card to work ahead.
const SPACING: Duration = Duration::from_micros(50);
/// A few leases, in which the runner adds teams for its streams.
const SETTLING: Duration = Duration::from_millis(200);
const CHECKED_TICKS: usize = 48;
const LSTM_OUTPUTS: usize = 32;
/// Nothing was tuned on it: its sizes are no powers of two, and its heads share keys.
const ODD: Transformer = Transformer { key_heads: 3, ..Transformer::new(144, 6, 3, 400, 90) };

#[derive(Clone, Copy)]
enum Load {
    SpacedTicks,
    /// One tick on each of so many symbols.
    Backlog(usize),
    /// So many rows of one symbol.
    Run(usize),
}

pub fn run(words: &[String]) -> anyhow::Result<()> {
    use Load::{Backlog, Run, SpacedTicks};
    let few = [SpacedTicks, Backlog(500), Run(1 << 15)];
    let many =
        [SpacedTicks, Backlog(8), Backlog(64), Backlog(500), Run(16), Run(64), Run(1 << 10), Run(1 << 15)];
    let models: [(&str, Graph, &[Load]); 6] = [
        ("small", Transformer::SMALL.graph(0), &few),
        ("medium", Transformer::MEDIUM.graph(0), &many),
        ("large", Transformer::LARGE.graph(0), &few),
        ("lstm-tiny", lstm(128, 2), &few[..2]),
        ("lstm-small", lstm(256, 3), &few[..2]),
        ("odd", ODD.graph(0), &few),
    ];
    let mut failures = 0;
    for (name, graph, loads) in models {
        for &load in loads {
            let row = format!("{name}, {load}");
            if words.is_empty() || words.iter().any(|word| row.contains(word)) {
                // Which loads fail says much about why, so a failure does not end the run.
                let outcome = measure(&graph, load).inspect_err(|_| failures += 1);
                println!("{row}: {}", outcome.unwrap_or_else(|error| format!("FAILED: {error}")));
            }
        }
    }
    anyhow::ensure!(failures == 0, "{failures} loads failed");
    Ok(())
}

pub fn run_reduced() -> anyhow::Result<()> {
    let graph = Transformer::new(16, 2, 1, 32, 4).graph(0);
    for load in [Load::SpacedTicks, Load::Backlog(6), Load::Run(CHECKED_TICKS)] {
        println!("{load}: {}", measure(&graph, load)?);
    }
    Ok(())
}

fn lstm(width: usize, layers: usize) -> Graph {
    let mut builder = Builder::new(0, width);
    let gates = Cell::Lstm.gates() * width;
    let last = (0..layers).fold(0, |x, _| {
        let from_input = builder.linear(x, gates);
        let inputs = [from_input, builder.weights(&[width, gates]), builder.constant(&[gates], 0.5, 0.5)];
        builder.graph.push(Op::Rnn { cell: Cell::Lstm }, &inputs)
    });
    builder.linear(last, LSTM_OUTPUTS);
    builder.graph
}

fn measure(graph: &Graph, load: Load) -> anyhow::Result<String> {
    let symbols = if let Load::Backlog(symbols) = load { symbols } else { 1 };
    let runner = Runner::new(graph, Accuracy::Exact, symbols)?;
    let (error, latencies) = match load {
        Load::SpacedTicks => spaced(graph, &runner)?,
        Load::Backlog(symbols) => backlog(graph, &runner, symbols)?,
        Load::Run(ticks) => long_run(graph, &runner, ticks)?,
    };
    Ok(format!("{latencies}; error {error:.1e}; {} x {}", runner.teams(), runner.blocks()))
}

/// The ticks that fill a stream's rings, since each is read only as far as it has been written.
fn filling_rows(runner: &Runner) -> Vec<f32> {
    let ticks = runner.plan().rings.iter().map(|ring| ring.rows).fold(CHECKED_TICKS, usize::max);
    runner.plan().random_rows(0, ticks)
}

/// Compares the answers to a stream's first rows, and returns the tolerance that they need.
fn check(graph: &Graph, rows: &[f32], got: &[f32], outputs: usize) -> anyhow::Result<f64> {
    let ticks = CHECKED_TICKS.min(got.len() / outputs);
    let want = reference::answers(graph, &rows[..ticks * graph.inputs()])?;
    let comparison = compare(&got[..want.len()], &want, outputs);
    anyhow::ensure!(comparison.passed(), "wrong answers, so nothing was timed: {comparison}");
    Ok(comparison.tolerance_needed())
}

/// Times `work` over and over, with a pause before each call.
fn time(mut work: impl FnMut() -> anyhow::Result<()>) -> anyhow::Result<Latencies> {
    let mut latencies = Latencies::new();
    let end = Instant::now() + TIMED;
    while Instant::now() < end {
        let due = Instant::now() + SPACING;
        while Instant::now() < due {}
        let start = Instant::now();
        work()?;
        latencies.record(start.elapsed().as_nanos() as u64);
    }
    Ok(latencies)
}

fn spaced(graph: &Graph, runner: &Runner) -> anyhow::Result<(f64, Latencies)> {
    let outputs = runner.plan().output.len;
    let mut stream = runner.stream()?;
    let rows = filling_rows(runner);
    let mut got = vec![0.0; rows.len() / graph.inputs() * outputs];
    for (row, answer) in rows.chunks(graph.inputs()).zip(got.chunks_mut(outputs)) {
        stream.step(row, answer)?;
    }
    let error = check(graph, &rows, &got, outputs)?;
    Ok((error, time(|| Ok(stream.step(&rows[..graph.inputs()], &mut got[..outputs])?))?))
}

fn backlog(graph: &Graph, runner: &Runner, symbols: usize) -> anyhow::Result<(f64, Latencies)> {
    let mut streams: Vec<Stream> = (0..symbols).map(|_| runner.stream()).collect::<Result<_, _>>()?;
    let mut batch = runner.batch(symbols).expect("a stream model has batches");
    std::thread::sleep(SETTLING);
    let mut runs: Vec<_> =
        (0..symbols).map(|stream| Run { stream, position: 0, first_row: stream, rows: 1 }).collect();
    let mut tick = |row: &[f32], last_answers: &mut Vec<f32>| -> anyhow::Result<()> {
        (0..symbols).for_each(|symbol| batch.input_mut(symbol).copy_from_slice(row));
        batch.run(&runs, &mut streams[..])?;
        runs.iter_mut().for_each(|run| run.position += 1);
        last_answers.extend(batch.answer(symbols - 1));
        Ok(())
    };
    let rows = filling_rows(runner);
    let mut got = Vec::new();
    rows.chunks(graph.inputs()).try_for_each(|row| tick(row, &mut got))?;
    let error = check(graph, &rows, &got, runner.plan().output.len)?;
    let latencies = time(|| {
        got.clear();
        tick(&rows[..graph.inputs()], &mut got)
    })?;
    Ok((error, latencies))
}

fn long_run(graph: &Graph, runner: &Runner, ticks: usize) -> anyhow::Result<(f64, Latencies)> {
    let outputs = runner.plan().output.len;
    let mut stream = runner.stream()?;
    let rows = runner.plan().random_rows(0, ticks);
    let mut got = vec![0.0; ticks * outputs];
    stream.run(&rows, &mut got)?;
    let error = check(graph, &rows, &got, outputs)?;
    // The reference is too slow for every row, so the last is compared with single ticks.
    let mut stepped = vec![0.0; outputs];
    let reach = runner.plan().memory().map_or(ticks, |reach| ticks.min(reach as usize));
    stream.reset();
    for row in rows.chunks(graph.inputs()).skip(ticks - reach) {
        stream.step(row, &mut stepped)?;
    }
    let stepped: Vec<_> = stepped.into_iter().map(f64::from).collect();
    let comparison = compare(&got[got.len() - outputs..], &stepped, outputs);
    anyhow::ensure!(comparison.passed(), "the last answer differs from that of single ticks: {comparison}");
    Ok((error, time(|| Ok(stream.run(&rows, &mut got)?))?))
}

impl std::fmt::Display for Load {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::SpacedTicks => write!(out, "spaced ticks"),
            Self::Backlog(symbols) => write!(out, "one tick on each of {symbols} symbols"),
            Self::Run(ticks) => write!(out, "a run of {ticks} rows"),
        }
    }
}
