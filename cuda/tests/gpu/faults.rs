//! A card that stalls or is lost gives an error, never a hang or an old answer. Only the emulator can be made to.

use crate::support::{CLUSTER, Case, TEAMS, mixed_graph, options};
use attick_cuda::{Condition, Emulator, Error, Fault, Options, Runner, Stream, Team};
use quanta::{Clock, Mock};
use std::sync::Arc;
use std::time::Duration;

/// A runner whose deadlines pass only when the test says so.
struct Bench {
    emulator: Emulator,
    time: Arc<Mock>,
    case: Case,
}

impl Bench {
    fn new(team: Team, streams: usize) -> (Self, Runner) {
        let (graph, emulator, (clock, time)) = (mixed_graph(), Emulator::default(), Clock::mock());
        let runner = emulator.runner(&graph, &Options { clock, ..options(team, streams) }).unwrap();
        (Self { emulator, time, case: Case::new(&graph, 0, 30) }, runner)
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

    /// The fault from a step or a run of some ticks, which must leave no number that could pass for an answer.
    fn fault(&self, stream: &mut Stream, ticks: usize) -> Fault {
        let (position, mut out) = (stream.position(), vec![1.0; ticks * self.case.outputs]);
        let take = if ticks == 1 { Stream::step } else { Stream::run };
        let fault = take(stream, self.case.rows(30 - ticks..30), &mut out).unwrap_err();
        assert!(out.iter().all(|value| value.is_nan()));
        assert_eq!(stream.position(), position);
        fault
    }
}

#[test]
fn a_missed_deadline_lasts_until_a_reset_and_the_late_tick_does_no_harm() {
    for team in TEAMS {
        let (bench, runner) = Bench::new(team, 3);
        let [mut late, _other_team, mut bystander] = [(); 3].map(|()| runner.stream().unwrap());
        bench.case.check_steps(&mut late, 0..7);
        bench.case.check_steps(&mut bystander, 0..7);
        let state = late.state().unwrap();
        for ticks in [1, 3, 30] {
            bench.emulator.set(Condition::Stalled);
            assert_eq!(bench.while_time_passes(|| bench.fault(&mut late, ticks)), Fault::Deadline);
            late.reset();
            assert_eq!(bench.while_time_passes(|| bench.fault(&mut late, 1)), Fault::Deadline);
            bench.emulator.set(Condition::Working);
            assert_eq!(bench.fault(&mut late, 1), Fault::Deadline);
            assert!(matches!(late.state(), Err(Error::Fault(Fault::Deadline))));
            late.reset();
            bench.case.check_steps(&mut late, 0..9);
        }
        bench.case.check_steps(&mut bystander, 7..12);

        bench.emulator.set(Condition::Stalled);
        assert_eq!(bench.while_time_passes(|| bench.fault(&mut late, 1)), Fault::Deadline);
        bench.emulator.set(Condition::Working);
        late.restore(&state).unwrap();
        bench.case.check_steps(&mut late, 7..12);
    }
}

#[test]
fn slots_with_late_ticks_can_be_given_to_new_streams() {
    let (bench, runner) = Bench::new(Team::ONE_BLOCK, 8);
    let streams: Vec<_> = (0..8).map(|_| runner.stream().unwrap()).collect();
    bench.emulator.set(Condition::Stalled);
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
        bench.emulator.set(Condition::Working);
    });
}

/// The clock stands still here, so it is the loss that ends each wait.
#[test]
fn a_lost_card_fails_everything_at_once_and_for_good() {
    for (team, ticks) in TEAMS.into_iter().zip([1, 30, 1]) {
        let (bench, runner) = Bench::new(team, 2);
        let mut stream = runner.stream().unwrap();
        bench.case.check_steps(&mut stream, 0..5);
        let state = stream.state().unwrap();
        bench.emulator.set(Condition::Stalled);
        std::thread::scope(|scope| {
            let waiting = scope.spawn(|| bench.fault(&mut stream, ticks));
            bench.emulator.set(Condition::Lost);
            assert_eq!(waiting.join().unwrap(), Fault::Lost);
        });
        stream.reset();
        assert!(matches!(stream.state(), Err(Error::Fault(Fault::Lost))));
        assert!(matches!(stream.restore(&state), Err(Error::Fault(Fault::Lost))));
        assert!(matches!(runner.stream(), Err(Error::Fault(Fault::Lost))));
        assert_eq!(bench.fault(&mut stream, 1), Fault::Lost);
        drop((stream, runner));
        assert_eq!(bench.emulator.memory_bytes(), 0);
    }
}

#[test]
fn a_runner_on_a_stalled_card_can_be_dropped_but_not_made() {
    let (bench, runner) = Bench::new(CLUSTER, 1);
    bench.emulator.set(Condition::Stalled);
    bench.while_time_passes(|| drop(runner));
    assert!(bench.emulator.memory_bytes() > 0, "a running kernel's memory must not be freed");

    let options = Options { deadline: Duration::from_millis(10), ..options(CLUSTER, 1) };
    assert!(matches!(bench.emulator.runner(&mixed_graph(), &options), Err(Error::Fault(Fault::Deadline))));
    bench.emulator.set(Condition::Lost);
}
