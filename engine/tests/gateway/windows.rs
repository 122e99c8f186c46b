//! Window models in an engine: filling, static inputs, falling behind, and a day's operations.

use attick::{Config, Engine, Model, SavedState, Shadow, Status, Subscriber};

use crate::support::*;

const STATICS: [[f32; 2]; 2] = [[0.5, -1.0], [2.0, 0.25]];

fn start_with_statics(model: &Model, config: Config) -> (Engine, Subscriber) {
    let (engine, subscriber) = start(model, config, 0);
    for (name, statics) in ["A", "B"].into_iter().zip(STATICS) {
        engine.control().add_symbol_with(name, &statics).unwrap();
    }
    (engine, subscriber)
}

fn answers_of(symbol: u32, model: &Model, rows: &[f32]) -> Vec<Tick> {
    answers(
        model,
        &rows.chunks(4).flat_map(|row| [row, &STATICS[symbol as usize]].concat()).collect::<Vec<_>>(),
    )
}

#[test]
fn market_events_give_each_full_windows_answer() {
    let model = window_model(1, TOP, 0);
    let events = simulate(3, 300);
    for config in [inline(), threaded()] {
        let (mut engine, mut subscriber) = start(&model, config, 3);
        events.chunks(7).for_each(|events| feed(&mut engine, events));
        drop(engine);
        for (symbol, got) in published(&mut subscriber) {
            assert_agree(&got, &expected(&model, &events, symbol));
        }
    }
}

#[test]
fn each_symbol_keeps_its_static_inputs_through_a_reset() {
    let model = window_model(1, None, 2);
    let rows = model.random_rows(0, 20);
    for config in [inline(), threaded()] {
        let (mut engine, mut subscriber) = start_with_statics(&model, config);
        let refusal = engine.control().add_symbol("C").unwrap_err();
        assert_eq!(refusal.to_string(), "expected 2 static inputs, found 0");
        for symbol in [0, 1, 0, 1] {
            rows.chunks(4).for_each(|row| engine.on_row(symbol, 0, row).unwrap());
            engine.control().reset_symbol(symbol).unwrap();
        }
        drop(engine);
        let got = published(&mut subscriber);
        for symbol in [0, 1] {
            let once = answers_of(symbol, &model, &rows);
            assert_agree(&got[&symbol], &[&once[..], &once].concat());
        }
    }
}

#[test]
fn work_is_done_ahead_by_flush_or_else_on_request() {
    let model = window_model(1, None, 2);
    let rows = model.random_rows(0, 12);
    for work_ahead in [true, false] {
        let (mut engine, mut subscriber) = start_with_statics(&model, Config { work_ahead, ..inline() });
        for row in rows.chunks(4) {
            [0, 1].into_iter().for_each(|symbol| engine.on_row(symbol, 0, row).unwrap());
            let left = std::iter::from_fn(|| engine.work_ahead().then_some(())).count();
            assert_eq!(left, if work_ahead { 0 } else { 2 });
        }
        assert_agree(&published(&mut subscriber)[&1], &answers_of(1, &model, &rows));
    }
}

#[test]
fn a_backlog_is_taken_in_whole_and_only_its_newest_tick_answered() {
    let model = window_model(1, None, 2);
    let rows = model.random_rows(0, 40);
    let config = Config { newest_only: true, shadow: Some(Shadow::default()), ..inline() };
    let (mut engine, mut subscriber) = start_with_statics(&model, config);
    let mut want = Vec::new();
    for (backlog, ticks) in rows.chunks(4 * 4).zip(answers_of(1, &model, &rows).chunks(4)) {
        feed_rows(&mut engine, 1, &[backlog, &[f32::NAN; 4]].concat());
        let skipped = |tick: &Tick| match tick.status {
            Status::Ok => unanswered(&model, Status::Skipped),
            _ => tick.clone(),
        };
        want.extend(ticks[..3].iter().map(skipped));
        want.extend([ticks[3].clone(), unanswered(&model, Status::Invalid)]);
    }
    assert_agree(&published(&mut subscriber)[&1], &want);
    eventually(|| engine.control().counters().shadow_checked >= 2);
    assert_eq!(engine.control().counters().shadow_disagreements, 0);
}

#[test]
fn the_shadow_check_can_fail_on_a_window() {
    let model = window_model(1, None, 2);
    let impossible = Shadow { tolerance: -1.0, ..Shadow::default() };
    let (mut engine, _) = start_with_statics(&model, Config { shadow: Some(impossible), ..inline() });
    feed_rows(&mut engine, 0, &model.random_rows(0, 20));
    eventually(|| engine.control().counters().shadow_disagreements == 8);
}

#[test]
fn an_overflow_ends_when_its_tick_leaves_the_window() {
    let model = window_model(1, None, 2);
    let mut rows = model.random_rows(0, 30);
    rows[4 * 10..][..4].fill(3e38);
    let (mut engine, mut subscriber) = start_with_statics(&model, inline());
    feed_rows(&mut engine, 0, &rows);
    let got = &published(&mut subscriber)[&0];
    assert_eq!(got[10], unanswered(&model, Status::Overflow));
    assert_agree(&got[10 + WINDOW..], &answers_of(0, &model, &rows)[10 + WINDOW..]);
}

#[test]
fn a_swap_warms_the_new_window_with_each_symbols_static_inputs() {
    let old = window_model(1, None, 2);
    let new = window_model(2, None, 2);
    let rows = old.random_rows(0, 20);
    let (mut engine, mut subscriber) = start_with_statics(&old, inline());
    let refusal = engine.control().swap(&window_model(2, None, 0)).unwrap_err();
    assert!(refusal.to_string().contains("static inputs: expected 2, found 0"), "{refusal}");
    engine.control().swap(&new).unwrap();
    let (before, after) = rows.split_at(4 * (WINDOW - 1));
    [0, 1].into_iter().for_each(|symbol| feed_rows(&mut engine, symbol, before));
    eventually(|| engine.control().swap_remaining().is_none());
    feed_rows(&mut engine, 1, after);
    assert_agree(&published(&mut subscriber)[&1][WINDOW - 1..], &answers_of(1, &new, &rows)[WINDOW - 1..]);
}

#[test]
fn a_saved_window_goes_on_only_under_the_same_static_inputs() {
    let model = window_model(1, None, 2);
    let file = tempfile::NamedTempFile::new().unwrap();
    let rows = model.random_rows(0, 20);
    let (before, after) = rows.split_at(4 * 9);
    let (mut engine, _) = start_with_statics(&model, inline());
    feed_rows(&mut engine, 1, before);
    engine.save(1).unwrap().write(&file).unwrap();

    let saved = SavedState::read(&file).unwrap();
    let (mut engine, mut subscriber) = start_with_statics(&model, inline());
    let refusal = engine.control().restore(0, &saved).unwrap_err();
    assert!(refusal.to_string().ends_with("static inputs [0.5, -1.0], found [2.0, 0.25]"), "{refusal}");
    engine.control().restore(1, &saved).unwrap();
    feed_rows(&mut engine, 1, after);
    assert_agree(&published(&mut subscriber)[&1], &answers_of(1, &model, &rows)[9..]);
}
