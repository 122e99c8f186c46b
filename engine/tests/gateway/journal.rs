//! A journal replays to the bit, and a gateway that is killed goes on from it as if it never had been.

use std::collections::BTreeMap;
use std::fs;
use std::ops::ControlFlow;
use std::path::Path;
use std::time::Duration;

use attick::journal::Problem;
use attick::market::Kind;
use attick::{Checkpoint, Config, Engine, EngineError, Event, JournalEnd, Model, Recovered, replay_journal};
use rand::{Rng, SeedableRng};

use crate::child::{self, Child};
use crate::support::*;

const SYMBOLS: u32 = 3;

fn models() -> [Model; 3] {
    [model(1, TOP), model(2, DEEPER), window_model(3, TOP, 0)]
}

fn journalled(config: Config, folder: &Path) -> Config {
    Config { journal: Some(folder.join("journal")), ..config }
}

/// What a replay gave, none of which differed from what was published.
struct Replayed {
    by_model: BTreeMap<u32, BySymbol>,
    compared: usize,
    end: JournalEnd,
}

fn replay(folder: &Path, models: &[Model], checkpoint: Option<&Checkpoint>) -> Result<Replayed, EngineError> {
    let mut by_model = BTreeMap::<u32, BySymbol>::new();
    let mut compared = 0;
    let end = replay_journal(&folder.join("journal"), models, checkpoint, |tick| {
        let prediction = tick.prediction;
        assert!(!tick.differs(), "{prediction:?}, {:?}", tick.published);
        assert_eq!(tick.symbol, format!("S{}", prediction.symbol));
        compared += usize::from(tick.published.is_some());
        let outputs = prediction.outputs.iter().map(|&output| output.into()).collect();
        let ticks = by_model.entry(tick.served).or_default().entry(prediction.symbol).or_default();
        ticks.push(Tick { status: prediction.status, model_version: prediction.model_version, outputs });
        ControlFlow::Continue(())
    })?;
    Ok(Replayed { by_model, compared, end: end.unwrap() })
}

#[test]
fn a_day_of_batches_swaps_and_operations_replays_to_the_bit() {
    let models = models();
    let events = simulate(SYMBOLS, 900);
    for config in [inline(), Config { newest_only: true, ..threaded() }] {
        let folder = tempfile::tempdir().unwrap();
        let checkpoint = folder.path().join("checkpoint");
        let (mut engine, mut first) = start(&models[0], journalled(config, folder.path()), SYMBOLS);
        let control = engine.control().clone();
        let mut second = control.add_model(&models[2], None).unwrap().subscribe().unwrap();
        let saved = engine.save(1).unwrap();
        for (round, backlog) in events.chunks(events.len().div_ceil(30)).enumerate() {
            feed(&mut engine, backlog);
            match round {
                3 => control.restore(1, &saved).unwrap(),
                5 => control.swap_on_trial(&models[1]).unwrap(),
                8 => engine.checkpoint(&checkpoint).unwrap(),
                12 => control.roll_back().unwrap(),
                15 => control.reset_symbol(2).unwrap(),
                18 => eventually(|| engine.flush().is_ok() && control.swap(&models[1]).is_ok()),
                // A book refuses it, and publishes a gap at once.
                25 => _ = engine.on_event(&Event { size: -1.0, ..Event::new(Kind::Add, 0, 0).more() }),
                _ => {}
            }
        }
        control.remove_symbol(0).unwrap();
        drop(engine);

        let live = BTreeMap::from([(0, published(&mut first)), (1, published(&mut second))]);
        assert_eq!(live[&0][&1].last().unwrap().model_version, models[1].version());
        let whole = replay(folder.path(), &models, None).unwrap();
        assert_eq!(whole.by_model, live);
        assert_eq!(whole.compared, live.values().flat_map(BTreeMap::values).map(Vec::len).sum::<usize>());
        assert_eq!(whole.end, JournalEnd { runs: 1, is_closed: true, unfinished_bytes: 0 });

        let later = replay(folder.path(), &models, Some(&Checkpoint::read(checkpoint).unwrap())).unwrap();
        assert!(0 < later.compared && later.compared < whole.compared);
        assert!(live[&0][&2].ends_with(&later.by_model[&0][&2]));
        let lacking = replay(folder.path(), &models[..2], None).err().unwrap();
        assert!(matches!(lacking, EngineError::MissingModel(version) if version == models[2].version()));
    }
}

