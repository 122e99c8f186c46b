//! Every tick gets the reference's answer and the right status, however it is handed in.

use std::time::Duration;

use attick::market::{Kind, PRICE_SCALE, Side};
use attick::predictions::now_ns;
use attick::{Config, Device, Event, Options, Shadow, Status, TickError};

use crate::support::*;

/// A simulated day in which symbol 0 is halted, and later loses updates and gets a new snapshot.
fn troubled_day() -> Vec<Event> {
    let mut events = simulate(3, 1500);
    events.extend(
        [Kind::Halt, Kind::Nothing, Kind::Resume, Kind::Gap, Kind::Nothing]
            .map(|kind| Event::new(kind, 0, 0)),
    );
    events.extend(simulate(1, 200));
    events.push(Event::add(0, 0, u64::MAX, Side::Bid, 1_000_000 * PRICE_SCALE, 1.0));
    events
}

#[test]
fn singly_in_batches_or_through_workers_the_answers_are_the_references() {
    let recipe = r#"{"levels": 2, "columns": ["levels", "mid_return"], "sampling": {"every": 2},
        "scaling": {"moving": {"half_life": 20, "warm_up": 10}}}"#;
    let model = model(1, Some(recipe));
    let events = troubled_day();
    let reference = Options { device: Device::Reference, ..Options::default() };
    let configs = [
        Config { max_batch: 1, ..inline() },
        Config { max_batch: 7, ..inline() },
        Config { max_batch: 4096, options: reference, ..inline() },
        threaded(),
    ];
    for config in configs {
        let (mut engine, mut subscriber) = start(&model, config, 3);
        let control = engine.control().clone();
        feed(&mut engine, &events);
        drop(engine);
        let got = published(&mut subscriber);
        let counters = control.counters();
        (0..3).for_each(|symbol| assert_agree(&got[&symbol], &expected(&model, &events, symbol)));
        for status in
            [Status::Ok, Status::Warming, Status::Skipped, Status::Halted, Status::Gap, Status::Crossed]
        {
            let count = got.values().flatten().filter(|tick| tick.status == status).count() as u64;
            assert!(count > 0 && count == counters.ticks(status), "{status}");
        }
        assert_eq!((counters.all_ticks(), counters.anomalies.gaps), (1706, 1));
    }
}

#[test]
fn rows_that_are_not_finite_change_nothing_and_an_overflow_starts_again() {
    let model = model(1, None);
    let rows = model.random_rows(0, 60);
    let (before, after) = rows.split_at(4 * 30);
    let bad = [0.0, f32::NAN, 0.0, 0.0, f32::INFINITY, 0.0, 0.0, 0.0];
    let given =
        [&before[..4 * 20], &bad, &before[4 * 20..], &[f32::MAX, f32::MIN, f32::MAX, f32::MAX], after]
            .concat();
    let mut want = answers(&model, before);
    want.splice(20..20, vec![unanswered(&model, Status::Invalid); 2]);
    want.push(unanswered(&model, Status::Overflow));
    want.extend(answers(&model, after));
    for config in [Config { max_batch: 1, ..inline() }, inline(), threaded()] {
        let (mut engine, mut subscriber) = start(&model, config, 1);
        feed_rows(&mut engine, 0, &given);
        drop(engine);
        assert_agree(&published(&mut subscriber)[&0], &want);
    }
}

#[test]
fn a_full_queue_hands_the_event_back_and_none_is_lost() {
    let model = model(1, TOP);
    let events = simulate(1, 10);
    let (mut engine, mut subscriber) = start(&model, Config { queue_capacity: 8, ..threaded() }, 1);
    let control = engine.control().clone();
    feed(&mut engine, &events);
    let mut all = events;
    while control.counters().queue_full == 0 {
        let burst = [Event::new(Kind::Nothing, 0, 0); 100];
        feed(&mut engine, &burst);
        all.extend(burst);
    }
    drop(engine);
    assert_agree(&published(&mut subscriber)[&0], &expected(&model, &all, 0));
}

#[test]
fn wrong_input_is_refused_and_a_refused_event_starts_a_gap() {
    let (mut engine, _) = start(&model(1, None), inline(), 1);
    assert!(matches!(engine.on_event(&Event::clear(0, 0)), Err(TickError::NoRecipe)));
    assert!(matches!(engine.on_row(0, 0, &[0.0; 5]), Err(TickError::RowLength { expected: 4, found: 5 })));
    for symbol in [1, 5, 8, u32::MAX] {
        assert!(matches!(engine.on_row(symbol, 0, &[0.0; 4]), Err(TickError::UnknownSymbol(_))));
    }
    assert_eq!(engine.control().counters().all_ticks(), 0);

    let (mut engine, mut subscriber) = start(&model(1, TOP), inline(), 1);
    feed(&mut engine, &simulate(1, 20));
    assert!(matches!(engine.on_event(&Event::add(0, 0, 1, Side::Bid, 1, f64::NAN)), Err(TickError::Book(_))));
    engine.on_event(&Event::new(Kind::Nothing, 0, 0)).unwrap();
    assert_eq!(subscriber.newest(0).unwrap().status, Status::Gap);
    assert_eq!(engine.control().counters().refused_events, 1);
}

#[test]
fn the_shadow_check_passes_float32_and_catches_half_precision() {
    let model = model(1, None);
    for half in [false, true] {
        let shadow = Some(Shadow { pause: Duration::ZERO, ..Shadow::default() });
        let options = Options { half, ..Options::default() };
        let (mut engine, _) = start(&model, Config { shadow, options, ..inline() }, 2);
        let mut seed = 0;
        eventually(|| {
            seed += 1;
            feed_rows(&mut engine, seed as u32 % 2, &model.random_rows(seed, 33));
            if seed % 7 == 0 {
                engine.control().reset_symbol(0).unwrap();
            }
            engine.control().counters().shadow_checked > 1000
        });
        assert_eq!(engine.control().counters().shadow_disagreements > 0, half);
    }
}

#[test]
fn the_publish_time_is_the_systems_whether_ticks_are_close_or_far_apart() {
    let (mut engine, mut subscriber) = start(&model(1, None), inline(), 1);
    for tick in 0..3000 {
        std::thread::sleep(Duration::from_millis(if tick % 1000 == 0 { 3 } else { 0 }));
        let before_ns = now_ns();
        engine.on_row(0, 0, &[0.0; 4]).unwrap();
        let after_ns = now_ns();
        let published_ns = subscriber.newest(0).unwrap().published_ns;
        assert!(
            (before_ns - 1000..after_ns + 1000).contains(&published_ns),
            "{before_ns} {published_ns} {after_ns}"
        );
    }
}
