//! The main job with `--device cuda`, through the real binary and its own driver code, on the stand-in
//! driver.

use std::path::{Path, PathBuf};
use std::process::Command;

use attick_models::compare;
use attick_models::testing::{Transformer, model_file};
use attick_stand_in::Setup;
use tempfile::TempDir;

/// The columns of a prediction before its outputs: symbol, sequence, time and status.
const LEADING_COLUMNS: usize = 4;

/// Standard output, after a success.
fn attick(setup: &Setup, arguments: &[&str]) -> String {
    let installed = setup.install();
    let output =
        installed.apply(Command::new(env!("CARGO_BIN_EXE_attick")).args(arguments)).output().unwrap();
    let [printed, errors] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(output.status.success(), "{arguments:?}: {printed}{errors}");
    printed
}

/// A model of ten levels, with a feed-forward layer that is just large enough for a team of several blocks.
fn model_in(folder: &TempDir) -> String {
    let graph = Transformer { inputs: 40, ..Transformer::new(32, 2, 1, 1024, 8) }.graph(0);
    let path = folder.path().join("model.safetensors");
    std::fs::write(&path, model_file(graph, Some(r#"{"levels": 10}"#)).to_bytes()).unwrap();
    path.to_str().unwrap().into()
}

/// Each row's leading columns, and all of the outputs.
fn predictions(csv: &str) -> (Vec<Vec<&str>>, Vec<f32>) {
    let mut leading = Vec::new();
    let mut outputs = Vec::new();
    for row in csv.lines().skip(1) {
        let mut cells = row.split(',');
        leading.push(cells.by_ref().take(LEADING_COLUMNS).collect());
        outputs.extend(cells.filter(|cell| !cell.is_empty()).map(|cell| cell.parse::<f32>().unwrap()));
    }
    (leading, outputs)
}

fn assert_replay_equals_the_cpus(setup: &Setup, feed: &Path, ticks: usize, more: &[&str]) {
    let limit = ticks.to_string();
    let replay = |device| {
        let arguments =
            ["replay", feed.to_str().unwrap(), "--ticks", &limit, "--out", "-", "--device", device];
        attick(setup, &[&arguments, more].concat())
    };
    let [on_cpu, on_gpu] = ["cpu", "cuda"].map(replay);
    let (cpu_leading, want) = predictions(&on_cpu);
    let (gpu_leading, got) = predictions(&on_gpu);
    assert_eq!(gpu_leading, cpu_leading);
    assert!(cpu_leading.iter().filter(|row| row[3] == "ok").count() > ticks / 4, "{on_cpu}");
    let want: Vec<f64> = want.into_iter().map(f64::from).collect();
    let comparison = compare(&got, &want, 3);
    assert!(comparison.passed(), "{comparison}");
}

/// Three simulated symbols, as a table of books.
fn recording_in(folder: &TempDir) -> PathBuf {
    let path = folder.path().join("day.csv");
    std::fs::write(&path, attick(&Setup::default(), &["book", "--ticks", "300", "--simulated-symbols", "3"]))
        .unwrap();
    path
}

#[test]
fn a_replay_of_a_real_feed_equals_the_cpus() {
    let Some(data) = attick_testing::recordings() else { return };
    let feed = data.join("lobster/AAPL_2012-06-21_34200000_57600000_orderbook_10.csv");
    let folder = tempfile::tempdir().unwrap();
    assert_replay_equals_the_cpus(&Setup::default(), &feed, 400, &[]);
    assert_replay_equals_the_cpus(&Setup::default(), &feed, 100, &["--model", &model_in(&folder)]);
}

#[test]
fn a_replay_of_several_symbols_equals_the_cpus_on_an_awkward_driver() {
    let folder = tempfile::tempdir().unwrap();
    let awkward = Setup { blocks_on_launches: true, holds_context_lock: true, ..Setup::default() };
    let older =
        Setup { driver: [12, 4], compilers: vec![[13, 0], [12, 4]], architecture: 86, ..Setup::default() };
    for setup in [awkward, older] {
        assert_replay_equals_the_cpus(&setup, &recording_in(&folder), 120, &["--model", &model_in(&folder)]);
    }
}

#[test]
fn verify_passes() {
    let folder = tempfile::tempdir().unwrap();
    let feed = recording_in(&folder);
    let arguments = ["verify", feed.to_str().unwrap(), "--device", "cuda", "--model", &model_in(&folder)];
    let printed = attick(&Setup::default(), &[&arguments[..], &["--ticks", "50"]].concat());
    assert_eq!(printed.lines().filter(|line| line.starts_with("ok     cuda")).count(), 3, "{printed}");
}

#[test]
fn inspect_names_the_gpu_or_says_why_there_is_none() {
    let folder = tempfile::tempdir().unwrap();
    let gpu = |setup| {
        let printed = attick(&setup, &["inspect", &model_in(&folder)]);
        printed.lines().find_map(|line| line.strip_prefix("gpu       ")).unwrap().to_owned()
    };
    assert_eq!(
        gpu(Setup::h100()),
        "Stand-in (sm_90, 132 multiprocessors), driver for CUDA 13.0, NVRTC 13.0; \
         a team of 8 blocks in a cluster"
    );
    assert!(
        gpu(Setup { multiprocessors: 0, ..Setup::default() }).starts_with("none: expected an NVIDIA GPU")
    );
    assert!(
        gpu(Setup { driver: [12, 2], ..Setup::l4() }).contains("driver for CUDA 12.2: expected NVRTC 12")
    );
}
