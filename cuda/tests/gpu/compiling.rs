//! NVRTC takes the generated source, and the assembler keeps it in registers.

use crate::support::{CLUSTER, L2, TEAMS, TINY, mixed_graph};
use attick_cuda::{Error, Link, Options, Runner, Team, nvrtc, source, source_with};
use attick_models::Graph;
use attick_models::atomic_file::{self, Access};
use attick_models::plan::Accuracy::{self, Exact, Half, Int8};
use attick_models::testing::{Transformer, random_cells, random_graph, random_window};
use attick_testing::skip;
use std::path::Path;
use xxhash_rust::xxh3::xxh3_128;

fn source_for(graph: &Graph, accuracy: Accuracy, team: Option<Team>) -> String {
    source_with(graph, &Options { team, ..Options::new(accuracy, 1) }).unwrap()
}

/// All that decides a compilation, besides its source and the compiler's version.
const COMPILER_CALL: &str = include_str!("../../src/nvrtc/library.rs");

/// The assembler's report, or `None` without NVRTC. A compilation takes seconds, so the report of one that
/// succeeded is kept in Cargo's target folder.
fn report(source: &str, architecture: u32) -> Option<String> {
    let version = match nvrtc::version() {
        Err(Error::Unavailable(why)) => {
            skip(&why);
            return None;
        }
        version => version.unwrap(),
    };
    let key = xxh3_128(format!("{version} {architecture} {COMPILER_CALL} {source}").as_bytes());
    let kept = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("nvrtc-{key:032x}.txt"));
    std::fs::read_to_string(&kept).ok().or_else(|| {
        let report = compiled_report(source, architecture)?;
        atomic_file::write(&kept, report.as_bytes(), Access::All).unwrap();
        Some(report)
    })
}

/// `None` if no NVRTC knows the architecture.
fn compiled_report(source: &str, architecture: u32) -> Option<String> {
    match nvrtc::compile(source, architecture) {
        Err(Error::Unavailable(why)) => {
            skip(&why);
            None
        }
        cubin => {
            let cubin = cubin.unwrap();
            assert!(cubin.image.starts_with(b"\x7fELF"));
            Some(cubin.report)
        }
    }
}

#[test]
fn the_benchmark_models_compile_with_no_spill_or_stack_frame() {
    let before_hopper = |blocks| Some(Team::new(blocks, Link::L2));
    let builds = [
        (Transformer::SMALL, None, 80),
        (Transformer::SMALL, None, 90),
        (Transformer::SMALL, None, 100),
        (Transformer::MEDIUM, before_hopper(8), 80),
        (Transformer::MEDIUM, None, 90),
        (Transformer::MEDIUM, None, 100),
        (Transformer::LARGE, before_hopper(32), 80),
        (Transformer::LARGE, None, 90),
        (Transformer::LARGE, None, 100),
    ];
    for (shape, team, architecture) in builds {
        let Some(report) = report(&source_for(&shape.graph(0), Exact, team), architecture) else {
            return;
        };
        let clean = report.matches(" 0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads").count();
        assert_eq!(clean, 2, "{shape:?} for sm_{architecture}: {report}");
    }
}

#[test]
fn random_models_compile_for_ampere_and_hopper() {
    for (seed, team) in (0..9).zip(TEAMS.into_iter().cycle()) {
        let source = source_for(&random_graph(seed), [Exact, Half, Int8][seed as usize / 3 % 3], Some(team));
        if report(&source, if team == CLUSTER { 90 } else { 80 }).is_none() {
            return;
        }
    }
    report(&source_for(&random_cells(3), Exact, Some(CLUSTER)), 90);
    let counting = Options { team: Some(L2), counts_cycles: true, ..Options::new(Exact, 1) };
    report(&source_with(&mixed_graph(), &counting).unwrap(), 90);
}

#[test]
fn random_windows_compile() {
    for seed in crate::windows::SEEDS.into_iter().take(4) {
        if report(&source(&random_window(seed), Exact).unwrap(), 80 + 10 * (seed as u32 % 2)).is_none() {
            return;
        }
    }
}

#[test]
fn a_mistake_in_the_source_is_one_line() {
    match nvrtc::compile("__device__ int broken = ;", 90).err().unwrap() {
        Error::Unavailable(why) => skip(&why),
        error => assert_eq!(
            error.to_string(),
            "the kernel did not compile: attick.cu(1): error: expected an expression"
        ),
    }
}

#[test]
fn a_model_of_too_many_stages_is_refused_before_compiling() {
    let refusal = source(&Transformer { layers: 150, ..TINY }.graph(0), Exact).unwrap_err().to_string();
    assert!(refusal.starts_with("expected up to 1024 stages on a GPU, found 105"), "{refusal}");
}

#[test]
fn new_weights_need_no_new_kernel() {
    let sources = [0, 1].map(|seed| source(&Transformer::SMALL.graph(seed), Exact).unwrap());
    assert_eq!(sources[0], sources[1]);
}

#[test]
fn without_a_gpu_the_error_says_what_is_missing() {
    if let Err(error) = Runner::new(&mixed_graph(), Exact, 1) {
        assert!(matches!(&error, Error::Unavailable(why) if why.starts_with("expected ")), "{error}");
    }
}
