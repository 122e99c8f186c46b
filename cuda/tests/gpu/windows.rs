//! Window plans give the reference's answers, however their ticks are taken.

use crate::support::{Device, L2, eager};
use attick_cuda::{Link, Team};
use attick_models::device::DeviceStream;
use attick_models::testing::random_window;
use attick_models::{Plan, Split, compare, reference};

on_both!(random_windows);

/// Mostly short windows, since emulation is slow, that have every kind of stage between them.
pub const SEEDS: [u64; 10] = [4, 1, 6, 9, 10, 16, 26, 29, 22, 13];

/// `ATTICK_TEST_SEEDS` asks for that many more.
fn random_windows(device: &Device) {
    let more = std::env::var("ATTICK_TEST_SEEDS").map_or(0, |count| count.parse().unwrap());
    let teams = [L2, eager(2, Link::L2), Team::ONE_BLOCK, eager(5, Link::L2)];
    for (seed, team) in SEEDS.into_iter().chain(1000..1000 + more).zip(teams.into_iter().cycle()) {
        let graph = random_window(seed);
        let plan = Plan::new(&graph, Split::NONE).unwrap();
        let filling = graph.unanswered();
        let rows = plan.random_rows(seed, filling + 9);
        let outputs = plan.output.len;
        let all = reference::answers(&graph, &rows).unwrap();
        let mut stream = device.stream(&graph, team);
        stream.skip(&plan.random_rows(seed + 1, 1)).unwrap();
        stream.work_ahead().unwrap();
        stream.reset();
        // A skipped tick has nothing to get wrong, but counts towards the scale of the answers.
        let mut got: Vec<_> = all.iter().map(|&answer| answer as f32).collect();
        for (tick, row) in rows.chunks(plan.input.len).enumerate() {
            if tick % 2 == 0 {
                stream.work_ahead().unwrap();
            }
            match tick.checked_sub(filling) {
                None | Some(2 | 3) => stream.skip(row).unwrap(),
                Some(answer) => stream.step(row, &mut got[answer * outputs..][..outputs]).unwrap(),
            }
            if tick == filling + 6 {
                let state = stream.state().unwrap();
                stream.skip(row).unwrap();
                stream.restore(&state).unwrap();
            }
        }
        let comparison = compare(&got, &all, outputs);
        assert!(comparison.passed(), "seed {seed}: {comparison}\n{plan}");
    }
}

#[test]
fn the_tested_windows_have_every_kind_of_stage() {
    let plans = SEEDS.map(|seed| Plan::new(&random_window(seed), Split::NONE).unwrap().to_string()).concat();
    let kinds = "keys (|keys, bias|lstm|gru|matmul| rows (|keep|gather|lookup|softmax|norm|where| f16|ahead";
    let missing: Vec<_> = kinds.split('|').filter(|kind| !plans.contains(kind)).collect();
    assert!(missing.is_empty(), "{missing:?}");
}
