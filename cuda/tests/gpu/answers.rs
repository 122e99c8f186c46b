//! Every kind of stage and team gives the reference's answers.

use crate::batches::check_batches;
use crate::support::{CLUSTER, CLUSTERS, Case, Device, L2, TEAMS, TINY, eager, mixed_graph, options};
use attick_cuda::{Link, Options, Runner, Stream, Team};
use attick_models::device::DeviceStream;
use attick_models::graph::Op;
use attick_models::plan::Accuracy::{self, Exact};
use attick_models::testing::{Builder, Positions, Transformer, random_cells, random_graph};
use attick_models::{Graph, ModelFile, Plan, Precision};
use attick_stand_in::Setup;
use std::path::PathBuf;

on_both!(
    random_models_on_one_block,
    random_models_on_a_cluster,
    random_models_through_l2,
    random_models_on_clusters,
    step_cells,
    wide_models,
    exported_models,
    the_team_follows_the_model on Setup::h100(),
    half_precision,
    an_index_outside_a_table_gives_nan,
    a_norm_that_overflows_gives_nan,
);

/// Steps, bursts and a batch in turn, each taking over the other's rings. 135 ticks wrap a ring of 50 twice.
fn stepped_and_run(case: &Case, stream: &mut Stream) -> Vec<f32> {
    [
        case.steps(stream, 0..3),
        case.run(stream, 3..48),
        case.steps(stream, 48..70),
        case.run(stream, 70..111),
        case.run(stream, 111..130),
        case.steps(stream, 130..135),
    ]
    .concat()
}

pub fn check(graph: &Graph, stream: &mut Stream, name: &str) {
    let case = Case::new(graph, 7, 135);
    let comparison = case.compare(0, &stepped_and_run(&case, stream));
    assert!(comparison.passed(), "{name}: {comparison}");
    assert_eq!(stream.position(), 135);
}

/// `ATTICK_TEST_SEEDS` sets how many models each team gets.
fn seeds(team: Team) -> impl Iterator<Item = u64> {
    let count = std::env::var("ATTICK_TEST_SEEDS").map_or(10, |count| count.parse().unwrap());
    let first = TEAMS.iter().position(|&other| other == team).unwrap() as u64;
    (first..).step_by(TEAMS.len()).take(count)
}

fn random_models(device: &Device, team: Team) {
    for seed in seeds(team) {
        let graph = random_graph(seed);
        check(&graph, &mut device.stream(&graph, team), &format!("seed {seed}"));
    }
}

fn random_models_on_one_block(device: &Device) {
    random_models(device, Team::ONE_BLOCK);
}

fn random_models_on_a_cluster(device: &Device) {
    random_models(device, CLUSTER);
}

fn random_models_through_l2(device: &Device) {
    random_models(device, L2);
}

fn random_models_on_clusters(device: &Device) {
    for seed in seeds(CLUSTER).take(3) {
        let graph = random_graph(seed);
        check(&graph, &mut device.stream(&graph, CLUSTERS), &format!("seed {seed}"));
    }
}

/// Each seed starts with another kind of cell.
fn step_cells(device: &Device) {
    let teams = [Team::ONE_BLOCK, Team::ONE_BLOCK, eager(2, Link::Cluster), eager(2, Link::L2)];
    for (seed, team) in (0..10).zip(teams.into_iter().cycle()) {
        let graph = random_cells(seed);
        let runner = device.runner(&graph, &options(team, 5));
        let case = Case::new(&graph, seed, 24);
        let mut stream = runner.stream().unwrap();
        let mut got = [case.steps(&mut stream, 0..5), case.run(&mut stream, 5..16)].concat();
        let state = stream.state().unwrap();
        case.steps(&mut stream, 0..2);
        stream.restore(&state).unwrap();
        got.extend(case.steps(&mut stream, 16..24));
        let comparison = case.compare(0, &got);
        assert!(comparison.passed(), "seed {seed}: {comparison}\n{}", runner.plan());
        drop(stream);
        if seed % 4 == 1 {
            assert!(check_batches(&graph, &runner) <= attick_models::TOLERANCE, "seed {seed}");
        }
    }
}

#[test]
fn the_tested_models_have_every_kind_of_stage() {
    let plans = |team: Team| -> String {
        seeds(team).map(|seed| Plan::new(&random_graph(seed), team.split).unwrap().to_string()).collect()
    };
    assert!(plans(CLUSTER).contains("exchange") && plans(L2).contains("exchange"));
    let all = TEAMS.map(plans).concat() + &Plan::new(&mixed_graph(), L2.split).unwrap().to_string();
    let kinds = "layer norm|rms norm|rope|rope by time|bias by age|lstm|gru|conv|depthwise|\
                 where|gather|lookup|softmax| f16| bf16";
    let missing: Vec<_> = kinds.split('|').filter(|kind| !all.contains(kind)).collect();
    assert!(missing.is_empty(), "{missing:?}");
}

