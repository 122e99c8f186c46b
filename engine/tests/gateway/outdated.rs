//! No reader is left with an `ok` that no longer holds: after a refused event, a lost one, a reset or a
//! removal.

use attick::market::{Kind, PRICE_SCALE, Side};
use attick::{Config, Device, Engine, Event, Options, Received, Status, Subscriber, TickError};

use crate::support::*;

const DAY_NS: i64 = 86_400_000_000_000;

/// Waits until the engine has published `ticks` ticks in all.
fn await_ticks(engine: &Engine, ticks: u64) {
    eventually(|| engine.control().counters().all_ticks() == ticks);
}

fn newest_status(subscriber: &mut Subscriber, symbol: u32) -> Option<Status> {
    subscriber.newest(symbol).map(|newest| newest.status)
}

/// An engine whose only symbol has had 20 ticks, and is `ok`.
fn warm(config: Config) -> (Engine, Subscriber) {
    let (mut engine, mut subscriber) = start(&model(1, TOP), config, 1);
    feed(&mut engine, &quotes(0, 0..20));
    await_ticks(&engine, 20);
    assert_eq!(newest_status(&mut subscriber, 0), Some(Status::Ok));
    (engine, subscriber)
}

#[test]
fn a_refused_event_publishes_a_gap_at_once() {
    let bad_size = Event::add(0, 77, 1, Side::Bid, PRICE_SCALE, -1.0);
    for config in [inline(), threaded()] {
        for event in [bad_size, bad_size.more()] {
            for hand_in in [Engine::on_event, Engine::push_event] {
                let (mut engine, mut subscriber) = warm(config.clone());
                let outcome = hand_in(&mut engine, &event);
                if config.worker_cores.is_empty() {
                    assert!(matches!(outcome, Err(TickError::Book(_))));
                } else {
                    await_ticks(&engine, 21);
                }
                let newest = subscriber.newest(0).unwrap();
                assert_eq!((newest.status, newest.sequence, newest.time_ns), (Status::Gap, 20, 77));
                let counters = engine.control().counters();
                assert_eq!((counters.refused_events, counters.anomalies.gaps), (1, 1));
            }
        }
    }
}

#[test]
fn a_pool_that_fills_in_a_snapshot_is_a_gap_until_the_next() {
    for config in [inline(), threaded()] {
        let (mut engine, mut subscriber) = warm(Config { max_orders: Some(16), ..config });
        engine.on_event(&Event::clear(0, 20).more()).unwrap();
        for order in 0..1000 {
            let _ = engine.on_event(&Event::add(0, 20, order, Side::Bid, PRICE_SCALE, 1.0).more());
        }
        eventually(|| newest_status(&mut subscriber, 0) == Some(Status::Gap));
        feed(&mut engine, &quotes(0, 21..22));
        drop(engine);
        assert_eq!(newest_status(&mut subscriber, 0), Some(Status::Warming));
    }
}

#[test]
fn a_reset_a_restore_or_a_removal_takes_the_newest_prediction_away_at_once() {
    let changes: [fn(&mut Engine); 3] = [
        |engine| engine.control().reset_symbol(0).unwrap(),
        |engine| {
            let saved = engine.save(0).unwrap();
            engine.control().restore(0, &saved).unwrap();
        },
        |engine| engine.control().remove_symbol(0).unwrap(),
    ];
    let afterwards = [Some(Status::Warming), Some(Status::Ok), None];
    for config in [inline(), threaded()] {
        for (change, status_afterwards) in changes.into_iter().zip(afterwards) {
            let folder = tempfile::tempdir().unwrap();
            let path = folder.path().join("ring");
            let (mut engine, _) = warm(Config { publish: Some(path.clone()), ..config.clone() });
            let mut subscriber = Subscriber::open(&path).unwrap();
            // This tick is from before the change, even if it is published after it.
            quotes(0, 20..21).iter().for_each(|event| engine.push_event(event).unwrap());
            change(&mut engine);
            assert_eq!(subscriber.newest(0), None);
            engine.flush().unwrap();
            await_ticks(&engine, 21);
            assert_eq!(subscriber.newest(0), None);
            quotes(0, 21..22).iter().for_each(|event| _ = engine.on_event(event));
            drop(engine);
            assert_eq!(newest_status(&mut subscriber, 0), status_afterwards);
        }
    }
}

#[test]
fn a_full_queue_takes_every_gap_and_keeps_its_place() {
    // The reference is slow enough for the queue to stay full.
    let options = Options { device: Device::Reference, ..Options::default() };
    let mut config = Config { queue_capacity: 2, options, ..threaded() };
    config.worker_cores.truncate(1);
    let (mut engine, mut subscriber) = start(&model(1, TOP), config, 3);
    let control = engine.control().clone();
    let mut visitors = Vec::new();
    for round in 0..10 {
        feed(&mut engine, &quotes(0, 0..20));
        while engine.on_event(&Event::new(Kind::Nothing, 0, 20)).is_ok() {}
        for symbol in (0..3).cycle().take(300) {
            engine.on_event(&Event::new(Kind::Gap, symbol, 20).more()).unwrap();
            engine.on_event(&Event::new(Kind::Gap, symbol, 20)).unwrap();
        }
        // Symbols that take turns in one seat each need their own gap.
        while visitors.len() < 30 * (round + 1)
            && let Ok(visitor) = control.add_symbol("VISITOR")
        {
            engine.on_event(&Event::new(Kind::Gap, visitor, 20)).unwrap();
            visitors.push(visitor);
            eventually(|| control.remove_symbol(visitor).is_ok());
        }
        for symbol in 0..3 {
            eventually(|| newest_status(&mut subscriber, symbol) == Some(Status::Gap));
        }
    }
    drop(engine);
    let got = published(&mut subscriber);
    assert!(visitors.iter().all(|visitor| got[visitor][0].status == Status::Gap));
    let mut statuses: Vec<_> = got[&0].iter().map(|tick| tick.status).collect();
    statuses.dedup();
    assert_eq!(statuses, [Status::Warming, Status::Ok, Status::Gap].repeat(10));
}

