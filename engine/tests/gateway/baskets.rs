//! One stream over several symbols, and the gateway's own numbers among the features.

use attick::market::{Kind, PRICE_SCALE, Side};
use attick::{Config, Engine, EngineError, Event, Status};

use crate::support::*;

const PAIR: Option<&str> =
    Some(r#"{"levels": 1, "columns": ["levels", "mid_return"], "basket": ["S2", "S0"]}"#);

fn one_worker() -> Config {
    Config { worker_cores: threaded().worker_cores[..1].to_vec(), ..inline() }
}

/// Ticks of the two members in turn.
fn pair_quotes(ticks: std::ops::Range<i64>) -> Vec<Event> {
    ticks.flat_map(|tick| quotes(2 * (tick % 2) as u32, tick..tick + 1)).collect()
}

fn status(engine: &Engine) -> Status {
    engine.answer().unwrap().prediction.status
}

#[test]
fn a_basket_answers_whenever_a_member_ticks_beside_a_model_of_single_symbols() {
    let basket = model(1, PAIR);
    let single = model(2, TOP);
    let events = simulate(3, 400);
    for config in [inline(), one_worker()] {
        let (mut engine, mut subscriber) = start(&basket, config, 3);
        let mut singles = engine.control().add_model(&single, None).unwrap().subscribe().unwrap();
        events.chunks(40).for_each(|events| feed(&mut engine, events));
        drop(engine);
        let got = published(&mut subscriber);
        [0, 2]
            .into_iter()
            .for_each(|symbol| assert_agree(&got[&symbol], &expected(&basket, &events, symbol)));
        assert!(got[&1].iter().all(|tick| tick.status == Status::Skipped));
        assert!([0, 2].iter().all(|member| got[member].last().unwrap().status == Status::Ok));
        assert_agree(&published(&mut singles)[&1], &expected(&single, &events, 1));
    }
    assert!(matches!(Engine::new(&basket, threaded()), Err(EngineError::Basket)));
}

#[test]
fn a_member_in_a_gap_or_halted_or_gone_shows_in_the_ticks_of_the_others() {
    let troubles = [
        (Event::new(Kind::Gap, 2, 40), Status::Gap, Status::Warming),
        (Event::add(2, 40, 1, Side::Bid, PRICE_SCALE, -1.0).more(), Status::Gap, Status::Warming),
        (Event::new(Kind::Halt, 2, 40), Status::Halted, Status::Ok),
    ];
    for (trouble, meanwhile, afterwards) in troubles {
        let (mut engine, mut subscriber) = start(&model(1, PAIR), inline(), 3);
        feed(&mut engine, &pair_quotes(0..40));
        assert_eq!(status(&engine), Status::Ok);
        let _ = engine.on_event(&trouble);
        assert_eq!(status(&engine), meanwhile);
        feed(&mut engine, &quotes(0, 41..42));
        assert_eq!(status(&engine), meanwhile);
        engine.on_event(&Event::new(Kind::Resume, 2, 42).more()).unwrap();
        feed(&mut engine, &pair_quotes(43..45));
        assert_eq!(status(&engine), afterwards);

        engine.control().remove_symbol(2).unwrap();
        assert_eq!(subscriber.newest(0), None);
        feed(&mut engine, &quotes(0, 46..47));
        assert_eq!(status(&engine), Status::OneSided);
    }
}

#[test]
fn a_basket_is_saved_restored_and_swapped_as_one_stream() {
    let [old, new] = [1, 2].map(|seed| model(seed, PAIR));
    let events = pair_quotes(0..90);
    let phases: Vec<_> = events.chunks(3 * 30).collect();
    let (mut engine, mut subscriber) = start(&old, inline(), 3);
    let control = engine.control().clone();
    feed(&mut engine, phases[0]);
    assert!(matches!(engine.save(1), Err(EngineError::NoMember(_))));
    let saved = engine.save(2).unwrap();
    control.reset_symbol(0).unwrap();
    control.restore(2, &saved).unwrap();
    feed(&mut engine, phases[1]);
    assert!(control.swap(&model(2, TOP)).unwrap_err().to_string().contains("the same basket"));
    control.swap(&new).unwrap();
    assert_eq!(control.swap_remaining(), Some(2));
    feed(&mut engine, phases[2]);
    assert_eq!(control.swap_remaining(), None);
    let [before, after] = [&old, &new].map(|model| expected(model, &events, 0));
    assert_agree(&published(&mut subscriber)[&0], &[&before[..37], &after[37..]].concat());
}

#[test]
fn a_basket_that_is_saved_while_another_member_is_in_a_gap_holds_no_history() {
    let model = model(1, PAIR);
    let (mut engine, _) = start(&model, inline(), 3);
    feed(&mut engine, &pair_quotes(0..40));
    engine.on_event(&Event::new(Kind::Gap, 2, 40)).unwrap();
    let saved = engine.save(0).unwrap();
    let (mut engine, _) = start(&model, inline(), 3);
    engine.control().restore(0, &saved).unwrap();
    feed(&mut engine, &pair_quotes(41..45));
    assert_eq!(status(&engine), Status::Warming);
}

#[test]
fn extra_columns_are_the_gateways_numbers_as_last_set_for_each_symbol_and_any_model() {
    let recipe = |extra| format!(r#"{{"levels": 1, "extra": {extra}}}"#);
    let (mut engine, _) = start(&model(1, Some(&recipe(r#"["position"]"#))), inline(), 2);
    engine.set_extra(0, 0, "position", 3.0).unwrap();
    engine.set_extra(0, 0, "risk", 0.25).unwrap();
    engine.set_extra(1, 0, "position", -2.0).unwrap();
    let later =
        engine.control().add_model(&model(2, Some(&recipe(r#"["risk", "position"]"#))), None).unwrap();
    assert_eq!(engine.control().counters().all_ticks(), 0);
    feed(&mut engine, &quotes(1, 0..1));
    assert_eq!(engine.answer().unwrap().row[4..], [-2.0]);
    feed(&mut engine, &quotes(0, 0..1));
    assert_eq!(engine.answer_of(&later).unwrap().row[4..], [0.25, 3.0]);
    engine.set_extra(0, 1, "position", 4.0).unwrap();
    feed(&mut engine, &quotes(0, 1..2));
    assert_eq!(engine.answer().unwrap().row[4..], [4.0]);
}
