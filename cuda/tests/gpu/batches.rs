//! Rows of many streams, handed in together.

use crate::support::{
    CLUSTER, CLUSTERS, Case, Device, L2, SHARED_HEADS, TEAMS, mixed_graph, options, run_batch,
};
use attick_cuda::{Options, Runner, Team};
use attick_models::Graph;
use attick_models::device::DeviceStream;
use attick_models::plan::Accuracy;
use attick_models::testing::random_graph;

on_both!(each_stream_of_a_batch_answers_as_it_would_alone, narrow_weights_go_through_tensor_cores);

/// Ticks that each stream takes in each batch: a backlog with lone rows, then more than one request holds.
const TURNS: [[usize; 5]; 3] = [[1, 1, 1, 1, 1], [3, 0, 1, 0, 2], [2, 70, 0, 9, 1]];

/// Returns the tolerance that the worst stream needs.
pub fn check_batches(graph: &Graph, runner: &Runner) -> f64 {
    let ticks = |stream: usize| TURNS.iter().map(|turn| turn[stream] + 1).sum();
    let cases = [0, 1, 2, 3, 4].map(|stream| Case::new(graph, stream as u64, ticks(stream)));
    let mut streams = cases.each_ref().map(|_| runner.stream().unwrap());
    let mut batch = runner.batch(100).unwrap();
    // The first stream takes three wrong rows, and starts again within the same batch.
    let mut rows: Vec<_> = (0..3).map(|tick| (0, tick as u64, cases[1].rows(tick..tick + 1))).collect();
    let mut got = cases.each_ref().map(|_| Vec::new());
    for turn in TURNS {
        let wrong = rows.len();
        let next = |stream: usize| got[stream].len() / cases[stream].outputs;
        // Streams take turns, so most have several runs.
        for index in 0..turn.into_iter().max().unwrap() {
            for stream in (0..cases.len()).filter(|&stream| index < turn[stream]) {
                let tick = next(stream) + index;
                rows.push((stream, tick as u64, cases[stream].rows(tick..tick + 1)));
            }
        }
        let answers = run_batch(&mut batch, &rows, &mut streams).unwrap();
        rows.drain(..).zip(answers).skip(wrong).for_each(|((stream, ..), answer)| got[stream].extend(answer));
        // A single tick takes over from the batch, and hands back.
        for ((case, stream), got) in cases.iter().zip(&mut streams).zip(&mut got) {
            let tick = got.len() / case.outputs;
            assert_eq!(stream.position(), tick as u64);
            got.extend(case.steps(stream, tick..tick + 1));
        }
    }
    assert!(got.iter().flatten().all(|value| value.is_finite()));
    cases.iter().zip(&got).map(|(case, got)| case.compare(0, got).tolerance_needed()).fold(0.0, f64::max)
}

fn each_stream_of_a_batch_answers_as_it_would_alone(device: &Device) {
    let mixed = TEAMS.map(|team| (mixed_graph(), team));
    let random = [(random_graph(1), CLUSTER), (random_graph(2), L2)];
    for (graph, team) in mixed.into_iter().chain(random).chain([(SHARED_HEADS.graph(0), CLUSTERS)]) {
        let needed = check_batches(&graph, &device.runner(&graph, &options(team, 5)));
        assert!(needed <= attick_models::TOLERANCE, "{team:?}: {needed}");
    }
}

/// A tick multiplies the same stored weights in float32, so it shows what a batch may not lose.
fn narrow_weights_go_through_tensor_cores(device: &Device) {
    let mut builder = attick_models::testing::Builder::new(0, 37);
    let normed = builder.norm(0, true);
    let wide = builder.linear(normed, 70);
    let hidden = builder.unary(attick_models::graph::Unary::Tanh, wide);
    builder.linear(hidden, 19);
    let case = Case::new(&builder.graph, 0, 46);
    for (accuracy, format, errors) in
        [(Accuracy::Half, "F16", 1e-4..1e-2), (Accuracy::Int8, "I8", 2e-3..1e-1)]
    {
        let options = Options { accuracy, ..options(Team::ONE_BLOCK, 1) };
        let source = attick_cuda::source_with(&builder.graph, &options).unwrap();
        assert!(source.contains(&format!("TiledProduct<{format}, 70, 19")), "{accuracy}");
        let mut stream = device.runner(&builder.graph, &options).stream().unwrap();
        let stepped = case.steps(&mut stream, 0..46);
        let error = case.compare(0, &stepped).tolerance_needed();
        assert!(errors.contains(&error), "{accuracy}: {error}");
        let stepped: Vec<_> = stepped.into_iter().map(f64::from).collect();
        for ticks in [11, 46] {
            let got = case.run(&mut stream, 0..ticks);
            let comparison = attick_models::compare(&got, &stepped[..got.len()], case.outputs);
            assert!(comparison.tolerance_needed() < 1e-5, "{accuracy}: {comparison}");
        }
    }
}
