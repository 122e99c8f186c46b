//! A card that stalls or is lost gives an error, never a hang or an old answer. Only the stand-in can be made
//! to.

use crate::support::{CLUSTER, Case, L2, TEAMS, mixed_graph, options, run_batch, wait_for_teams};
use attick_cuda::{Error, Fault, Options, Runner, Stream, Team};
use attick_models::device::{DeviceBatch, DeviceStream};
use attick_stand_in::{Condition, Controls, Setup};
use quanta::{Clock, Mock};
use std::sync::Arc;
use std::time::Duration;

/// A runner whose deadlines pass only when the test says so.
struct Bench {
    time: Arc<Mock>,
    case: Case,
}

impl Bench {
    fn new(team: Team, streams: usize) -> (Self, Runner) {
        let graph = mixed_graph();
        let (clock, time) = Clock::mock();
        let runner = Runner::with_options(&graph, &Options { clock, ..options(team, streams) }).unwrap();
        (Self { time, case: Case::new(&graph, 0, 30) }, runner)
    }

    fn while_time_passes<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        std::thread::scope(|scope| {
            let worker = scope.spawn(work);
            while !worker.is_finished() {
                self.time.increment(Duration::from_secs(600));
                std::thread::sleep(Duration::from_millis(1));
            }
            worker.join().unwrap()
        })
    }

    /// The fault from a step or a run of some ticks, which must leave no number that could pass for an
    /// answer.
    fn fault(&self, stream: &mut Stream, ticks: usize) -> Fault {
        let position = stream.position();
        let mut out = vec![1.0; ticks * self.case.outputs];
        let take = if ticks == 1 { Stream::step } else { Stream::run };
        let fault = take(stream, self.case.rows(30 - ticks..30), &mut out).unwrap_err();
        assert!(out.iter().all(|value| value.is_nan()));
        assert_eq!(stream.position(), position);
        fault
    }
}

/// Makes a test of each function of the stand-in's [`Controls`].
macro_rules! on_stand_in {
    ($($test:ident),+ $(,)?) => {
        mod stand_in {
            $(#[test]
            fn $test() {
                attick_stand_in::Setup::default().run(super::$test);
            })+
        }
    };
}

on_stand_in!(
    a_missed_deadline_lasts_until_a_reset_and_the_late_tick_does_no_harm,
    a_late_batch_fails_all_of_its_streams_and_does_no_harm,
    slots_with_late_ticks_can_be_given_to_new_streams,
    a_runner_on_a_stalled_card_can_be_dropped,
    a_runner_on_a_stalled_card_cannot_be_made,
    a_team_that_cannot_all_start_gives_faults_and_then_recovers,
);

fn a_missed_deadline_lasts_until_a_reset_and_the_late_tick_does_no_harm(card: Controls) {
    for team in TEAMS {
        let (bench, runner) = Bench::new(team, 3);
        let [mut late, _other_team, mut bystander] = [(); 3].map(|()| runner.stream().unwrap());
        wait_for_teams(&runner, if team == Team::ONE_BLOCK { 3 } else { 2 });
        bench.case.check_steps(&mut late, 0..7);
        bench.case.check_steps(&mut bystander, 0..7);
        let state = late.state().unwrap();
        for ticks in [1, 3, 30] {
            card.set(Condition::Stalled);
            assert_eq!(bench.while_time_passes(|| bench.fault(&mut late, ticks)), Fault::Deadline);
            late.reset();
            assert_eq!(bench.while_time_passes(|| bench.fault(&mut late, 1)), Fault::Deadline);
            card.set(Condition::Working);
            assert_eq!(bench.fault(&mut late, 1), Fault::Deadline);
            assert!(matches!(late.state(), Err(Error::Fault(Fault::Deadline))));
            late.reset();
            bench.case.check_steps(&mut late, 0..9);
        }
        bench.case.check_steps(&mut bystander, 7..12);

        card.set(Condition::Stalled);
        assert_eq!(bench.while_time_passes(|| bench.fault(&mut late, 1)), Fault::Deadline);
        card.set(Condition::Working);
        late.restore(&state).unwrap();
        bench.case.check_steps(&mut late, 7..12);
    }
}

