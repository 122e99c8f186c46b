//! The NVRTC that is used suits the driver and the card, or the error says what is needed.

use crate::support::{Case, Device, mixed_graph};
use attick_cuda::{Error, Runner, Team, describe};
use attick_models::plan::Accuracy::Exact;
use attick_stand_in::Setup;

fn with(driver: [u32; 2], compilers: &[[u32; 2]]) -> Setup {
    Setup { driver, compilers: compilers.into(), ..Setup::default() }
}

fn assert_compiled_by(setup: Setup, compiler: [u32; 2]) {
    setup.run(|card| {
        let graph = mixed_graph();
        Case::new(&graph, 0, 3).check_steps(&mut Device::StandIn(card).stream(&graph, Team::ONE_BLOCK), 0..3);
        assert_eq!(card.tally().compiler, compiler);
        assert!(
            describe(&graph, Exact).unwrap().contains(&format!("NVRTC {}.{};", compiler[0], compiler[1]))
        );
    });
}

fn assert_refused(setup: Setup, start: &str) {
    setup.run(|_| match Runner::new(&mixed_graph(), Exact, 1) {
        Err(Error::Unavailable(why)) => assert!(why.starts_with(start), "{why}"),
        other => panic!("{:?}", other.err()),
    });
}

#[test]
fn an_older_driver_gets_the_older_compiler() {
    assert_compiled_by(with([12, 4], &[[13, 2], [12, 6]]), [12, 6]);
}

#[test]
fn a_compiler_no_newer_than_the_driver_is_preferred() {
    assert_compiled_by(with([13, 0], &[[13, 2], [12, 6]]), [12, 6]);
}

#[test]
fn a_new_card_gets_a_compiler_that_knows_it() {
    assert_compiled_by(Setup { architecture: 120, ..with([13, 0], &[[13, 2], [12, 6]]) }, [13, 2]);
}

#[test]
fn a_compiler_of_a_later_major_version_is_refused() {
    assert_refused(
        with([12, 4], &[[13, 2]]),
        "expected NVRTC 12 (libnvrtc.so.12), as the driver is for CUDA 12.4, \
         of a version that knows sm_90, found 13.2",
    );
}

#[test]
fn a_driver_that_refuses_a_later_minor_version_is_explained() {
    let setup = Setup { refuses_newer_minor: true, ..with([13, 0], &[[13, 2]]) };
    assert_refused(setup, "expected NVRTC 13.0 or older, or a newer driver");
}

#[test]
fn an_old_driver_is_refused() {
    assert_refused(with([11, 8], &[[12, 0]]), "expected a driver for CUDA 12 or later, found 11.8");
}

#[test]
fn an_old_card_is_refused() {
    let setup = Setup { architecture: 75, ..Setup::default() };
    assert_refused(setup, "expected a GPU of compute capability 8.0 or later, found Stand-in, of 7.5");
}

#[test]
fn a_driver_with_no_card_is_refused() {
    assert_refused(Setup { multiprocessors: 0, ..Setup::default() }, "expected an NVIDIA GPU, found none");
}
