//! One warm tick on a GPU for each way of splitting the benchmark models, to check the runner's own choice.

use attick_bench::Latencies;
use attick_cuda::{Error, Link, Options, Runner, Team};
use attick_models::testing::Transformer;
use attick_models::{Graph, compare, reference};
use std::time::Instant;

const CHECKED_TICKS: usize = 40;
const TIMED_TICKS: usize = 5000;
/// Enough that every tick finds another stream's rings in its team's shared memory.
const MANY_STREAMS: usize = 64;

fn main() -> anyhow::Result<()> {
    let [cluster, l2] = [Link::Cluster, Link::L2].map(|link| move |workers| Team::new(workers, link));
    let models = [
        ("small", Transformer::SMALL, vec![Team::ONE_BLOCK]),
        ("medium", Transformer::MEDIUM, vec![cluster(4), cluster(8), l2(8)]),
        ("large", Transformer::LARGE, vec![cluster(8), cluster(16), l2(32)]),
    ];
    for (name, shape, teams) in models {
        let graph = shape.graph(0);
        for team in teams {
            for streams in [1, MANY_STREAMS] {
                let what =
                    format!("{name:7}{:3} blocks, {:?}, {streams} streams", team.split.workers, team.link);
                match Runner::with_options(
                    &graph,
                    &Options { team: Some(team), ..Options::new(false, streams) },
                ) {
                    Err(Error::Limit(why)) => println!("{what:40} {why}"),
                    runner => println!("{what:40} {}", time(&graph, &runner?, streams)?),
                }
            }
        }
    }
    Ok(())
}

fn time(graph: &Graph, runner: &Runner, streams: usize) -> anyhow::Result<Latencies> {
    let plan = runner.plan();
    let rows = plan.random_rows(0, CHECKED_TICKS);
    let want = reference::evaluate(graph, &rows)?.data;
    let mut streams = (0..streams).map(|_| runner.stream()).collect::<Result<Vec<_>, _>>()?;
    let mut got = vec![0.0; want.len()];
    for (row, out) in rows.chunks(plan.input.len).zip(got.chunks_mut(plan.output.len)) {
        streams[0].step(row, out)?;
    }
    let comparison = compare(&got, &want, plan.output.len);
    anyhow::ensure!(comparison.passed(), "wrong answers, so nothing was timed: {comparison}");

    // A tick reads its whole rings whether or not they are full, so it needs no warm-up to take its full time.
    let (mut latencies, count) = (Latencies::new(), streams.len());
    for (tick, row) in rows.chunks(plan.input.len).cycle().take(TIMED_TICKS).enumerate() {
        let start = Instant::now();
        streams[tick % count].step(row, &mut got[..plan.output.len])?;
        latencies.record(start.elapsed().as_nanos() as u64);
    }
    Ok(latencies)
}
