//! A GPU under three loads, host to host: spaced ticks of two LSTMs, a backlog on many symbols, and a long
//! run. Each is checked against the reference before it is timed. `bench/peers/gpu_loads.py` has PyTorch's
//! times.
//!
//! With `--reduced` the loads are small enough for the stand-in driver.

use std::time::{Duration, Instant};

use attick_bench::Latencies;
use attick_cuda::{Runner, Stream};
use attick_models::device::{DeviceBatch, DeviceStream, Run};
use attick_models::graph::{Cell, Op};
use attick_models::plan::Accuracy;
use attick_models::testing::{Builder, Transformer};
use attick_models::{Graph, compare, reference};

const TIMED: Duration = Duration::from_millis(400);
/// Long enough for the card to work ahead.
const SPACING: Duration = Duration::from_micros(50);
/// A few leases, in which the runner adds teams for its streams.
const SETTLING: Duration = Duration::from_millis(200);
const CHECKED_TICKS: usize = 40;
const LSTM_OUTPUTS: usize = 32;

fn main() -> anyhow::Result<()> {
    if std::env::args().any(|argument| argument == "--reduced") {
        spaced("reduced lstm", &lstm(16, 2))?;
        backlog("small", Transformer::SMALL, 6, 2)?;
        return long_run("small", Transformer::SMALL, CHECKED_TICKS);
    }
    spaced("lstm-tiny", &lstm(128, 2))?;
    spaced("lstm-small", &lstm(256, 3))?;
    backlog("medium", Transformer::MEDIUM, 500, Transformer::MEDIUM.band)?;
    long_run("medium", Transformer::MEDIUM, 1 << 15)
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

/// Compares the answers to a stream's first rows.
fn check(graph: &Graph, rows: &[f32], got: &[f32], outputs: usize) -> anyhow::Result<()> {
    let ticks = CHECKED_TICKS.min(got.len() / outputs);
    let want = reference::answers(graph, &rows[..ticks * graph.inputs()])?;
    let comparison = compare(&got[..want.len()], &want, outputs);
    anyhow::ensure!(comparison.passed(), "wrong answers, so nothing was timed: {comparison}");
    Ok(())
}

/// Times `work` over and over, with a pause before each call.
fn time(pause: Duration, mut work: impl FnMut() -> anyhow::Result<()>) -> anyhow::Result<Latencies> {
    let mut latencies = Latencies::new();
    let end = Instant::now() + TIMED;
    while Instant::now() < end {
        let due = Instant::now() + pause;
        while Instant::now() < due {}
        let start = Instant::now();
        work()?;
        latencies.record(start.elapsed().as_nanos() as u64);
    }
    Ok(latencies)
}

fn spaced(name: &str, graph: &Graph) -> anyhow::Result<()> {
    let runner = Runner::new(graph, Accuracy::Exact, 1)?;
    let mut stream = runner.stream()?;
    let rows = runner.plan().random_rows(0, CHECKED_TICKS);
    let mut got = vec![0.0; CHECKED_TICKS * LSTM_OUTPUTS];
    for (row, answer) in rows.chunks(graph.inputs()).zip(got.chunks_mut(LSTM_OUTPUTS)) {
        stream.step(row, answer)?;
    }
    check(graph, &rows, &got, LSTM_OUTPUTS)?;
    let latencies = time(SPACING, || Ok(stream.step(&rows[..graph.inputs()], &mut got[..LSTM_OUTPUTS])?))?;
    println!("{name}, spaced ticks, on {}: {latencies}", runner.blocks());
    Ok(())
}

/// Every symbol first takes `warm_up` ticks, since a ring is read only as far as it has been written.
fn backlog(name: &str, shape: Transformer, symbols: usize, warm_up: usize) -> anyhow::Result<()> {
    let graph = shape.graph(0);
    let runner = Runner::new(&graph, Accuracy::Exact, symbols)?;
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
    let rows = runner.plan().random_rows(0, warm_up);
    let mut got = Vec::new();
    rows.chunks(shape.inputs).try_for_each(|row| tick(row, &mut got))?;
    check(&graph, &rows, &got, shape.outputs)?;
    let latencies = time(SPACING, || {
        got.clear();
        tick(&rows[..shape.inputs], &mut got)
    })?;
    println!("{name}, one tick on each of {symbols} symbols, on {} teams: {latencies}", runner.teams());
    Ok(())
}

fn long_run(name: &str, shape: Transformer, ticks: usize) -> anyhow::Result<()> {
    let graph = shape.graph(0);
    let runner = Runner::new(&graph, Accuracy::Exact, 1)?;
    let mut stream = runner.stream()?;
    let rows = runner.plan().random_rows(0, ticks);
    let mut got = vec![0.0; ticks * shape.outputs];
    stream.run(&rows, &mut got)?;
    check(&graph, &rows, &got, shape.outputs)?;
    let latencies = time(Duration::ZERO, || Ok(stream.run(&rows, &mut got)?))?;
    println!("{name}, a run of {ticks} rows: {latencies}");
    Ok(())
}
