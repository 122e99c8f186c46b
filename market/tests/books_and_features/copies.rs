//! Books and features, copied out and put back.

use attick_market::{
    BookCopy, BookState, Event, FeatureState, Kind, Limits, Market, MarketError, Side, Simulation, Simulator,
    Status,
};
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::rig::{Rig, SLOTS, assert_close};

const SECOND: i64 = 1_000_000_000;

fn through_json<T: Serialize + DeserializeOwned>(state: &T) -> T {
    serde_json::from_str(&serde_json::to_string(state).unwrap()).unwrap()
}

/// Mostly adds, so that tables are often in the middle of growing. Symbol 1 is fed levels.
fn random_event(random: &mut Pcg64Mcg) -> Event {
    use Kind::*;
    let symbol = random.random_range(0..2);
    let kinds: &[Kind] = match (random.random_range(0..2000), symbol) {
        (0, _) => &[Clear, ClearSide, Reset, Nothing],
        (1..40, _) => &[Halt, Resume, KnownTo, Extra, Trade, Gap],
        (_, 0) => &[Add, Add, Add, Add, Modify, Reduce, Fill, Delete, Replace],
        _ => &[Level, CountedLevel],
    };
    let kind = kinds[random.random_range(0..kinds.len())];
    Event {
        order_id: random.random_range(0..if kind == Extra { 5 } else { 3000 }),
        new_order_id: random.random_range(0..3000),
        price: random.random_range(-150..150),
        size: f64::from(random.random_range(0..9)) / 10.0,
        side: if random.random() { Side::Bid } else { Side::Ask },
        last: random.random(),
        // An earlier time begins a new day.
        ..Event::new(kind, symbol, if kind == Nothing { SECOND } else { 9 * SECOND })
    }
}

#[test]
fn a_copy_in_slices_is_the_book_at_its_start_whatever_happens_meanwhile() {
    for seed in 0..4 {
        let mut random = Pcg64Mcg::seed_from_u64(seed);
        let mut market = Market::new(Limits::for_symbols(2)).unwrap();
        let mut copy = BookCopy::with_room(10_000);
        let mut longest = 0;
        for _ in 0..40 {
            (0..50).for_each(|_| _ = market.update(&random_event(&mut random)).unwrap());
            let symbol = random.random_range(0..2);
            let at_start = market.save(symbol);
            copy.start(&market, symbol);
            let mut events = 0;
            while !copy.advance(&market, random.random_range(1..12)) {
                for event in [(); 3].map(|()| random_event(&mut random)) {
                    copy.preserve(&market, &event);
                    market.update(&event).unwrap();
                    events += 1;
                }
            }
            assert!(copy.finish().unwrap() == at_start, "seed {seed}");
            longest = longest.max(events);
        }
        assert!(longest > 200, "no copy took more than {longest} events");
    }
}

#[test]
fn a_restored_book_goes_on_as_the_original() {
    let mut random = Pcg64Mcg::seed_from_u64(9);
    let mut original = Market::new(Limits::for_symbols(2)).unwrap();
    let mut restored = Market::new(Limits::for_symbols(2)).unwrap();
    for step in 0..8000 {
        if step % 211 == 0 {
            for symbol in 0..2 {
                assert!(restored.save(symbol) == original.save(symbol), "step {step}");
                restored.restore(symbol, &through_json(&original.save(symbol))).unwrap();
            }
        }
        let event = random_event(&mut random);
        let [first, second] = [&mut original, &mut restored].map(|market| {
            let tick = market.apply(&event).unwrap()?;
            Some((tick.status_at(3), tick.restarts, tick.book().bids.to_vec(), tick.book().asks.to_vec()))
        });
        assert!(first == second, "step {step}");
    }
    assert_eq!(original.anomalies(), restored.anomalies());
    assert!(original.live_orders() > 100);
}

