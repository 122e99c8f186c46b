//! Long runs of one stream, and what batches share with them.

use crate::support::{CLUSTER, CLUSTERS, Case, Device, L2, TINY, options};
use attick_cuda::{Options, Team, source_with};
use attick_models::device::DeviceStream;
use attick_models::graph::Op;
use attick_models::plan::Accuracy;
use attick_models::testing::{Builder, Transformer, random_cells, random_graph};
use attick_models::{Constant, Precision, Tensor};

on_both!(
    a_run_goes_on_from_burst_to_burst on Setup { multiprocessors: 2, ..Setup::default() },
    a_bad_row_spoils_only_the_answers_that_see_it,
    a_difference_of_prices_is_exact,
);

/// On the stand-in, a burst is 64 rows.
fn a_run_goes_on_from_burst_to_burst(device: &Device) {
    let graph = Transformer { band: 70, layers: 2, ..TINY }.graph(5);
    let ticks = if matches!(device, Device::Card) { 20_000 } else { 210 };
    let case = Case::new(&graph, 5, ticks);
    let mut stream = device.stream(&graph, Team::ONE_BLOCK);
    let got = [
        case.steps(&mut stream, 0..9),
        case.run(&mut stream, 9..ticks - 3),
        case.steps(&mut stream, ticks - 3..ticks),
    ];
    case.check(0, &got.concat());
}

fn a_bad_row_spoils_only_the_answers_that_see_it(device: &Device) {
    let graph = TINY.graph(6);
    let case = Case::new(&graph, 6, 48);
    let bad = 21;
    let mut rows = case.rows(0..48).to_vec();
    rows[bad * TINY.inputs] = f32::NAN;
    let mut got = vec![0.0; 48 * case.outputs];
    device.stream(&graph, Team::ONE_BLOCK).run(&rows, &mut got).unwrap();
    for (tick, answer) in got.chunks(case.outputs).enumerate() {
        if (bad..bad + TINY.band).contains(&tick) {
            assert!(answer.iter().all(|number| number.is_nan()), "tick {tick}");
        } else {
            case.check(tick, answer);
        }
    }
}

/// Two numbers of 11 digits would be a last place off, which is a thousandth of these spreads.
fn a_difference_of_prices_is_exact(device: &Device) {
    let mut builder = Builder::new(0, 2);
    let signs = Tensor::new([2, 1], vec![-1.0, 1.0]);
    let weights = builder.graph.push_constant(Constant::new(&signs, Precision::F32));
    builder.graph.push(Op::Matmul, &[0, weights]);
    let options = options(Team::ONE_BLOCK, 1);
    assert!(source_with(&builder.graph, &options).unwrap().contains("TiledProduct<F32, 2, 1"));
    let quotes: Vec<_> =
        (0..48).map(|tick| [0.0, 0.01].map(|ask| 187.43 + 0.07 * tick as f32 + ask)).collect();
    let spreads: Vec<_> = quotes.iter().map(|[bid, ask]| ask - bid).collect();
    let mut stream = device.runner(&builder.graph, &options).stream().unwrap();
    for ticks in [20, 48] {
        let mut got = vec![0.0; ticks];
        stream.run(quotes[..ticks].as_flattened(), &mut got).unwrap();
        assert_eq!(got, spreads[..ticks]);
    }
}

/// Otherwise their rows would go one by one, with the right answers.
#[test]
fn batches_find_the_rings_of_every_team() {
    for seed in 0..40 {
        for (graph, team) in
            [(random_graph(seed), CLUSTERS), (random_graph(seed), L2), (random_cells(seed), CLUSTER)]
        {
            let accuracy = [Accuracy::Exact, Accuracy::Half][seed as usize % 2];
            let source = source_with(&graph, &Options { accuracy, ..options(team, 1) }).unwrap();
            assert!(!source.contains("constexpr int BATCH_ROWS = 0;"), "seed {seed} on {team:?}");
        }
    }
}
