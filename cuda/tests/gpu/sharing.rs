//! Runners share a card with each other and with other work.

use crate::support::{CLUSTER, Case, Device, L2, TEAMS, TINY, mixed_graph, options, wait_for_teams};
use attick_cuda::{Error, Options, Runner, Stream, Team, describe};
use attick_models::device::DeviceStream;
use attick_models::plan::Accuracy::Exact;
use attick_models::testing::Transformer;
use attick_stand_in::Setup;

on_both!(two_runners_come_and_go, streams_keep_their_state_as_teams_are_added);

fn streams(runner: &Runner, count: usize) -> Vec<Stream> {
    (0..count).map(|_| runner.stream().unwrap()).collect()
}

/// On a card, making and dropping a runner waits for every other's kernel: only the leases let it finish.
fn two_runners_come_and_go(device: &Device) {
    let graph = mixed_graph();
    let other_graph = TINY.graph(6);
    let case = Case::new(&graph, 6, 20);
    let mut stream = device.stream(&graph, CLUSTER);
    std::thread::scope(|scope| {
        let others = scope.spawn(|| {
            for team in [L2, CLUSTER] {
                Case::new(&other_graph, 7, 10).check_steps(&mut device.stream(&other_graph, team), 0..10);
            }
        });
        for is_last in std::iter::repeat_with(|| others.is_finished()) {
            stream.reset();
            case.check_steps(&mut stream, 0..20);
            if is_last {
                break;
            }
        }
    });
}

fn streams_keep_their_state_as_teams_are_added(device: &Device) {
    let graph = mixed_graph();
    let cases = [0, 1].map(|seed| Case::new(&graph, seed, 12));
    for team in TEAMS {
        let runner = device.runner(&graph, &options(team, 2));
        if let Device::StandIn(card) = device {
            // The second team cannot start yet, so the first has both streams for certain.
            card.occupy(Setup::default().multiprocessors - team.split.workers);
            card.wait_for_leases(2);
        }
        let mut both = streams(&runner, 2);
        cases.iter().zip(&mut both).for_each(|(case, stream)| case.check_steps(stream, 0..6));
        if let Device::StandIn(card) = device {
            card.occupy(0);
        }
        wait_for_teams(&runner, 2);
        cases.iter().zip(&mut both).for_each(|(case, stream)| case.check_steps(stream, 6..12));
    }
}

#[test]
fn a_team_with_no_room_gets_no_streams_and_holds_up_no_other() {
    Setup::default().run(|card| {
        let graph = mixed_graph();
        let case = Case::new(&graph, 0, 10);
        // Room for the first team of three, and for part or none of the second.
        for room in [3, 5] {
            card.occupy(Setup::default().multiprocessors - room);
            let runner = Runner::with_options(&graph, &options(L2, 2)).unwrap();
            let mut both = streams(&runner, 2);
            card.wait_for_leases(6);
            assert_eq!((card.tally().resident_blocks, runner.teams()), (6, 1));
            both.iter_mut().for_each(|stream| case.check_steps(stream, 0..10));
        }
    });
}

#[test]
fn one_stream_holds_one_team() {
    Setup::h100().run(|card| {
        let runner = Runner::with_options(&mixed_graph(), &options(CLUSTER, 16)).unwrap();
        let mut held = Vec::new();
        for teams in [1, 2] {
            held.push(runner.stream().unwrap());
            wait_for_teams(&runner, teams);
            card.wait_for_leases(3);
            assert_eq!(card.tally().resident_blocks, teams * CLUSTER.split.workers);
        }
    });
}

#[test]
fn a_successor_grows_to_the_teams_that_the_last_model_had() {
    Setup::default().run(|card| {
        let start = || Runner::with_options(&mixed_graph(), &options(Team::ONE_BLOCK, 16)).unwrap();
        let mut old = streams(&start(), 16);
        card.wait_for_leases(4);
        for _ in 0..2 {
            let runner = start();
            let new = streams(&runner, 16);
            wait_for_teams(&runner, 4);
            drop(std::mem::replace(&mut old, new));
            wait_for_teams(&runner, 8);
        }
    });
}

#[test]
fn a_successor_on_a_small_card_gets_a_team_as_large() {
    Setup::l4().run(|_| {
        let graph = Transformer { layers: 3, ..Transformer::LARGE }.graph(0);
        assert!(describe(&graph, Exact).unwrap().ends_with("a team of 22 blocks that meet through L2"));
        let options = Options { team: None, ..options(L2, 1) };
        let old = Runner::with_options(&graph, &options).unwrap();
        let new = Runner::with_options(&graph, &options).unwrap();
        assert_eq!([old.plan().workers, new.plan().workers], [22, 22]);
        Case::new(&graph, 0, 2).check_steps(&mut new.stream().unwrap(), 0..2);
    });
}

#[test]
fn a_full_card_says_so() {
    Setup { multiprocessors: 6, memory_bytes: 8 << 20, ..Setup::default() }.run(|card| {
        let refusal = |options| match Runner::with_options(&mixed_graph(), &options) {
            Err(Error::Limit(why)) => why,
            other => panic!("{:?}", other.err()),
        };
        assert!(refusal(options(L2, 100_000)).starts_with("the GPU has no room for "));
        assert_eq!(card.tally().live_handles, 0);
        let _first = Runner::with_options(&mixed_graph(), &options(L2, 1)).unwrap();
        assert_eq!(
            refusal(options(L2, 1)),
            "the GPU has no room for a team of 3 blocks: 2 of its multiprocessors are free for one"
        );
    });
}

#[test]
fn dropping_the_last_handle_frees_everything_in_three_waits() {
    Setup::default().run(|card| {
        let graph = mixed_graph();
        let runner =
            Runner::with_options(&graph, &Options { lease: Options::MAX_LEASE, ..options(CLUSTER, 1) });
        let mut stream = runner.unwrap().stream().unwrap();
        Case::new(&graph, 8, 5).check_steps(&mut stream, 0..5);
        let before = card.tally();
        drop(stream);
        let after = card.tally();
        assert!(before.live_handles > 0);
        assert_eq!((after.live_handles, after.device_waits - before.device_waits), (0, 3));
    });
}
