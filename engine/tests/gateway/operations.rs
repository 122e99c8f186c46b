//! Adding, removing and resetting symbols, and swapping models, while ticks flow.

use attick::market::{Simulation, Simulator};
use attick::{Config, EngineError, Model, Options, TickError};
use attick_models::testing::{Transformer, model_file};

use crate::support::*;

#[test]
fn changes_take_effect_between_the_ticks_around_them() {
    let model = model(1, None);
    let rows = model.random_rows(0, 40);
    for config in [inline(), threaded()] {
        let (mut engine, mut subscriber) = start(&model, config, 5);
        let control = engine.control().clone();
        assert!(matches!(control.add_symbol("SIXTH"), Err(EngineError::TooManySymbols { limit: 5, .. })));
        assert!(matches!(control.add_symbol("S1"), Err(EngineError::DuplicateSymbol(_))));
        assert!(matches!(control.add_symbol(&"X".repeat(113)), Err(EngineError::NameLength(113))));
        // These rows are not flushed, so they still wait when the changes come.
        for symbol in [0, 1] {
            rows.chunks(4).for_each(|row| engine.push_row(symbol, 0, row).unwrap());
        }
        control.reset_symbol(0).unwrap();
        control.remove_symbol(1).unwrap();
        let newcomer = control.add_symbol("S1").unwrap();
        assert!(matches!(engine.on_row(1, 0, &rows[..4]), Err(TickError::UnknownSymbol(1))));
        assert!(matches!(control.reset_symbol(1), Err(EngineError::UnknownSymbol(1))));
        [0, newcomer].into_iter().for_each(|symbol| feed_rows(&mut engine, symbol, &rows));
        drop(engine);
        assert!(matches!(control.reset_symbol(0), Err(EngineError::Stopped)));

        let got = published(&mut subscriber);
        let fresh = answers(&model, &rows);
        assert_agree(&got[&0], &[&fresh[..], &fresh].concat());
        assert_agree(&got[&1], &fresh);
        assert_agree(&got[&newcomer], &fresh);
        assert_eq!(subscriber.find_symbol("S1"), Some(newcomer));
    }
}

#[test]
fn too_many_waiting_changes_are_refused_until_the_engine_looks() {
    let (mut engine, _) = start(&model(1, None), inline(), 1);
    let refusal = (0..1000).find_map(|_| engine.control().reset_symbol(0).err());
    assert!(matches!(refusal, Some(EngineError::Busy)));
    engine.flush().unwrap();
    engine.control().reset_symbol(0).unwrap();
}

#[test]
fn a_swap_loses_no_tick_and_never_serves_a_cold_model() {
    let models = [model(1, TOP), model(2, DEEPER), model(3, TOP)];
    let two_cores = Config { options: Options { threads: 2, ..Options::default() }, ..inline() };
    for config in [inline(), threaded(), two_cores] {
        let (mut engine, mut subscriber) = start(&models[0], Config { ring_capacity: 1 << 20, ..config }, 3);
        let control = engine.control().clone();
        let mut simulator = Simulator::new(Simulation { seed: 1, symbols: 3, ticks: u64::MAX });
        let mut events = Vec::new();
        let mut feed_more = |count| {
            events.extend(simulator.by_ref().take(count));
            feed(&mut engine, &events[events.len() - count..]);
            let ticks = events.iter().filter(|event| event.last).count() as u64;
            eventually(|| control.counters().all_ticks() == ticks);
        };
        feed_more(1000);
        for model in &models[1..] {
            control.swap(model).unwrap();
            assert!(matches!(control.swap(model), Err(EngineError::SwapUnderWay(3))));
            eventually(|| {
                feed_more(20);
                control.swap_remaining().is_none()
            });
            feed_more(200);
        }
        for (symbol, got) in published(&mut subscriber) {
            let mut versions: Vec<_> = got.iter().map(|tick| tick.model_version).collect();
            let right = models.each_ref().map(|model| expected(model, &events, symbol));
            let of_version = |(sequence, &version): (usize, &u64)| {
                right[models.iter().position(|model| model.version() == version).unwrap()][sequence].clone()
            };
            assert_agree(&got, &versions.iter().enumerate().map(of_version).collect::<Vec<_>>());
            assert_eq!(got.len(), right[0].len());
            versions.dedup();
            assert_eq!(versions, models.each_ref().map(Model::version));
        }
    }
}

#[test]
fn symbols_come_go_and_reset_during_a_swap() {
    let old = model(1, None);
    let new = model(2, None);
    let rows = old.random_rows(0, 40);
    let (mut engine, mut subscriber) = start(&old, inline(), 3);
    let control = engine.control().clone();
    control.swap(&new).unwrap();
    // Ten rows, a reset and ten more are not the 14 that the new model needs.
    feed_rows(&mut engine, 0, &rows[..40]);
    control.reset_symbol(0).unwrap();
    feed_rows(&mut engine, 0, &rows[..40]);
    control.remove_symbol(1).unwrap();
    let newcomer = control.add_symbol("NEW").unwrap();
    feed_rows(&mut engine, newcomer, &rows);
    assert_eq!(control.swap_remaining(), Some(2));
    control.hurry_swap().unwrap();
    eventually(|| control.swap_remaining().is_none());
    feed_rows(&mut engine, 0, &rows[40..]);
    feed_rows(&mut engine, 2, &rows);

    let got = published(&mut subscriber);
    let before = answers(&old, &rows[..40]);
    let after = answers(&new, &rows);
    assert_agree(&got[&0], &[&before[..], &before, &after[10..]].concat());
    assert_agree(&got[&2], &after);
    assert_agree(&got[&newcomer], &after);
}

#[test]
fn a_model_that_does_not_fit_is_not_swapped_in() {
    let (mut engine, _) = start(&model(1, TOP), inline(), 0);
    let control = engine.control().clone();
    let refusal = |model: &Model| control.swap(model).unwrap_err().to_string();
    let mut renamed = model_file(Transformer { inputs: 4, ..Transformer::new(8, 2, 1, 8, 4) }.graph(0), TOP);
    renamed.output_names.reverse();
    assert!(refusal(&Model::from_bytes(&renamed.to_bytes()).unwrap()).contains("the same outputs"));
    assert!(refusal(&model(2, None)).contains("the same inputs"));
    let symbol = control.add_symbol("A").unwrap();
    engine.on_row(symbol, 0, &[0.0; 4]).unwrap();
    assert!(refusal(&model(2, DEEPER)).contains("the same inputs"));

    let (mut engine, _) = start(&model(1, TOP), inline(), 1);
    engine.control().swap(&model(2, DEEPER)).unwrap();
    assert!(matches!(engine.on_row(0, 0, &[0.0; 4]), Err(TickError::RecipeChanged)));
}