const DAY_TICKS: u64 = 1500;
const SWAP_AT_INPUT: usize = 700;

/// Starts a gateway or takes it up again, and hands in the rest of the day. `between` runs after each
/// backlog.
fn trade(config: Config, checkpoint: Option<&Path>, mut between: impl FnMut(&mut Engine)) -> BySymbol {
    let models = models();
    let Recovered { mut engine, inputs, .. } = Engine::recover(&models, config, checkpoint).unwrap();
    let control = engine.control().clone();
    for name in
        (0..SYMBOLS).map(|symbol| format!("S{symbol}")).filter(|name| control.find_symbol(name).is_none())
    {
        control.add_symbol(&name).unwrap();
    }
    let mut subscriber = control.subscribe().unwrap();
    let events = simulate(SYMBOLS, DAY_TICKS);
    let mut next = inputs as usize;
    while next < events.len() {
        if next == SWAP_AT_INPUT && control.model().unwrap().version() != models[1].version() {
            control.swap(&models[1]).unwrap();
        }
        let end = (next + 1).next_multiple_of(10).min(events.len());
        feed(&mut engine, &events[next..end]);
        between(&mut engine);
        next = end;
    }
    drop(engine);
    if inputs == 0 { published(&mut subscriber) } else { BySymbol::new() }
}

/// The killed process: it takes one checkpoint after another.
fn trade_until_killed(config: Config, folder: &Path) {
    let checkpoint = folder.join("checkpoint");
    let mut pending = None;
    trade(journalled(config, folder), Some(&checkpoint), |engine| {
        if pending.is_none() {
            child::announce_ready();
        }
        if pending.as_ref().is_none_or(attick::PendingCheckpoint::is_done) {
            pending = Some(engine.control().checkpoint(&checkpoint).unwrap());
        }
        std::thread::sleep(Duration::from_millis(2));
    });
    child::announce_ready();
    fs::write(folder.join("ended"), "").unwrap();
}

fn kill_at_random_moments(config: Config) {
    const KILLS: u64 = 6;
    if let Some(folder) = child::role() {
        return trade_until_killed(config, &folder);
    }
    let folder = tempfile::tempdir().unwrap();
    let journal = folder.path().join("journal");
    let checkpoint = folder.path().join("checkpoint");
    let length = || fs::metadata(&journal).unwrap().len();
    let mut random = rand_pcg::Pcg64::seed_from_u64(1);
    for kill in 0..KILLS {
        let gateway = Child::start(folder.path());
        let start = length();
        let goal = start + random.random_range(5_000..50_000);
        eventually(|| length() > goal || folder.path().join("ended").exists());
        drop(gateway);
        // As if the disk had been behind: the journal stops in a block, perhaps before the last checkpoint.
        if kill % 2 == 1 {
            let file = fs::File::options().write(true).open(&journal).unwrap();
            file.set_len(random.random_range(start.min(length())..=length())).unwrap();
        }
    }
    let mut has_checkpointed = false;
    trade(journalled(config.clone(), folder.path()), Some(&checkpoint), |engine| {
        if !std::mem::replace(&mut has_checkpointed, true) {
            engine.checkpoint(&checkpoint).unwrap();
        }
    });

    let replayed = replay(folder.path(), &models(), None).unwrap();
    assert_eq!(replayed.by_model[&0], trade(config.clone(), None, |_| {}));
    assert_eq!(replayed.end.runs, KILLS + 1);
    assert!(replayed.compared as u64 > DAY_TICKS / 2);

    // With a checkpoint, a restart does not read what is before it.
    let mut bytes = fs::read(&journal).unwrap();
    bytes[1000] ^= 1;
    fs::write(&journal, bytes).unwrap();
    let recover =
        |checkpoint| Engine::recover(&models(), journalled(config.clone(), folder.path()), checkpoint);
    assert!(recover(None).err().unwrap().to_string().contains("damaged"));
    assert_eq!(recover(Some(&checkpoint)).unwrap().inputs as usize, simulate(SYMBOLS, DAY_TICKS).len());
}

