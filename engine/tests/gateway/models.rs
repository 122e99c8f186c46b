//! Several models on one set of books.

use attick::{EngineError, Received, Subscriber, TickError, Writer};

use crate::support::*;

const SAMPLED: &str = r#"{"levels": 2, "columns": ["levels", "trade_flow"], "sampling": {"every": 3}}"#;

#[test]
fn each_model_gives_its_own_subscribers_what_it_would_alone() {
    let models = [model(1, TOP), model(2, Some(SAMPLED)), window_model(3, DEEPER, 0)];
    let events = simulate(3, 400);
    for config in [inline(), threaded()] {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("ring");
        let (mut engine, first) = start(&models[0], config, 2);
        let second = engine.control().add_model(&models[1], Some(&path)).unwrap();
        engine.control().add_symbol("S2").unwrap();
        let third = second.add_model(&models[2], None).unwrap();
        let subscribers = [first, Subscriber::open(&path).unwrap(), third.subscribe().unwrap()];
        assert_eq!(subscribers[1].find_symbol("S0"), Some(0));
        events.chunks(50).for_each(|events| feed(&mut engine, events));
        drop(engine);
        for (model, mut subscriber) in models.iter().zip(subscribers) {
            let got = published(&mut subscriber);
            (0..3).for_each(|symbol| assert_agree(&got[&symbol], &expected(model, &events, symbol)));
        }
        assert_eq!([&second, &third].map(|handle| handle.counters().all_ticks()), [400; 2]);
    }
}

#[test]
fn a_challenger_comes_is_swapped_and_goes_without_disturbing_the_champion() {
    let [champion, challenger, next] = [1, 2, 3].map(|seed| model(seed, TOP));
    let events = quotes(0, 0..80);
    let phases: Vec<_> = events.chunks(3 * 20).collect();
    for config in [inline(), threaded()] {
        let (mut engine, mut subscriber) = start(&champion, config, 1);
        let control = engine.control().clone();
        feed(&mut engine, phases[0]);
        let handle = control.add_model(&challenger, None).unwrap();
        let mut theirs = handle.subscribe().unwrap();
        feed(&mut engine, phases[1]);
        let saved = engine.save_of(&handle, 0).unwrap();
        assert!(matches!(control.restore(0, &saved), Err(EngineError::OtherModel { .. })));
        handle.restore(0, &saved).unwrap();
        handle.swap(&next).unwrap();
        assert_eq!(control.swap_remaining(), None);
        feed(&mut engine, phases[2]);
        handle.remove_model().unwrap();
        feed(&mut engine, phases[3]);
        eventually(|| theirs.writer() == Writer::Closed);
        assert!(matches!(handle.subscribe(), Err(EngineError::ModelRemoved)));
        assert!(matches!(control.remove_model(), Err(EngineError::FirstModel)));
        assert_eq!(control.models().unwrap().len(), 1);
        drop(engine);
        assert_agree(&published(&mut subscriber)[&0], &expected(&champion, &events, 0));

        // Its sequences are the symbol's, so they begin at 20.
        let earlier = BySymbol::from([(0, expected(&champion, phases[0], 0))]);
        let got = published_after(earlier, &mut theirs).remove(&0).unwrap();
        let [first, second] = [&challenger, &next].map(|model| expected(model, &events[3 * 20..3 * 60], 0));
        assert_agree(&got[20..], &[&first[..34], &second[34..]].concat());
        assert_eq!(theirs.poll(), Received::Empty);
    }
}

#[test]
fn ready_rows_go_to_every_model_so_they_must_share_a_recipe() {
    let [first, second] = [1, 2].map(|seed| model(seed, TOP));
    let rows = first.random_rows(0, 20);
    let (mut engine, _) = start(&first, inline(), 1);
    let mut subscriber = engine.control().add_model(&second, None).unwrap().subscribe().unwrap();
    feed_rows(&mut engine, 0, &rows);
    assert_agree(&published(&mut subscriber)[&0], &answers(&second, &rows));
    for other in [model(3, DEEPER), model(3, None), window_model(3, TOP, 2)] {
        assert!(matches!(engine.control().add_model(&other, None), Err(EngineError::Incompatible { .. })));
    }
    let refusal = (0..20).find_map(|_| engine.control().add_model(&second, None).err());
    assert!(matches!(refusal, Some(EngineError::TooManyModels(16))));

    let (mut other, _) = start(&first, inline(), 1);
    other.control().add_model(&model(3, DEEPER), None).unwrap();
    assert!(matches!(other.on_row(0, 0, &rows[..4]), Err(TickError::RecipeChanged)));
    assert!(matches!(other.save_of(engine.control(), 0), Err(EngineError::OtherEngine)));
    assert_eq!(engine.answer_of(other.control()), None);
}