/// Each file in the folder `ATTICK_TEST_MODELS`, against PyTorch's answer in it, on each kind of team in
/// turn. Without a folder, the model that the engine embeds.
fn exported_models(device: &Device) {
    let embedded = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../engine");
    let folder = std::env::var_os("ATTICK_TEST_MODELS").map_or(embedded, PathBuf::from);
    let mut paths: Vec<_> = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "safetensors"));
    assert!(!paths.is_empty());
    paths.sort();
    for (path, team) in paths.iter().zip(TEAMS.into_iter().cycle()) {
        let (file, _) = ModelFile::read(path).unwrap();
        let case = Case::stored(&file);
        let mut stream = device.stream(&file.graph, team);
        let filling = file.graph.unanswered();
        for take in [Case::steps, Case::run] {
            case.rows(0..filling).chunks(file.graph.inputs()).for_each(|row| stream.skip(row).unwrap());
            let comparison = case.compare(0, &take(&case, &mut stream, filling..case.ticks()));
            assert!(comparison.passed(), "{}: {comparison}", path.display());
            stream.reset();
        }
    }
}

/// Past what one pass of a block covers: inputs, outputs, heads, a head's width, and a matrix's rows and
/// columns.
fn wide_models(device: &Device) {
    let wide =
        Transformer { inputs: 301, outputs: 70, head_width: 134, ..Transformer::new(262, 2, 1, 530, 40) };
    let many_heads =
        Transformer { key_heads: 5, positions: Positions::Bias, ..Transformer::new(40, 10, 1, 16, 70) };
    for (shape, team) in
        [(wide, eager(2, Link::L2)), (wide, eager(2, Link::Cluster)), (many_heads, Team::ONE_BLOCK)]
    {
        let graph = shape.graph(2);
        check(&graph, &mut device.stream(&graph, team), &format!("{shape:?} on {team:?}"));
    }
}

#[test]
fn rings_and_vectors_that_do_not_fit_shared_memory_stay_in_l2() {
    Setup { shared_bytes: 7 << 10, ..Setup::default() }.run(|card| {
        let graph = Transformer::new(64, 2, 2, 64, 50).graph(3);
        for team in [Team::ONE_BLOCK, CLUSTER] {
            check(&graph, &mut Device::StandIn(card).stream(&graph, team), &format!("{team:?}"));
        }
        let too_wide = Transformer::new(512, 2, 1, 64, 50).graph(3);
        let refusal = Runner::new(&too_wide, Exact, 1).err().unwrap().to_string();
        assert!(refusal.ends_with("bytes of shared memory, and the card has 7168 for a block"), "{refusal}");
    });
}

fn the_team_follows_the_model(device: &Device) {
    let large = Transformer { layers: 3, ..Transformer::LARGE };
    for (shape, workers, ticks) in [(Transformer::SMALL, 1, 70), (Transformer::MEDIUM, 8, 12), (large, 32, 3)]
    {
        let graph = shape.graph(0);
        let runner = device.runner(&graph, &Options { team: None, ..options(Team::ONE_BLOCK, 1) });
        assert_eq!(runner.plan().workers, workers);
        Case::new(&graph, 0, ticks).check_steps(&mut runner.stream().unwrap(), 0..ticks);
    }
}

fn half_precision(device: &Device) {
    let graph = Transformer { head_width: 10, ..TINY }.graph(4);
    let case = Case::new(&graph, 4, 135);
    for team in [Team::ONE_BLOCK, CLUSTER] {
        let runner = device.runner(&graph, &Options { accuracy: Accuracy::Half, ..options(team, 1) });
        assert!(runner.plan().rings.iter().all(|ring| ring.precision == Precision::F16));
        let mut stream = runner.stream().unwrap();
        // Float16 keeps 11 bits: its rounding shows, at a thousandth or so.
        let got = stepped_and_run(&case, &mut stream);
        let error = case.compare(0, &got).tolerance_needed();
        assert!((1e-4..1e-2).contains(&error), "{error}");

        stream.reset();
        case.steps(&mut stream, 0..48);
        let state = stream.state().unwrap();
        case.steps(&mut stream, 0..9);
        stream.restore(&state).unwrap();
        assert!(case.compare(48, &case.steps(&mut stream, 48..60)).tolerance_needed() < 1e-2);
    }
}

fn an_index_outside_a_table_gives_nan(device: &Device) {
    let mut builder = Builder::new(0, 4);
    let table = builder.constant(&[3, 1], 5.0, 1.0);
    builder.graph.push(Op::Gather { axis: 0 }, &[table, 0]);
    let mut out = [0.0; 4];
    device.stream(&builder.graph, Team::ONE_BLOCK).step(&[2.9, 3.0, -1.0, 1e30], &mut out).unwrap();
    assert_eq!(out.map(f32::is_nan), [false, true, true, true]);
}

fn a_norm_that_overflows_gives_nan(device: &Device) {
    let mut builder = Builder::new(0, 2);
    builder.norm(0, true);
    let mut stream = device.stream(&builder.graph, Team::ONE_BLOCK);
    let mut out = [0.0; 2];
    for (size, overflows) in [(1e15, false), (1e25, true)] {
        stream.step(&[size, -size], &mut out).unwrap();
        assert_eq!(out.map(f32::is_nan), [overflows; 2]);
    }
}