#[test]
fn a_gateway_that_is_killed_at_random_moments_predicts_as_one_that_never_was() {
    kill_at_random_moments(inline());
}

#[test]
fn so_does_one_with_workers() {
    kill_at_random_moments(threaded());
}

fn limit_file_size(bytes: u64) {
    let limit = libc::rlimit { rlim_cur: bytes, rlim_max: libc::RLIM_INFINITY };
    // SAFETY: the pointer is to a live `rlimit`.
    assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_FSIZE, &limit) }, 0);
}

#[test]
fn ticks_go_on_while_the_disk_is_full_and_the_hole_is_recorded() {
    child::alone(|folder| {
        let models = models();
        let checkpoint = folder.join("checkpoint");
        let (mut engine, mut subscriber) = start(&models[0], journalled(inline(), folder), 1);
        let control = engine.control().clone();
        // Writes now fail, as they do when a disk fills. The writer's thread takes no signal for that.
        limit_file_size(100);
        feed(&mut engine, &quotes(0, 0..5));
        eventually(|| control.counters().journal_write_errors > 0);
        let filler = [Event::new(Kind::Nothing, 0, 4).more(); 10_000];
        while control.counters().journal_lost_records == 0 {
            feed(&mut engine, &filler);
        }
        feed(&mut engine, &quotes(0, 5..10));
        assert_eq!(published(&mut subscriber)[&0].len(), 10);

        limit_file_size(libc::RLIM_INFINITY);
        eventually(|| {
            let lost = control.counters().journal_lost_records;
            feed(&mut engine, &filler[..1]);
            control.counters().journal_lost_records == lost
        });
        engine.checkpoint(&checkpoint).unwrap();
        feed(&mut engine, &quotes(0, 10..30));
        drop(engine);
        let Err(EngineError::Journal(error)) = replay(folder, &models, None) else {
            panic!("no hole was found")
        };
        let lost = control.counters().journal_lost_records;
        assert!(matches!(error.problem, Problem::Hole { records, .. } if records == lost), "{error}");
        assert_eq!(
            replay(folder, &models, Some(&Checkpoint::read(checkpoint).unwrap())).unwrap().compared,
            20
        );
    });
}

#[test]
fn a_journal_goes_on_from_a_checkpoint_of_its_own_and_from_no_other() {
    let models = models();
    let [yesterday, today] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let checkpoint = yesterday.path().join("checkpoint");
    let recover =
        |folder: &Path, checkpoint| Engine::recover(&models, journalled(inline(), folder), checkpoint);
    let (mut engine, _) = start(&models[0], journalled(inline(), yesterday.path()), 1);
    feed(&mut engine, &quotes(0, 0..20));
    engine.checkpoint(&checkpoint).unwrap();
    assert!(recover(yesterday.path(), None).err().unwrap().to_string().contains("another engine"));
    drop(engine);

    // A checkpoint that is left over from another day is taken up only when that is asked for.
    let refusal = recover(today.path(), Some(&checkpoint)).err().unwrap().to_string();
    assert!(refusal.contains("Put that journal back"), "{refusal}");
    let config = journalled(inline(), today.path());
    feed(
        &mut Engine::resume(&models, config, &Checkpoint::read(&checkpoint).unwrap()).unwrap(),
        &quotes(0, 20..25),
    );
    feed(&mut recover(today.path(), Some(&checkpoint)).unwrap().engine, &quotes(0, 25..30));
    let replayed = replay(today.path(), &models, Some(&Checkpoint::read(&checkpoint).unwrap())).unwrap();
    assert_agree(&replayed.by_model[&0][&0], &expected(&models[0], &quotes(0, 0..30), 0)[20..]);
    assert!(recover(today.path(), None).err().unwrap().to_string().contains("give that checkpoint"));

    let foreign = today.path().join("checkpoint");
    start(&models[0], inline(), 1).0.checkpoint(&foreign).unwrap();
    assert!(
        recover(today.path(), Some(&foreign)).err().unwrap().to_string().contains("expected a checkpoint")
    );
}
