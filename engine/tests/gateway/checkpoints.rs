//! A checkpoint, taken while ticks flow, gives an engine that goes on exactly like one that never stopped.

use std::fs;

use attick::market::{Kind, PRICE_SCALE, Side};
use attick::{Checkpoint, Config, Control, Engine, EngineError, Event, Model, Receipt, Status, Subscriber};
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64;

use crate::support::*;

const FLOWS: &str = r#"{"levels": 2, "columns": ["levels", "mid_return", "trade_flow", "add_flow"],
    "decays": ["1ms"], "extra": ["position"], "scaling": {"moving": {"half_life": 50, "warm_up": 3}}}"#;
const PAIR: &str = r#"{"levels": 1, "columns": ["levels", "trade_flow"], "basket": ["S0", "S2"]}"#;

/// One thing that a gateway does.
#[derive(Clone, Copy)]
enum Action {
    Event(Event),
    /// On the first model's handle.
    Operation(fn(&Control, &[Model])),
}

/// Simulated events with a halt, a gap, and one operation after another among them.
fn day() -> Vec<Action> {
    let extras = (0..3).map(|symbol| Event::extra(symbol, 0, "position", symbol.into()));
    let mut actions: Vec<_> = extras.chain(simulate(3, 500)).map(Action::Event).collect();
    let interruptions = [
        Action::Operation(|control, models| control.swap_on_trial(&models[1]).unwrap()),
        Action::Event(Event::new(Kind::Halt, 1, 0)),
        Action::Operation(|control, _| control.reset_symbol(0).unwrap()),
        Action::Operation(|control, _| control.roll_back().unwrap()),
        Action::Event(Event::new(Kind::Resume, 1, 0)),
        Action::Operation(|control, models| control.swap(&models[2]).unwrap()),
        Action::Event(Event::new(Kind::Gap, 1, 0)),
        Action::Operation(|control, _| {
            control.remove_symbol(control.add_symbol("VISITOR").unwrap()).unwrap()
        }),
    ];
    // The simulator begins with each book's snapshot.
    let spacing = 55;
    let first = actions.len() - spacing * (interruptions.len() + 1);
    for (index, action) in interruptions.into_iter().enumerate() {
        actions.insert(first + spacing * index, action);
    }
    actions
}

fn act(engine: &mut Engine, models: &[Model], actions: &[Action]) {
    for action in actions {
        match action {
            Action::Event(event) => feed(engine, &[*event]),
            Action::Operation(operate) => operate(engine.control(), models),
        }
    }
}

fn subscribe_to_all(engine: &Engine) -> Vec<Subscriber> {
    engine.control().models().unwrap().iter().map(|handle| handle.subscribe().unwrap()).collect()
}

#[test]
fn from_any_instant_a_resumed_engine_gives_the_bits_of_one_that_never_stopped() {
    let models =
        [recurrent_model(FLOWS), model(1, Some(FLOWS)), window_model(2, DEEPER, 0), model(3, Some(PAIR))];
    let actions = day();
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("checkpoint");
    let begin = || {
        let (engine, _) = start(&models[0], inline(), 3);
        engine.control().add_model(&models[3], None).unwrap();
        (subscribe_to_all(&engine), engine)
    };
    let (mut subscribers, mut engine) = begin();
    act(&mut engine, &models, &actions);
    let want: Vec<_> = subscribers.iter_mut().map(published).collect();
    assert!(want.iter().all(|topic| topic[&0].last().unwrap().status == Status::Ok));

    let mut random = Pcg64::seed_from_u64(1);
    for stretch in 0..actions.len() / 40 {
        let (before, after) = actions.split_at(40 * stretch + random.random_range(0..40));
        let (mut subscribers, mut engine) = begin();
        act(&mut engine, &models, before);
        let earlier: Vec<_> = subscribers.iter_mut().map(published).collect();
        let pending = engine.control().checkpoint(&path).unwrap();
        // The copy is made under these, and must show none of them. A new swap would have to wait for it.
        let is_event = |action: &&Action| matches!(action, Action::Event(_));
        act(&mut engine, &models, &after.iter().filter(is_event).take(30).copied().collect::<Vec<_>>());
        engine.control().reset_symbol(1).unwrap();
        engine.control().remove_symbol(2).unwrap();
        drop(engine);
        pending.wait().unwrap();

        let mut engine = Engine::resume(&models, inline(), &Checkpoint::read(&path).unwrap()).unwrap();
        let mut subscribers = subscribe_to_all(&engine);
        act(&mut engine, &models, after);
        for ((earlier, subscriber), want) in earlier.into_iter().zip(&mut subscribers).zip(&want) {
            assert!(published_after(earlier, subscriber) == *want, "cut after {} actions", before.len());
        }
    }
}

