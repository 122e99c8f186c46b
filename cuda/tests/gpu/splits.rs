//! What is particular to a GPU's code: shared heads, matrices cut by columns, loops, and norms inside
//! products.

use crate::answers::check;
use crate::support::{CLUSTER, CLUSTERS, Case, Device, L2, SHARED_HEADS, TINY, eager, options};
use attick_cuda::{Blocks, Link, Options, Team, source_with};
use attick_models::Graph;
use attick_models::device::DeviceStream;
use attick_models::graph::{Cell, KernelAxis, Op, Unary};
use attick_models::testing::{Builder, Positions, Transformer};

on_both!(
    blocks_share_a_heads_columns,
    a_state_moves_to_and_from_shared_heads,
    a_loop_takes_like_layers,
    recurrent_layers_and_convolutions_are_cut_by_columns,
    work_ahead_for_another_tick_is_not_used,
    a_norm_inside_a_product_keeps_the_digits_of_prices,
);

/// The generated code of the resident kernel.
fn resident(graph: &Graph, team: Option<Team>) -> String {
    let source = source_with(graph, &Options { team, ..options(L2, 1) }).unwrap();
    source[source.rfind("void resident(").unwrap()..].into()
}

fn blocks_share_a_heads_columns(device: &Device) {
    let biased = Transformer { positions: Positions::Bias, layers: 1, band: 300, ..SHARED_HEADS };
    for (shape, team) in [(SHARED_HEADS, CLUSTERS), (biased, CLUSTER)] {
        let graph = shape.graph(0);
        assert!(resident(&graph, Some(team)).contains("shared_head<2>"));
        check(&graph, &mut device.stream(&graph, team), &format!("{team:?}"));
    }
}

fn a_state_moves_to_and_from_shared_heads(device: &Device) {
    let graph = SHARED_HEADS.graph(0);
    let case = Case::new(&graph, 0, 30);
    let mut streams = [CLUSTERS, Team::ONE_BLOCK].map(|team| device.stream(&graph, team));
    for (turn, ticks) in [0..12, 12..25, 25..30].into_iter().enumerate() {
        case.check_steps(&mut streams[turn % 2], ticks);
        let state = streams[turn % 2].state().unwrap();
        streams[1 - turn % 2].restore(&state).unwrap();
    }
}

fn a_loop_takes_like_layers(device: &Device) {
    let graph = Transformer { layers: 5, pre_norm: true, gated: true, ..TINY }.graph(0);
    for team in [CLUSTER, L2] {
        assert!(resident(&graph, Some(team)).contains("for (int layer"));
        Case::new(&graph, 0, 9).check_steps(&mut device.stream(&graph, team), 0..9);
    }
}

#[test]
fn more_layers_add_no_code_and_a_layer_has_five_barriers() {
    let codes = [4, 9].map(|layers| resident(&Transformer { layers, ..Transformer::MEDIUM }.graph(0), None));
    assert_eq!(codes[0].lines().count(), codes[1].lines().count());
    let body = codes[0].split("for (int layer").nth(1).unwrap().split("\n      }\n").next().unwrap();
    assert_eq!(body.matches("block_sync").count(), 5, "{body}");
}

/// A convolution, an LSTM and a GRU, of widths that no team divides.
fn recurrent_graph() -> Graph {
    let mut builder = Builder::new(0, 9);
    let inputs = [0, builder.weights(&[4, 9, 21])];
    let convolved = builder.graph.push(Op::Conv { axes: vec![KernelAxis::causal(4, 2)], groups: 1 }, &inputs);
    let mut x = builder.unary(Unary::Tanh, convolved);
    for (cell, width) in [(Cell::Lstm, 11), (Cell::Gru, 7)] {
        let gates = cell.gates() * width;
        let inputs = [
            builder.linear(x, gates),
            builder.weights(&[width, gates]),
            builder.constant(&[gates], 0.5, 0.5),
        ];
        x = builder.graph.push(Op::Rnn { cell }, &inputs);
    }
    builder.graph
}

fn recurrent_layers_and_convolutions_are_cut_by_columns(device: &Device) {
    let graph = recurrent_graph();
    for (team, cluster) in [(CLUSTER, 4), (eager(4, Link::L2), 1)] {
        let code = resident(&graph, Some(team));
        let (ahead, tick) = code.split_once("tick.begin").unwrap();
        assert_eq!([ahead, tick].map(|code| code.matches("side_by_side").count() / 2), [3, 3], "{code}");
        let runner = device.runner(&graph, &options(team, 1));
        assert!([cluster, 1].map(|cluster| Blocks { count: 4, cluster }).contains(&runner.blocks()));
        let case = Case::new(&graph, 0, 30);
        let mut stream = runner.stream().unwrap();
        case.check_steps(&mut stream, 0..9);
        let state = stream.state().unwrap();
        case.steps(&mut stream, 0..2);
        stream.restore(&state).unwrap();
        case.check(9, &case.run(&mut stream, 9..20));
        case.check_steps(&mut stream, 20..30);
    }
}

/// With room for one team, two streams upset what it expects in every way.
fn work_ahead_for_another_tick_is_not_used(device: &Device) {
    let graph = recurrent_graph();
    let cases = [0, 1].map(|seed| Case::new(&graph, seed, 12));
    let runner = device.runner(&graph, &options(CLUSTER, 3));
    // On the stand-in's card, the first and the last share a team however many there are.
    let [first, _, last] = [(); 3].map(|()| runner.stream().unwrap());
    let mut streams = [first, last];
    let mut got = [Vec::new(), Vec::new()];
    for (which, ticks) in [(0, 0..4), (1, 0..4), (0, 4..5), (1, 4..5), (0, 5..6), (1, 5..12), (0, 6..12)] {
        got[which].extend(cases[which].steps(&mut streams[which], ticks));
    }
    cases.iter().zip(&got).for_each(|(case, got)| case.check(0, got));
    streams[0].reset();
    cases[1].check_steps(&mut streams[0], 0..5);
}

fn a_norm_inside_a_product_keeps_the_digits_of_prices(device: &Device) {
    const WIDTH: usize = 300;
    let mut builder = Builder::new(0, WIDTH);
    let normed = builder.norm(0, true);
    builder.linear(normed, 3);
    assert!(resident(&builder.graph, Some(Team::ONE_BLOCK)).contains("NormedLinear"));
    let mut stream = device.stream(&builder.graph, Team::ONE_BLOCK);
    let noise = || (0..WIDTH).map(|column| (column as f32).sin());
    let prices = noise().map(|noise| 50_000.0 + noise);
    let one_outlier = std::iter::once(1e4).chain(noise().skip(1));
    let rows: Vec<_> = prices.chain(one_outlier).chain([7.0; WIDTH]).collect();
    let got: Vec<_> = rows
        .chunks(WIDTH)
        .flat_map(|row| {
            let mut answer = [0.0; 3];
            stream.step(row, &mut answer).unwrap();
            answer
        })
        .collect();
    let want = attick_models::reference::answers(&builder.graph, &rows).unwrap();
    let comparison = attick_models::compare(&got, &want, 3);
    assert!(comparison.tolerance_needed() < 1e-5, "{comparison}");

    let mut answer = [0.0; 3];
    stream.step(&noise().map(|noise| 1e25 * noise).collect::<Vec<_>>(), &mut answer).unwrap();
    assert!(answer.iter().all(|value| value.is_nan()), "a spread that overflows");
}
