//! The life of streams: wraps, resets, saved state, slots and threads.

use crate::support::{CLUSTER, Case, Device, L2, TEAMS, TINY, mixed_graph, options};
use attick_cuda::{Options, Runner, Team};
use attick_models::State;
use attick_models::device::{DeviceBatch, DeviceStream, Run};
use attick_models::testing::random_window;
use attick_testing::{CountingAllocator, allocator_calls_in};

on_both!(
    sequence_numbers_wrap,
    a_reset_forgets_even_nan,
    a_state_moves_between_teams,
    a_copy_keeps_the_state_while_its_source_goes_on,
    answers_hold_at_far_positions,
    streams_share_a_team_and_slots_are_reused,
    more_threads_than_boxes,
    a_step_and_a_batch_allocate_nothing,
);

fn sequence_numbers_wrap(device: &Device) {
    let graph = mixed_graph();
    for team in TEAMS {
        let runner = device.runner(&graph, &Options { first_sequence: u32::MAX - 9, ..options(team, 1) });
        Case::new(&graph, 1, 20).check_steps(&mut runner.stream().unwrap(), 0..20);
    }
}

fn a_reset_forgets_even_nan(device: &Device) {
    let graph = mixed_graph();
    let case = Case::new(&graph, 2, 30);
    for team in TEAMS {
        let mut stream = device.stream(&graph, team);
        for take in [Case::steps, Case::run] {
            let mut out = vec![0.0; 8 * case.outputs];
            stream.run(&[f32::NAN; 8 * TINY.inputs], &mut out).unwrap();
            assert!(out.iter().all(|value| value.is_nan()));
            stream.reset();
            assert_eq!(stream.position(), 0);
            case.check(0, &take(&case, &mut stream, 0..30));
        }
    }
}

fn a_state_moves_between_teams(device: &Device) {
    let graph = mixed_graph();
    let case = Case::new(&graph, 3, 40);
    let mut streams = TEAMS.map(|team| device.stream(&graph, team));
    let mut state = streams[0].state().unwrap();
    // The second time round, each has an older state of its own in shared memory.
    for (turn, ticks) in [0..2, 2..5, 5..13, 13..20, 20..30, 30..40].into_iter().enumerate() {
        let stream = &mut streams[turn % TEAMS.len()];
        stream.restore(&state).unwrap();
        let refusal = stream.restore(&State { position: 99, rings: Vec::new() }).unwrap_err().to_string();
        assert!(refusal.starts_with("expected a state with rings of"), "{refusal}");
        assert_eq!(stream.position(), ticks.start as u64);
        case.check_steps(stream, ticks);
        state = stream.state().unwrap();
    }
}

fn a_copy_keeps_the_state_while_its_source_goes_on(device: &Device) {
    let streamed = TEAMS.map(|team| (mixed_graph(), team));
    for (graph, team) in streamed.into_iter().chain([(random_window(0), L2)]) {
        let runner = device.runner(&graph, &options(team, 3));
        let mut source = runner.stream().unwrap();
        // One is given back first, and the others fill several blocks of the card's memory.
        drop(runner.state_copy().unwrap());
        let mut copies = Vec::new();
        for rows in runner.plan().random_rows(0, 12).chunks(3 * graph.inputs()) {
            let mut copy = runner.state_copy().unwrap();
            rows.chunks(graph.inputs()).for_each(|row| source.skip(row).unwrap());
            source.copy_into(&mut copy);
            copies.push((copy, source.state().unwrap()));
        }
        assert_ne!(copies[0].1.rings, copies[3].1.rings);
        copies.iter().for_each(|(copy, state)| assert_eq!(&copy.state().unwrap(), state));
    }
}