#[test]
fn a_copy_with_too_little_room_says_how_much_it_needed() {
    let mut market = Market::new(Limits::for_symbols(1)).unwrap();
    (0..50).for_each(|id| _ = market.update(&Event::add(0, 0, id, Side::Bid, 7, 1.0)).unwrap());
    let mut copy = BookCopy::with_room(49);
    copy.start(&market, 0);
    assert!(copy.advance(&market, usize::MAX));
    assert_eq!((copy.finish().unwrap_err().needed, market.book_items(0)), (50, 51));
}

#[test]
fn a_damaged_book_is_refused_and_leaves_a_gap() {
    let mut rig = Rig::new(r#"{"levels": 1}"#);
    rig.quote(0, [&[(99, 1.0), (98, 1.0)], &[(101, 1.0)]]);
    let text = serde_json::to_string(&rig.market.save(0)).unwrap().replace("980000000", "995000000");
    let damaged: BookState = serde_json::from_str(&text).unwrap();
    assert_eq!(
        rig.market.restore(0, &damaged),
        Err(MarketError::DamagedBook("levels that are out of order"))
    );
    assert_eq!(rig.send(Event::new(Kind::Nothing, 0, 0)).unwrap().0, Status::Gap);
}

#[test]
fn features_restored_after_any_event_go_on_as_the_original() {
    for basket in ["[]", r#"["C", "A"]"#] {
        let recipe = format!(
            r#"{{"levels": 2, "basket": {basket}, "decays": ["2ms"], "reset_after": "20ms", "extra": ["held"],
            "sampling": {{"every": "1ms"}}, "scaling": {{"moving": {{"half_life": 20, "warm_up": 0}}}},
            "columns": ["levels", "order_flow_imbalance", "level_flow_imbalance", "trade_flow", "last_trade",
                        "event", "order_counts"]}}"#
        );
        let mut original = Rig::new(&recipe);
        let mut restored = Rig::new(&recipe);
        let mut state = FeatureState::new(original.features.recipe());
        (0..3).for_each(|symbol| _ = original.send(Event::extra(symbol, 0, "held", symbol.into())));
        for (step, event) in Simulator::new(Simulation { seed: 2, symbols: 3, ticks: 1500 }).enumerate() {
            if step % 97 == 0 {
                restored = Rig::new(&recipe);
                for slot in 0..SLOTS as u32 {
                    restored.market.restore(slot, &original.market.save(slot)).unwrap();
                    if step % 2 == 0 {
                        original.features.save_into(slot, &mut state);
                        restored.features.restore(slot, &through_json(&state)).unwrap();
                    } else {
                        restored.features.copy_from(&original.features, slot);
                    }
                }
            }
            assert_eq!(restored.send(event), original.send(event), "step {step}");
        }
        assert!(original.features.rows(0) > 0);
        assert!(Rig::new(r#"{"levels": 2}"#).features.restore(0, &state).is_err());
    }
}

#[test]
fn a_state_of_the_first_release_opens_and_is_written_the_same() {
    let top = r#"{"bid_price":990000000,"ask_price":1010000000,"bid_size":5.0,"ask_size":7.0}"#;
    let counts = r#""ticks":2,"rows":1,"restarted":false"#;
    let history =
        format!(r#"{{{counts},"tick_top":{top},"skipped_flow":3.0,"row_top":{top},"row_time_ns":1}}"#);
    let text = format!(r#"{{"history":{history},"moments":[],"watched":[]}}"#);
    let mut rig = Rig::new(r#"{"levels": 1, "columns": ["order_flow_imbalance", "mid_return", "time_gap"]}"#);
    rig.features.restore(0, &serde_json::from_str(&text).unwrap()).unwrap();
    assert_eq!(serde_json::to_string(&rig.features.save(0)).unwrap(), text);
    assert_close(&rig.quote(10, [&[(99, 6.0)], &[(103, 1.0)]]).2, &[11.0, 100.0, 10f64.ln()]);
}