fn a_late_batch_fails_all_of_its_streams_and_does_no_harm(card: Controls) {
    let (bench, runner) = Bench::new(CLUSTER, 3);
    let mut streams = [(); 3].map(|()| runner.stream().unwrap());
    wait_for_teams(&runner, 2);
    streams.iter_mut().for_each(|stream| bench.case.check_steps(stream, 0..2));
    let mut batch = runner.batch(12).unwrap();
    let rows = |ticks: std::ops::Range<usize>| -> Vec<_> {
        let case = &bench.case;
        ticks
            .flat_map(|tick| [0, 1, 2].map(|stream| (stream, tick as u64, case.rows(tick..tick + 1))))
            .collect()
    };
    card.set(Condition::Stalled);
    assert_eq!(
        bench.while_time_passes(|| run_batch(&mut batch, &rows(2..6), &mut streams)),
        Err(Fault::Deadline)
    );
    card.set(Condition::Working);
    assert!((0..12).flat_map(|row| batch.answer(row)).all(|value| value.is_nan()));
    assert!(streams.iter_mut().all(|stream| bench.fault(stream, 1) == Fault::Deadline));
    assert_eq!(run_batch(&mut batch, &rows(2..6), &mut streams), Err(Fault::Deadline));
    let answers = run_batch(&mut batch, &rows(0..4), &mut streams).unwrap();
    for (first, stream) in streams.iter_mut().enumerate() {
        bench.case.check(0, &answers[first..].iter().step_by(3).flatten().copied().collect::<Vec<_>>());
        bench.case.check_steps(stream, 4..8);
    }
}

fn slots_with_late_ticks_can_be_given_to_new_streams(card: Controls) {
    let (bench, runner) = Bench::new(Team::ONE_BLOCK, 8);
    let streams: Vec<_> = (0..8).map(|_| runner.stream().unwrap()).collect();
    card.set(Condition::Stalled);
    let bench = &bench;
    std::thread::scope(|scope| {
        let waiting = streams.into_iter().map(|mut stream| scope.spawn(move || bench.fault(&mut stream, 1)));
        let waiting: Vec<_> = waiting.collect();
        std::thread::sleep(Duration::from_millis(50));
        let faults = bench.while_time_passes(|| {
            waiting.into_iter().map(|thread| thread.join().unwrap()).collect::<Vec<_>>()
        });
        assert_eq!(faults, [Fault::Deadline; 8]);
    });
    std::thread::scope(|scope| {
        for mut stream in (0..8).map(|_| runner.stream().unwrap()).collect::<Vec<_>>() {
            scope.spawn(move || bench.case.check_steps(&mut stream, 0..8));
            std::thread::sleep(Duration::from_millis(5));
        }
        card.set(Condition::Working);
    });
}

/// The clock stands still here, so it is the loss that ends each wait.
fn a_lost_card_fails_everything_at_once_and_for_good(team: Team, ticks: usize) {
    Setup::default().run(|card| {
        let (bench, runner) = Bench::new(team, 2);
        let mut stream = runner.stream().unwrap();
        bench.case.check_steps(&mut stream, 0..5);
        let state = stream.state().unwrap();
        card.set(Condition::Stalled);
        std::thread::scope(|scope| {
            let waiting = scope.spawn(|| bench.fault(&mut stream, ticks));
            card.set(Condition::Lost);
            assert_eq!(waiting.join().unwrap(), Fault::Lost);
        });
        stream.reset();
        assert!(matches!(stream.state(), Err(Error::Fault(Fault::Lost))));
        assert!(matches!(stream.restore(&state), Err(Error::Fault(Fault::Lost))));
        assert!(matches!(runner.stream(), Err(Error::Fault(Fault::Lost))));
        assert_eq!(bench.fault(&mut stream, 1), Fault::Lost);
        drop((stream, runner));
        assert_eq!(card.tally().live_handles, 0);
    });
}

#[test]
fn a_card_that_is_lost_in_a_step() {
    a_lost_card_fails_everything_at_once_and_for_good(L2, 1);
}

#[test]
fn a_card_that_is_lost_in_a_batch() {
    a_lost_card_fails_everything_at_once_and_for_good(CLUSTER, 30);
}

fn a_runner_on_a_stalled_card_can_be_dropped(card: Controls) {
    let (bench, runner) = Bench::new(CLUSTER, 1);
    let handles = card.tally().live_handles;
    card.set(Condition::Stalled);
    bench.while_time_passes(|| drop(runner));
    assert_eq!(card.tally().live_handles, handles, "a running kernel's memory must not be freed");
}

fn a_runner_on_a_stalled_card_cannot_be_made(card: Controls) {
    card.set(Condition::Stalled);
    let options = Options { deadline: Duration::from_millis(10), ..options(CLUSTER, 1) };
    assert!(matches!(Runner::with_options(&mixed_graph(), &options), Err(Error::Fault(Fault::Deadline))));
}

/// Other work leaves room for one or two of the team's three blocks, which then run in turns.
fn a_team_that_cannot_all_start_gives_faults_and_then_recovers(card: Controls) {
    let (bench, runner) = Bench::new(L2, 1);
    let mut stream = runner.stream().unwrap();
    for room in [1, 2] {
        bench.case.check_steps(&mut stream, 0..5);
        card.occupy(Setup::default().multiprocessors - room);
        card.wait_for_leases(2);
        assert_eq!(bench.while_time_passes(|| bench.fault(&mut stream, 1)), Fault::Deadline);
        // Each lease still ends, so nothing else in the process is held up.
        card.wait_for_leases(3);
        card.occupy(0);
        stream.reset();
    }
    bench.case.check_steps(&mut stream, 0..20);
}
