//! One warm tick on a GPU for each way of splitting the benchmark models, to check the runner's own choice.

use attick_bench::Latencies;
use attick_cuda::{Error, Link, Options, Runner, Team};
use attick_models::device::DeviceStream;
use attick_models::plan::Accuracy;
use attick_models::testing::Transformer;
use attick_models::{Graph, compare, reference};
use std::time::{Duration, Instant};

const CHECKED_TICKS: usize = 40;
/// A few leases, in which the runner adds teams for its streams.
const SETTLING: Duration = Duration::from_millis(150);
const TIMED: Duration = Duration::from_millis(150);
/// Enough that every tick finds another stream's rings in its team's shared memory.
const MANY_STREAMS: usize = 64;

/// With no names, all models are timed.
pub fn run(chosen: &[String]) -> anyhow::Result<()> {
    let [cluster, l2] = [Link::Cluster, Link::L2].map(|link| move |workers| Team::new(workers, link));
    let models = [
        ("small", Transformer::SMALL, vec![Team::ONE_BLOCK]),
        ("medium", Transformer::MEDIUM, vec![cluster(4), cluster(8), l2(8)]),
        ("large", Transformer::LARGE, vec![cluster(16), Team::new(32, Link::Clusters(8)), l2(32)]),
    ];
    let mut failures = 0;
    for (name, shape, teams) in models {
        if !chosen.is_empty() && !chosen.iter().any(|wanted| wanted == name) {
            continue;
        }
        let graph = shape.graph(0);
        for (team, streams) in teams.into_iter().flat_map(|team| [(team, 1), (team, MANY_STREAMS)]) {
            let what = format!("{name:7}{:3} blocks, {:?}, {streams} streams", team.split.workers, team.link);
            // Which kinds of team fail says much about why, so a failure does not end the run.
            match time(&graph, team, streams) {
                Ok(result) => println!("{what:40} {result}"),
                Err(error) => {
                    println!("{what:40} FAILED: {error}");
                    failures += 1;
                }
            }
        }
    }
    anyhow::ensure!(failures == 0, "{failures} teams failed");
    Ok(())
}

fn time(graph: &Graph, team: Team, streams: usize) -> anyhow::Result<String> {
    let runner = match Runner::with_options(
        graph,
        &Options { team: Some(team), ..Options::new(Accuracy::Exact, streams) },
    ) {
        Err(Error::Limit(why)) => return Ok(why),
        runner => runner?,
    };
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

    // A tick makes the same loads whether or not its rings are full, so it needs no warm-up.
    std::thread::sleep(SETTLING);
    let mut latencies = Latencies::new();
    let end = Instant::now() + TIMED;
    for (stream, row) in (0..streams.len()).cycle().zip(rows.chunks(plan.input.len).cycle()) {
        let start = Instant::now();
        streams[stream].step(row, &mut got[..plan.output.len])?;
        latencies.record(start.elapsed().as_nanos() as u64);
        if start >= end {
            break;
        }
    }
    Ok(format!("{latencies}; teams: {}", runner.teams()))
}
