//! A gateway that forks: the child gets errors and never hangs, and the parent and its readers notice
//! nothing.

use std::fs;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use attick::{
    Config, Engine, EngineError, Model, Options, Received, Shadow, Status, StepError, Subscriber, TickError,
    Writer,
};
use attick_models::testing::{Transformer, model_file};

use crate::child::{self, Child};
use crate::support::*;

/// Only turns a hang into a failure.
const CHILD_SECONDS: u32 = 120;

/// A forked child.
struct Fork(libc::pid_t);

impl Fork {
    /// The parent keeps `inherited`, and the child gives its copy to `body`.
    fn start<T>(inherited: T, body: impl FnOnce(T)) -> (Self, T) {
        // SAFETY: no other thread of the test holds a lock that the child needs, apart from attick's own.
        let id = unsafe { libc::fork() };
        assert!(id >= 0);
        if id > 0 {
            return (Self(id), inherited);
        }
        // SAFETY: the call takes only a number.
        unsafe { libc::alarm(CHILD_SECONDS) };
        let failed = catch_unwind(AssertUnwindSafe(|| body(inherited))).is_err();
        // SAFETY: ending the process at once leaves nothing to go wrong.
        unsafe { libc::_exit(failed.into()) }
    }

    fn assert_succeeds(self) {
        let mut status = 0;
        // SAFETY: the pointer is to a live integer, and the id is that of our own child.
        assert_eq!(unsafe { libc::waitpid(self.0, &mut status, 0) }, self.0);
        assert_eq!(status, 0);
    }
}

fn publishing(folder: &Path, config: Config) -> Config {
    Config { publish: Some(folder.join("ring")), ..config }
}

/// `None`, with a word that the test is skipped, on a machine with one core.
fn two_threads() -> Option<(Model, Options)> {
    if attick_process::allowed_cores().len() < 2 {
        attick_testing::skip("this needs two cores");
        return None;
    }
    let graph = Transformer { inputs: 4, ..Transformer::new(128, 4, 1, 256, 4) }.graph(0);
    let model = Model::from_file(&model_file(graph, TOP)).unwrap();
    let options = Options { threads: 2, ..Options::default() };
    assert_eq!(model.runner(options).unwrap().cpu().unwrap().plan.workers, 2);
    Some((model, options))
}

#[test]
fn an_engine_fails_in_a_child_whose_exit_closes_nothing() {
    child::alone(|folder| {
        let shadowed = Config { shadow: Some(Shadow::default()), ..inline() };
        let mut cases = [inline(), threaded(), shadowed].map(|config| (model(1, TOP), config)).to_vec();
        cases.extend(two_threads().map(|(model, options)| (model, Config { options, ..inline() })));
        for (model, config) in cases {
            let (mut engine, mut inside) = start(&model, publishing(folder, config.clone()), 1);
            let mut outside = Subscriber::open(folder.join("ring")).unwrap();
            let events = quotes(0, 0..40);
            let (before, after) = events.split_at(3 * 20);
            // These ticks are not flushed, so the child has them too.
            before.iter().for_each(|event| engine.push_event(event).unwrap());

            let (fork, mut engine) = Fork::start(engine, |mut engine| {
                let control = engine.control().clone();
                assert!(matches!(engine.on_event(&after[0]), Err(TickError::Forked)));
                assert!(matches!(engine.on_row(0, 0, &[0.0; 4]), Err(TickError::Forked)));
                assert!(matches!(engine.flush(), Err(TickError::Forked)));
                assert!(matches!(engine.save(0), Err(EngineError::Forked)));
                assert!(matches!(control.add_symbol("A"), Err(EngineError::Forked)));
                assert!(matches!(control.swap(&model), Err(EngineError::Forked)));
                assert!(!engine.work_ahead() && control.counters().all_ticks() <= 20);
                drop((engine, control));

                let (mut own, mut subscriber) = start(&model, config.clone(), 1);
                feed(&mut own, &events);
                drop(own);
                assert_agree(&published(&mut subscriber)[&0], &expected(&model, &events, 0));
            });
            fork.assert_succeeds();

            assert_eq!([inside.writer(), outside.writer()], [Writer::Running; 2]);
            let second_writer = Engine::new(&model, publishing(folder, inline()));
            assert!(second_writer.err().unwrap().to_string().contains("another writer"));
            feed(&mut engine, after);
            drop(engine);
            assert_agree(&published(&mut outside)[&0], &expected(&model, &events, 0));
            assert_eq!(outside.writer(), Writer::Closed);
        }
    });
}

#[test]
fn a_bare_stream_goes_on_in_a_child_unless_it_needs_helper_threads() {
    child::alone(|_| {
        let Some((model, options)) = two_threads() else { return };
        let rows = model.random_rows(0, 2);
        let mut streams =
            [Options::default(), options].map(|options| model.runner(options).unwrap().stream().unwrap());
        streams.iter_mut().for_each(|stream| stream.skip(&rows[..4]).unwrap());
        let right = model.reference(&rows).unwrap();
        let goes_on = |stream: &mut attick::Stream| {
            attick::compare(stream.step(&rows[4..]).unwrap(), &right[3..], 1).passed()
        };

        let (fork, mut streams) = Fork::start(streams, |[mut plain, mut shared]| {
            assert!(goes_on(&mut plain));
            assert_eq!(shared.step(&rows[4..]), Err(StepError::Forked));
            assert_eq!(shared.run(&rows, &mut [0.0; 6]), Err(StepError::Forked));
        });
        fork.assert_succeeds();
        assert!(streams.iter_mut().all(goes_on));
    });
}