#[test]
fn a_halt_whose_end_may_have_been_lost_ends_with_the_next_snapshot() {
    let bad_size = Event::level(0, 20, Side::Bid, PRICE_SCALE, f64::NAN);
    let [halt, gap] = [Kind::Halt, Kind::Gap].map(|kind| Event::new(kind, 0, 20));
    // A halt that comes in the gap is news, and a refused level cannot have been a resume.
    let cases =
        [([halt, gap], Status::Ok), ([gap, halt], Status::Halted), ([halt, bad_size], Status::Halted)];
    for config in [inline(), threaded()] {
        for (events, status) in cases {
            let (mut engine, mut subscriber) = warm(config.clone());
            events.iter().for_each(|event| _ = engine.on_event(event));
            feed(&mut engine, &quotes(0, 21..40));
            drop(engine);
            assert_eq!(newest_status(&mut subscriber, 0), Some(status));
        }
    }
}

#[test]
fn unread_predictions_of_removed_symbols_keep_their_names() {
    for config in [inline(), threaded()] {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("ring");
        let config =
            Config { max_symbols: Some(1), ring_capacity: 2048, publish: Some(path.clone()), ..config };
        let (mut engine, inside) = start(&model(1, None), config, 0);
        let outside = Subscriber::open(&path).unwrap();
        let control = engine.control().clone();
        for number in 0..2048 {
            let mut added = Err(attick::EngineError::Busy);
            eventually(|| {
                added = control.add_symbol(&format!("OPTION{number}"));
                added.is_ok()
            });
            let symbol = added.unwrap();
            engine.on_row(symbol, number, &[0.0; 4]).unwrap();
            eventually(|| control.remove_symbol(symbol).is_ok());
        }
        drop(engine);
        for mut subscriber in [inside, outside] {
            for number in 0..2048 {
                let Received::Prediction(prediction) = subscriber.poll() else {
                    panic!("{number} is missing")
                };
                let symbol = prediction.symbol;
                assert_eq!(subscriber.symbol_label(symbol), format!("OPTION{number}"));
            }
            assert_eq!((subscriber.symbols().count(), subscriber.symbol_name(5000)), (0, None));
        }
    }
}

#[test]
fn a_ready_row_keeps_its_status_and_a_new_day_starts_the_model_again() {
    let model = model(1, None);
    let rows = model.random_rows(0, 20);
    let day = answers(&model, &rows);
    let partial_day =
        day.iter().map(|tick| Tick { status: tick.status.max(Status::Partial), ..tick.clone() });
    let want = [&day[..], &[unanswered(&model, Status::Invalid)], &partial_day.collect::<Vec<_>>()].concat();
    for config in [inline(), threaded()] {
        let (mut engine, mut subscriber) = start(&model, config, 1);
        rows.chunks(4).for_each(|row| engine.push_row(0, DAY_NS - 1, row).unwrap());
        // The second day's first row does not reach the model.
        engine.push_row(0, 1, &[f32::NAN; 4]).unwrap();
        rows.chunks(4).for_each(|row| engine.push_partial_row(0, 2, row).unwrap());
        drop(engine);
        assert_agree(&published(&mut subscriber)[&0], &want);
    }
}

#[test]
fn a_model_that_reads_deeper_than_the_declared_feed_is_refused() {
    let deep = model(2, Some(r#"{"levels": 10}"#));
    let reads_the_top = model(3, Some(r#"{"levels": 10, "columns": ["spread"]}"#));
    let needs = [&deep, &reads_the_top, &model(1, None)].map(attick::Model::levels_needed);
    assert_eq!(needs, [Some(10), Some(1), None]);

    let with_levels = |levels| Config { feed_levels: Some(levels), ..inline() };
    let problem = "expected the 10 levels that the model's features need, found a feed of 1";
    assert_eq!(Engine::new(&deep, with_levels(1)).err().unwrap().to_string(), problem);
    Engine::new(&deep, with_levels(10)).unwrap();
    let (engine, _) = warm(with_levels(1));
    assert_eq!(engine.control().swap(&deep).unwrap_err().to_string(), problem);
    engine.control().swap(&reads_the_top).unwrap();
}

#[test]
fn a_book_that_is_known_to_one_level_is_partial_for_a_model_that_reads_two() {
    for (recipe, status) in [(TOP, Status::Ok), (DEEPER, Status::Partial)] {
        let (mut engine, mut subscriber) = start(&model(1, recipe), inline(), 1);
        feed(&mut engine, &quotes(0, 0..21));
        engine.on_event(&Event::known_to(0, 21, Side::Bid, 106 * PRICE_SCALE)).unwrap();
        assert_eq!(newest_status(&mut subscriber, 0), Some(status));
    }
}
