//! The tick at which a swap takes a symbol over, and the ways back.

use attick::{Config, EngineError, Model, Status};

use crate::support::*;

const MOVING: &str = r#"{"levels": 1, "scaling": {"moving": {"half_life": 50, "warm_up": 3}}}"#;
/// The rows that [`model`] takes before its first warm answer.
const COLD_ROWS: usize = 14;

#[test]
fn a_symbol_changes_over_at_its_first_warm_tick_however_ticks_are_batched() {
    let old = model(1, None);
    let rows = old.random_rows(0, 60);
    let (before, after) = rows.split_at(4 * 20);
    for new in [model(2, None), window_model(2, None, 0)] {
        let cold = new.warm_up() as usize - 1;
        let want = [&answers(&old, &rows)[..20 + cold], &answers(&new, after)[cold..]].concat();
        for config in
            [Config { max_batch: 1, ..inline() }, Config { work_ahead: false, ..inline() }, threaded()]
        {
            let (mut engine, mut subscriber) = start(&old, config, 1);
            feed_rows(&mut engine, 0, before);
            engine.control().swap(&new).unwrap();
            feed_rows(&mut engine, 0, after);
            eventually(|| engine.control().swap_remaining().is_none());
            drop(engine);
            assert_agree(&published(&mut subscriber)[&0], &want);
        }
    }
}

#[test]
fn a_cancelled_swap_leaves_some_symbols_untouched_and_gives_the_rest_back_warm() {
    let [old, new] = [1, 2].map(|seed| model(seed, None));
    let rows = old.random_rows(0, 60);
    let (before, after) = rows.split_at(4 * 20);
    for config in [inline(), threaded()] {
        let (mut engine, mut subscriber) = start(&old, config, 2);
        let control = engine.control().clone();
        assert!(matches!(control.cancel_swap(), Err(EngineError::NoSwap)));
        control.swap(&new).unwrap();
        feed_rows(&mut engine, 0, before);
        feed_rows(&mut engine, 1, &before[..4 * 5]);
        control.cancel_swap().unwrap();
        control.cancel_swap().unwrap();
        engine.flush().unwrap();
        eventually(|| control.swap_remaining() == Some(1));
        feed_rows(&mut engine, 0, after);
        feed_rows(&mut engine, 1, &rows[4 * 5..]);
        eventually(|| control.swap_remaining().is_none());
        assert_eq!(control.model().unwrap().version(), old.version());
        assert!(matches!(control.roll_back(), Err(EngineError::NothingToRollBack)));
        drop(engine);

        let got = published(&mut subscriber);
        let old_answers = answers(&old, &rows);
        let back = 20 + COLD_ROWS;
        let want = [&old_answers[..COLD_ROWS], &answers(&new, &rows)[COLD_ROWS..back], &old_answers[back..]];
        assert_agree(&got[&0], &want.concat());
        assert_agree(&got[&1], &old_answers);
    }
}

#[test]
fn after_a_trial_the_old_model_returns_at_once_as_if_it_had_never_left() {
    // A recurrent model would show any row that it had missed.
    let old = recurrent_model(MOVING);
    let events = quotes(0, 0..90);
    let phases: Vec<_> = events.chunks(3 * 30).collect();
    for new in [model(2, Some(MOVING)), model(2, DEEPER)] {
        for config in [inline(), threaded()] {
            let (mut engine, mut subscriber) = start(&old, config, 1);
            let control = engine.control().clone();
            feed(&mut engine, phases[0]);
            control.swap_on_trial(&new).unwrap();
            feed(&mut engine, phases[1]);
            eventually(|| control.swap_remaining() == Some(0));
            assert!(matches!(control.swap(&old), Err(EngineError::SwapUnderWay(0))));
            control.roll_back().unwrap();
            assert_eq!(control.swap_remaining(), None);
            feed(&mut engine, phases[2]);
            drop(engine);

            let got = published(&mut subscriber).remove(&0).unwrap();
            assert_eq!((got[59].model_version, got[59].status), (new.version(), Status::Ok));
            assert_agree(&got[60..], &expected(&old, &events, 0)[60..]);
        }
    }
}

#[test]
fn a_swap_that_is_over_is_rolled_back_by_warming_the_old_model_again() {
    let [old, new] = [1, 2].map(|seed| model(seed, None));
    let rows = old.random_rows(0, 40);
    let (before, after) = rows.split_at(4 * 20);
    let (mut engine, mut subscriber) = start(&old, inline(), 1);
    let control = engine.control().clone();
    control.swap_on_trial(&new).unwrap();
    feed_rows(&mut engine, 0, before);
    control.confirm_swap().unwrap();
    assert_eq!(control.swap_remaining(), None);
    control.roll_back().unwrap();
    feed_rows(&mut engine, 0, after);
    assert_eq!(control.swap_remaining(), None);
    assert!(matches!(control.roll_back(), Err(EngineError::NothingToRollBack)));

    let got = published(&mut subscriber).remove(&0).unwrap();
    let mut versions: Vec<_> = got.iter().map(|tick| tick.model_version).collect();
    versions.dedup();
    assert_eq!(versions, [&old, &new, &old].map(Model::version));
    assert_agree(&got[20 + COLD_ROWS..], &answers(&old, &rows)[20 + COLD_ROWS..]);
}

#[test]
fn an_overflow_in_the_second_model_only_makes_it_wait() {
    let [old, new] = [1, 2].map(|seed| model(seed, None));
    let rows = old.random_rows(0, 30);
    let (mut engine, mut subscriber) = start(&old, inline(), 1);
    engine.control().swap(&new).unwrap();
    feed_rows(&mut engine, 0, &[&rows[..4 * 10], &[f32::MAX, f32::MIN, f32::MAX, f32::MAX]].concat());
    feed_rows(&mut engine, 0, &rows);
    let want = [&answers(&old, &rows)[..COLD_ROWS], &answers(&new, &rows)[COLD_ROWS..]].concat();
    assert_agree(&published(&mut subscriber)[&0][11..], &want);
}