#[test]
fn a_child_finds_no_old_prediction_in_a_ring_that_has_no_file() {
    child::alone(|_| {
        let (mut engine, subscriber) = start(&model(1, TOP), inline(), 1);
        feed(&mut engine, &quotes(0, 0..20));
        let (fork, mut subscriber) = Fork::start(subscriber, |mut subscriber| {
            assert_eq!(subscriber.newest(0), None);
            assert_eq!(subscriber.poll(), Received::Empty);
            assert_eq!(subscriber.writer(), Writer::Closed);
        });
        fork.assert_succeeds();
        assert_eq!(subscriber.newest(0).unwrap().status, Status::Ok);
    });
}

#[test]
fn a_killed_writer_has_died_though_its_child_lives() {
    if let Some(folder) = child::role() {
        let (_engine, subscriber) = start(&model(1, TOP), publishing(&folder, inline()), 1);
        Fork::start(subscriber, |mut subscriber| {
            assert_eq!(subscriber.writer(), Writer::Running);
            fs::write(folder.join("forked"), "").unwrap();
            eventually(|| subscriber.writer() == Writer::Died);
            fs::write(folder.join("seen"), "").unwrap();
            eventually(|| !folder.exists());
        });
        eventually(|| folder.join("forked").exists());
        child::announce_ready();
        return eventually(|| !folder.exists());
    }
    let folder = tempfile::tempdir().unwrap();
    let writer = Child::start(folder.path());
    let mut subscriber = Subscriber::open(folder.path().join("ring")).unwrap();
    assert_eq!(subscriber.writer(), Writer::Running);
    drop(writer);
    assert_eq!(subscriber.writer(), Writer::Died);
    eventually(|| folder.path().join("seen").exists());
    let _next = start(&model(1, TOP), publishing(folder.path(), inline()), 1);
    assert_eq!(subscriber.writer(), Writer::Restarted);
}

/// The page faults of this thread, or of the whole process, during `work` just after a fork.
fn faults_after_a_fork(whose: libc::c_int, work: impl FnOnce()) -> i64 {
    let faults = || {
        // SAFETY: the counts are integers.
        let mut usage: libc::rusage = unsafe { std::mem::zeroed() };
        // SAFETY: the pointer is to a live `rusage`.
        assert_eq!(unsafe { libc::getrusage(whose, &mut usage) }, 0);
        usage.ru_minflt
    };
    Fork::start((), drop).0.assert_succeeds();
    let before = faults();
    work();
    faults() - before
}

#[test]
fn the_parents_ticks_take_no_page_faults_after_a_fork() {
    const SYMBOLS: u32 = 200;
    /// The kernel also moves pages for reasons of its own. Each symbol's state alone takes more than one.
    const STRAY_FAULTS: i64 = 3;
    child::alone(|folder| {
        let mut plain_memory = vec![1_u8; 1 << 20];
        let planted =
            faults_after_a_fork(libc::RUSAGE_THREAD, || std::hint::black_box(&mut plain_memory).fill(2));
        assert!(planted > STRAY_FAULTS, "the count works");

        let scaled = r#"{"levels": 2, "scaling": {"moving": {"half_life": 20, "warm_up": 10}}}"#;
        let long_memory = Transformer { inputs: 4, ..Transformer::new(16, 2, 1, 16, 512) };
        let mut cases = vec![
            (model(1, Some(scaled)), inline()),
            (model(1, TOP), publishing(folder, Config { shadow: Some(Shadow::default()), ..inline() })),
            (model(1, TOP), Config { queue_capacity: 1024, ..threaded() }),
            (window_model(1, TOP, 0), inline()),
            (Model::from_file(&model_file(long_memory.graph(0), TOP)).unwrap(), inline()),
        ];
        cases.extend(two_threads().map(|(model, options)| (model, Config { options, ..inline() })));
        let events = simulate(SYMBOLS, 1500);
        for (case, (model, config)) in cases.into_iter().enumerate() {
            // The shadow check's thread allocates, but no tick waits for it.
            let whose = if config.shadow.is_some() { libc::RUSAGE_THREAD } else { libc::RUSAGE_SELF };
            let config =
                Config { max_symbols: Some(SYMBOLS as usize), max_orders: None, max_levels: None, ..config };
            let (mut engine, _) = start(&model, config, SYMBOLS);
            feed(&mut engine, &events);
            eventually(|| engine.control().counters().all_ticks() == 1500);
            // The events far outnumber a queue's slots, so workers have handled most when the last is taken.
            let faults = faults_after_a_fork(whose, || feed(&mut engine, &events));
            assert!(faults <= STRAY_FAULTS, "case {case}: {faults} faults");
        }
    });
}