#[test]
fn workers_copy_unasked_and_a_checkpoint_moves_between_any_numbers_of_them() {
    let models = [model(1, DEEPER)];
    let events = simulate(4, 400);
    let (morning, afternoon) = events.split_at(events.len() - 200);
    let file = tempfile::NamedTempFile::new().unwrap();
    for (first, second) in [(threaded(), inline()), (inline(), threaded())] {
        let (mut engine, mut subscriber) = start(&models[0], first, 5);
        engine.control().remove_symbol(4).unwrap();
        let visitor = engine.control().add_symbol("VISITOR").unwrap();
        engine.control().remove_symbol(visitor).unwrap();
        for (event, tag) in morning.iter().zip(1..) {
            engine.push_event_with(event, Receipt { received_ns: 0, tag }).unwrap();
        }
        engine.checkpoint(&file).unwrap();
        drop(engine);
        let earlier = published(&mut subscriber);
        let old_run = subscriber.newest(0).unwrap().run;

        let checkpoint = Checkpoint::read(&file).unwrap();
        assert_eq!((checkpoint.run(), checkpoint.model_versions()), (old_run, vec![models[0].version()]));
        let mut engine =
            Engine::resume(&models, Config { max_symbols: None, ..second }, &checkpoint).unwrap();
        let last_of =
            |symbol| morning.iter().rposition(|event| event.symbol == symbol).map(|at| at as u64 + 1);
        assert!((0..5).all(|symbol| engine.last_tag(symbol) == last_of(symbol)));
        assert_eq!(engine.control().find_symbol("S3"), Some(3));
        assert!(engine.control().add_symbol("VISITOR").unwrap() > visitor);
        let mut subscriber = engine.control().subscribe().unwrap();
        feed(&mut engine, afternoon);
        drop(engine);
        let got = published_after(earlier, &mut subscriber);
        (0..4).for_each(|symbol| assert_agree(&got[&symbol], &expected(&models[0], &events, symbol)));
        assert!(subscriber.newest(0).unwrap().run != old_run);
    }
}

#[test]
fn idle_calls_finish_a_checkpoint_even_of_a_book_that_has_outgrown_its_room() {
    let models = [model(1, TOP)];
    let file = tempfile::NamedTempFile::new().unwrap();
    let order = |id| Event::add(0, 0, id, Side::Bid, id as i64 * PRICE_SCALE, 1.0).more();
    let (mut engine, _) = start(&models[0], inline(), 1);
    feed(&mut engine, &(1..=1000).map(order).collect::<Vec<_>>());
    let pending = engine.control().checkpoint(&file).unwrap();
    assert!(matches!(engine.control().checkpoint(&file), Err(EngineError::CheckpointUnderWay)));
    eventually(|| {
        (0..100).for_each(|_| engine.keep_warm());
        pending.is_done()
    });
    pending.wait().unwrap();

    // Here the orders are still in the worker's queue when the room is made.
    let (mut engine, _) = start(&models[0], threaded(), 2);
    let backlog = quotes(0, 0..3000).into_iter().chain([Event::clear(0, 3000)]).chain((1..=1000).map(order));
    feed(&mut engine, &backlog.collect::<Vec<_>>());
    let other = tempfile::NamedTempFile::new().unwrap();
    engine.control().checkpoint(&other).unwrap().wait().unwrap();
    for file in [file, other] {
        let engine = Engine::resume(&models, inline(), &Checkpoint::read(&file).unwrap()).unwrap();
        assert_eq!(engine.book(0).unwrap().bids.len(), 1000);
    }
}

#[test]
fn any_flipped_bit_or_truncation_of_a_checkpoint_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("checkpoint");
    let (mut engine, _) = start(&Model::from_bytes(&tiny_model_bytes()).unwrap(), inline(), 1);
    feed(&mut engine, &quotes(0, 0..5));
    engine.checkpoint(&path).unwrap();
    let clean = fs::read(&path).unwrap();
    for bytes in damaged(&clean).chain([[&clean[..], &[0]].concat()]) {
        fs::remove_file(&path).unwrap();
        fs::write(&path, bytes).unwrap();
        assert!(Checkpoint::read(&path).err().unwrap().to_string().starts_with(path.to_str().unwrap()));
    }
}

#[test]
fn a_checkpoint_that_has_been_read_outlasts_its_file_and_never_takes_the_bytes_of_another() {
    let models = [model(1, TOP)];
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("checkpoint");
    let (mut engine, _) = start(&models[0], inline(), 1);
    feed(&mut engine, &quotes(0, 0..20));
    engine.checkpoint(&path).unwrap();
    let earlier = Checkpoint::read(&path).unwrap();
    feed(&mut engine, &quotes(0, 20..30));
    let expected = engine.answer().unwrap().prediction.outputs.to_vec();
    engine.checkpoint(&path).unwrap();
    let mut resumed = Engine::resume(&models, inline(), &earlier).unwrap();
    feed(&mut resumed, &quotes(0, 20..30));
    assert_eq!(resumed.answer().unwrap().prediction.outputs, expected);

    let later = Checkpoint::read(&path).unwrap();
    let mut bytes = fs::read(&path).unwrap();
    let last_number = bytes.len() - size_of::<u64>() - 1;
    bytes[last_number] ^= 1;
    fs::write(&path, bytes).unwrap();
    assert!(Engine::resume(&models, inline(), &later).err().unwrap().to_string().contains("damaged"));
}

#[test]
fn a_checkpoint_replaces_no_other_file_and_says_what_resuming_lacks() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("notes");
    let models = [model(1, TOP)];
    let (mut engine, _) = start(&models[0], inline(), 1);
    fs::write(&path, "mine").unwrap();
    assert!(matches!(engine.checkpoint(&path), Err(EngineError::File { .. })));
    assert_eq!(fs::read(&path).unwrap(), b"mine");
    assert!(Checkpoint::read(&path).err().unwrap().to_string().contains("another kind of file"));

    let path = folder.path().join("checkpoint");
    (0..2).for_each(|_| engine.checkpoint(&path).unwrap());
    let checkpoint = Checkpoint::read(&path).unwrap();
    let lacking = Engine::resume(&[model(2, TOP)], inline(), &checkpoint);
    assert!(matches!(lacking, Err(EngineError::MissingModel(version)) if version == models[0].version()));
    let larger = Engine::resume(&models, Config { max_symbols: Some(9), ..inline() }, &checkpoint);
    assert!(matches!(larger, Err(EngineError::OtherSetting { expected: 5, found: 9, .. })));
}
