//! Books that grow keep every order, and nothing allocates on the way from an event to a row.

use std::collections::HashMap;

use attick_market::{BookCopy, Event, FeatureState, Limits, Market, Side, Simulation, Simulator};
use attick_testing::{CountingAllocator, allocator_calls_in};
use rand::{Rng, SeedableRng};

use crate::rig::Rig;

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator;

#[test]
fn orders_are_found_all_through_the_growth_of_a_table_in_used_memory() {
    let mut random = rand_pcg::Pcg64Mcg::seed_from_u64(1);
    let mut market = Market::new(Limits::for_symbols(1)).unwrap();
    // The second round gets the first one's blocks, with its orders still in them.
    for _ in 0..2 {
        market.update(&Event::clear(0, 0)).unwrap();
        let mut sizes = HashMap::new();
        let mut ids = Vec::new();
        for step in 0..30_000 {
            if step % 4 == 3 {
                let id = ids.swap_remove(random.random_range(0..ids.len()));
                market.update(&Event::delete(0, 0, id)).unwrap();
                sizes.remove(&id);
                continue;
            }
            let id = random.random_range(0..1 << 15) << 20;
            let size = f64::from(random.random_range(1..100));
            market.update(&Event::add(0, 0, id, Side::Bid, 1, size)).unwrap();
            ids.extend(sizes.insert(id, size).is_none().then_some(id));
        }
        assert_eq!(market.live_orders(), sizes.len());
        assert_eq!(market.book(0).bids[0].size, sizes.values().sum::<f64>());
    }
    assert_eq!(market.anomalies().unknown_orders, 0);
}

#[test]
fn a_growing_market_that_has_made_room_does_not_allocate() {
    let event = |id: u64| match id % 1000 {
        0 => Event::extra((id / 1000) as u32, 0, "held", 1.0),
        _ => Event::add((id % 2) as u32, 0, id, Side::Ask, id as i64, 1.0),
    };
    let events: Vec<_> = (0..100_000).map(event).collect();
    let [warned, unwarned] = [true, false].map(|makes_room| {
        let mut market = Market::growing(Limits::default()).unwrap();
        let allocations = events.chunks(1000).map(|batch| {
            if makes_room {
                market.make_room(batch.iter().map(|event| event.symbol)).unwrap();
            }
            allocator_calls_in(|| batch.iter().for_each(|event| _ = market.update(event).unwrap()))
        });
        allocations.sum::<u64>()
    });
    assert!(warned == 0 && unwarned > 0, "{warned} and {unwarned} allocations");
}

#[test]
fn rows_and_copies_do_not_allocate() {
    let events: Vec<_> = Simulator::new(Simulation { seed: 0, symbols: 4, ticks: 2000 }).collect();
    for basket in ["[]", r#"["A", "B"]"#] {
        let Rig { mut market, mut features } = Rig::new(&format!(
            r#"{{"levels": 3, "basket": {basket}, "decays": ["2ms"], "reset_after": "9ms", "extra": ["held"],
            "scaling": {{"moving": {{"half_life": 20, "warm_up": 0}}}},
            "columns": ["levels", "level_flow_imbalance", "trade_flow", "add_flow", "last_trade", "event"]}}"#
        ));
        let mut row = vec![0.0; features.recipe().width()];
        let mut state = FeatureState::new(features.recipe());
        let mut copy = BookCopy::with_room(1000);
        let extras = [0, 1, 2, 3].map(|symbol| Event::extra(symbol, 0, "held", 1.0));
        let allocations = allocator_calls_in(|| {
            for event in extras.iter().chain(&events) {
                if copy.advance(&market, 8) {
                    copy.start(&market, event.symbol);
                    features.save_into(event.symbol, &mut state);
                    features.restore(event.symbol, &state).unwrap();
                }
                copy.preserve(&market, event);
                features.apply(&mut market.update(event).unwrap(), &mut row);
            }
        });
        assert_eq!(allocations, 0);
        assert!(features.rows(0) > 0);
    }
}