/// Positions are relative, so once the band holds only new ticks the answers are those from position 0.
fn answers_hold_at_far_positions(device: &Device) {
    let graph = TINY.graph(4);
    let case = Case::new(&graph, 4, 30);
    let settled = TINY.band - 1;
    let mut stream = device.stream(&graph, CLUSTER);
    for position in [1_000_000_000, (1 << 32) - 15, 1 << 60] {
        for take in [Case::steps, Case::run] {
            let state = State { position, ..stream.state().unwrap() };
            stream.restore(&state).unwrap();
            case.check(settled, &take(&case, &mut stream, 0..30)[settled * case.outputs..]);
            assert_eq!(stream.position(), position + 30);
        }
    }
}

fn streams_share_a_team_and_slots_are_reused(device: &Device) {
    let graph = mixed_graph();
    let count = if matches!(device, Device::Card) { 40 } else { 4 };
    let cases: Vec<_> = (0..count).map(|seed| Case::new(&graph, seed as u64, 9)).collect();
    for team in TEAMS {
        let runner = device.runner(&graph, &options(team, count));
        let mut streams: Vec<_> = (0..count).map(|_| runner.stream().unwrap()).collect();
        let refusal = runner.stream().err().unwrap().to_string();
        assert_eq!(refusal, format!("all {count} streams of this GPU runner are in use"));
        let mut got = vec![Vec::new(); count];
        for (tick, index) in (0..9).flat_map(|tick| (0..count).map(move |index| (tick, index))) {
            got[index].extend(cases[index].steps(&mut streams[index], tick..tick + 1));
        }
        cases.iter().zip(&got).for_each(|(case, got)| case.check(0, got));
        streams.pop();
        cases[0].check_steps(&mut runner.stream().unwrap(), 0..9);
    }
}

fn more_threads_than_boxes(device: &Device) {
    // A team has 8 boxes. A card has up to 16 teams, and the stand-in 2.
    let graph = TINY.graph(5);
    let count = if matches!(device, Device::Card) { 160 } else { 20 };
    let runner = device.runner(&graph, &options(L2, count));
    let start = std::sync::Barrier::new(count);
    std::thread::scope(|scope| {
        for seed in 0..count {
            let case = Case::new(&graph, seed as u64, 34);
            let mut stream = runner.stream().unwrap();
            let start = &start;
            scope.spawn(move || {
                start.wait();
                case.check_steps(&mut stream, 0..8);
                if seed % 10 == 0 {
                    case.check(8, &case.run(&mut stream, 8..34));
                }
            });
        }
    });
}

#[test]
fn a_count_of_streams_past_the_limits_is_refused() {
    for count in [0, usize::MAX] {
        let refusal = Runner::with_options(&mixed_graph(), &options(Team::ONE_BLOCK, count)).err().unwrap();
        assert_eq!(refusal.to_string(), format!("expected 1 to 1048576 streams on a GPU, found {count}"));
    }
}

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator;

fn a_step_and_a_batch_allocate_nothing(device: &Device) {
    let graph = mixed_graph();
    let case = Case::new(&graph, 9, 40);
    let runner = device.runner(&graph, &options(CLUSTER, 1));
    let mut streams = [runner.stream().unwrap()];
    let mut batch = runner.batch(40).unwrap();
    let mut got = vec![0.0; 40 * case.outputs];
    let calls = allocator_calls_in(|| {
        streams[0].reset();
        for (tick, out) in got.chunks_mut(case.outputs).enumerate().take(10) {
            streams[0].step(case.rows(tick..tick + 1), out).unwrap();
        }
        (10..40).for_each(|tick| batch.input_mut(tick).copy_from_slice(case.rows(tick..tick + 1)));
        batch.run(&[Run { stream: 0, position: 10, first_row: 10, rows: 30 }], &mut streams[..]).unwrap();
    });
    assert_eq!(calls, 0);
    got.chunks_mut(case.outputs)
        .enumerate()
        .skip(10)
        .for_each(|(row, out)| out.copy_from_slice(batch.answer(row)));
    case.check(0, &got);
}
