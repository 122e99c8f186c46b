//! One resident kernel follows another, and no tick notices.

use crate::support::{CLUSTER, Case, Device, L2, TEAMS, TINY, mixed_graph, options};
use attick_cuda::{Options, Runner, Team};
use attick_models::device::DeviceStream;
use attick_models::testing::random_window;
use attick_stand_in::{Controls, Setup};
use std::time::Duration;

on_both!(
    a_tick_that_races_the_end_of_a_lease_is_taken_once,
    a_new_lease_has_its_last_streams_rings_before_a_tick_comes,
    each_stage_has_its_cycles,
);

/// With no lease at all the kernel leaves after each look at the mailbox, so every tick races its exit.
fn a_tick_that_races_the_end_of_a_lease_is_taken_once(device: &Device) {
    let graph = mixed_graph();
    let ticks = 40;
    let launches = || if let Device::StandIn(card) = device { Some(card.tally().leases) } else { None };
    for team in TEAMS {
        for lease in [Duration::ZERO, Duration::from_millis(4)] {
            let before = launches();
            let mut stream = device.runner(&graph, &Options { lease, ..options(team, 1) }).stream().unwrap();
            Case::new(&graph, 0, ticks).check_steps(&mut stream, 0..ticks);
            if let Some(before) = before.filter(|_| lease.is_zero()) {
                assert!(launches().unwrap() - before >= ticks);
            }
        }
    }
}

fn a_new_lease_has_its_last_streams_rings_before_a_tick_comes(device: &Device) {
    let graph = mixed_graph();
    let case = Case::new(&graph, 0, 40);
    for team in TEAMS {
        let options = Options { lease: Duration::ZERO, counts_cycles: true, ..options(team, 1) };
        let mut stream = device.runner(&graph, &options).stream().unwrap();
        case.check_steps(&mut stream, 0..10);
        let cycles = stream.cycles().unwrap().unwrap();
        assert_eq!((cycles.requests, cycles.cold_requests), (10, 1));
        // A batch changes the rings but not their copy, so no lease may keep the old ones.
        case.check(10, &case.run(&mut stream, 10..35));
        case.check_steps(&mut stream, 35..40);
        assert_eq!(stream.cycles().unwrap().unwrap().cold_requests, 2);
    }
}

fn each_stage_has_its_cycles(device: &Device) {
    for graph in [mixed_graph(), random_window(4)] {
        let runner = device.runner(&graph, &Options { counts_cycles: true, ..options(L2, 1) });
        let mut stream = runner.stream().unwrap();
        let plan = runner.plan();
        for row in plan.random_rows(0, 3).chunks(plan.input.len) {
            stream.step(row, &mut vec![0.0; plan.output.len]).unwrap();
        }
        let cycles = stream.cycles().unwrap().unwrap();
        assert_eq!(cycles.requests, 3);
        assert_eq!(cycles.stages.iter().map(|&(stage, _)| stage).max(), Some(plan.stages.len() - 1));
        // A mark that was never set, or is out of order, gives a difference that wraps. The stand-in counts
        // arrivals at barriers, of which some statements have none.
        assert!(cycles.stages.iter().all(|&(_, cycles)| cycles < 1 << 31), "{cycles}");
        assert!(2 * cycles.stages.iter().filter(|&&(_, cycles)| cycles > 0).count() > cycles.stages.len());
    }
    assert_eq!(device.stream(&mixed_graph(), L2).cycles().unwrap(), None);
}

/// Ticks on one runner while others are made and dropped, each of which waits for the whole card.
fn a_next_kernel_is_always_queued(card: Controls) {
    let graph = mixed_graph();
    let case = Case::new(&graph, 0, 10);
    // So long that no pause of the host's can pass for a fault.
    let long_lease = Options { lease: Options::MAX_LEASE, ..options(CLUSTER, 1) };
    let mut stream = Runner::with_options(&graph, &long_lease).unwrap().stream().unwrap();
    std::thread::scope(|scope| {
        let other = scope.spawn(|| {
            Runner::with_options(&TINY.graph(0), &Options { team: Some(Team::ONE_BLOCK), ..long_lease })
        });
        while !other.is_finished() {
            stream.reset();
            case.check_steps(&mut stream, 0..10);
        }
        drop(other.join().unwrap().unwrap());
    });
    card.wait_for_leases(2);
    stream.reset();
    case.check_steps(&mut stream, 0..10);
    let counts = card.tally();
    assert!(counts.device_waits >= 5 && counts.gaps == 0, "{counts:?}");
}

#[test]
fn a_next_kernel_is_always_queued_when_launches_block() {
    Setup { blocks_on_launches: true, ..Setup::default() }.run(a_next_kernel_is_always_queued);
}

#[test]
fn a_next_kernel_is_always_queued_when_a_lock_is_held() {
    Setup { holds_context_lock: true, ..Setup::default() }.run(a_next_kernel_is_always_queued);
}

#[test]
fn a_next_kernel_is_always_queued_when_launches_block_and_a_lock_is_held() {
    let setup = Setup { blocks_on_launches: true, holds_context_lock: true, ..Setup::default() };
    setup.run(a_next_kernel_is_always_queued);
}
