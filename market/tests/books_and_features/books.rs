//! The books, fed directly as a gateway feeds them.

use std::collections::{BTreeMap, HashMap};

use attick_market::Side::{Ask, Bid};
use attick_market::{
    Event, Kind, Limits, Market, MarketError, PRICE_SCALE, Side, Simulation, Simulator, Status,
};
use rand::{Rng, SeedableRng};

use crate::rig::{brief, levels_of};

fn add(order_id: u64, side: Side, price: i64, size: f64) -> Event {
    Event::add(0, 0, order_id, side, price * PRICE_SCALE, size)
}

fn bare(kind: Kind) -> Event {
    Event::new(kind, 0, 0)
}

fn run(market: &mut Market, events: &[Event]) -> Vec<String> {
    events.iter().filter_map(|event| market.apply(event).unwrap().map(|tick| brief(&tick))).collect()
}

fn market() -> Market {
    Market::new(Limits::for_symbols(4)).unwrap()
}

#[test]
fn a_crossed_book_is_reported_and_never_matched() {
    let mut market = market();
    let events = [
        bare(Kind::Clear).more(),
        add(1, Ask, 101, 5.0).more(),
        add(2, Ask, 103, 1.0),
        add(3, Bid, 102, 2.0),
        Event::delete(0, 0, 1),
    ];
    assert_eq!(
        run(&mut market, &events),
        ["one_sided / 5@101 1@103", "crossed 2@102 / 5@101 1@103", "ok 2@102 / 1@103"]
    );
    assert_eq!(market.anomalies().to_string(), "crossed_books 1");
}

#[test]
fn a_cancel_takes_from_the_order_that_it_names() {
    let events = [
        add(1, Bid, 100, 10.0).more(),
        add(2, Bid, 100, 20.0).more(),
        Event::reduce(0, 0, 2, 5.0),
        Event::delete(0, 0, 1),
    ];
    assert_eq!(run(&mut market(), &events), ["one_sided 25@100 /", "one_sided 15@100 /"]);
}

#[test]
fn a_replacement_at_the_same_price_sets_the_level() {
    for kind in [Kind::Replace, Kind::Modify] {
        let replace = Event { kind, new_order_id: 2, ..add(1, Bid, 100, 4.0) };
        assert_eq!(run(&mut market(), &[add(1, Bid, 100, 10.0).more(), replace]), ["one_sided 4@100 /"]);
    }
}

#[test]
fn fractional_sizes_add_as_decimals() {
    let events = [
        add(1, Ask, -5, 0.1).more(),
        add(2, Ask, -5, 0.2),
        add(3, Bid, -6, 0.3).more(),
        Event::reduce(0, 0, 3, 0.1),
        Event::reduce(0, 0, 3, 0.2),
    ];
    let mut market = market();
    assert_eq!(
        run(&mut market, &events),
        ["one_sided / 0.3@-5", "partial 0.2@-6 / 0.3@-5", "one_sided / 0.3@-5"]
    );
    assert_eq!(market.anomalies().to_string(), "none");
}

#[test]
fn statuses_come_in_their_order_and_a_clear_ends_a_gap() {
    let mut market = market();
    let book = [add(1, Bid, 99, 1.0).more(), add(2, Ask, 101, 1.0)];
    let script = [
        &book[..],
        &[bare(Kind::Halt), bare(Kind::Gap), bare(Kind::Resume), bare(Kind::Clear)],
        &book,
        &[bare(Kind::Nothing)],
    ];
    let seen: Vec<_> = script
        .concat()
        .iter()
        .filter_map(|event| market.apply(event).unwrap().map(|tick| (tick.status, tick.restarts)))
        .collect();
    use Status::*;
    assert_eq!(
        seen,
        [
            (Partial, false),
            (Halted, false),
            (Gap, false),
            (Gap, false),
            (OneSided, false),
            (Ok, true),
            (Ok, false)
        ]
    );
}

#[test]
fn an_event_that_shows_a_missing_order_makes_the_book_partial_until_a_clear() {
    let snapshot = [bare(Kind::Clear).more(), add(1, Bid, 99, 1.0).more(), add(2, Ask, 101, 1.0)];
    let replace = Event { kind: Kind::Replace, order_id: 7, new_order_id: 8, ..add(7, Bid, 100, 1.0) };
    let unknown =
        [(Event::reduce(0, 0, 7, 1.0), "partial"), (replace, "partial"), (Event::delete(0, 0, 7), "ok")];
    for (event, status) in unknown {
        let seen = run(&mut market(), &[&snapshot[..], &[event, bare(Kind::Nothing)], &snapshot].concat());
        assert_eq!(seen, ["ok", status, status, "ok"].map(|status| format!("{status} 1@99 / 1@101")));
    }
}

#[test]
fn anomalies_are_counted_and_survived() {
    let mut market = market();
    let events =
        [add(1, Bid, 99, 5.0), add(1, Bid, 98, 6.0), Event::delete(0, 0, 7), Event::reduce(0, -1, 1, 9.0)];
    assert_eq!(run(&mut market, &events)[1..], ["one_sided 6@98 /", "one_sided 6@98 /", "one_sided /"]);
    let expected = "unknown_orders 1, duplicate_orders 1, oversized_reductions 1, time_reversals 1";
    assert_eq!(market.anomalies().to_string(), expected);
}

#[test]
fn a_limit_refuses_the_event_and_leaves_a_gap() {
    let mut market = Market::new(Limits { symbols: 2, orders: 2, levels: 32 }).unwrap();
    run(&mut market, &[1, 2, 3, 4].map(|id| [add(id, Bid, 99, 0.25), add(id + 4, Ask, 101, 0.25)]).concat());
    let mut refusal = |event| market.apply(&event).err();
    assert_eq!(refusal(add(9, Bid, 99, 1.0)), Some(MarketError::TooManyOrders { limit: 2 }));
    assert_eq!(refusal(Event::level(1, 0, Bid, 1, 1.0)), Some(MarketError::TooManyLevels { limit: 32 }));
    assert_eq!(refusal(Event::clear(2, 0)), Some(MarketError::TooManySymbols { symbol: 2, limit: 2 }));
    assert_eq!(refusal(Event::reduce(0, 0, 1, -1.0)), Some(MarketError::BadSize { size: -1.0 }));
    assert_eq!(run(&mut market, &[bare(Kind::Nothing)]), ["gap 1@99 / 1@101"]);

    market.reset(0);
    assert_eq!(market.live_orders(), 0);
    assert_eq!(run(&mut market, &[Event::level(1, 0, Bid, PRICE_SCALE, 1.0)]), ["gap 1@1 /"]);
}

#[test]
fn a_side_takes_its_stated_depth_in_either_order_and_no_more() {
    for side in [Bid, Ask] {
        let mut market = Market::new(Limits::default()).unwrap();
        let mut apply = |price| market.apply(&Event::level(0, 0, side, price, 1.0)).err();
        assert_eq!((0..Limits::LEVELS_PER_SIDE as i64).find_map(&mut apply), None);
        assert_eq!(apply(-1), Some(MarketError::SideTooDeep));
    }
}

#[test]
fn random_events_give_the_books_of_a_plain_map_of_orders() {
    use Kind::*;
    for seed in 0..8 {
        let mut random = rand_pcg::Pcg64Mcg::seed_from_u64(seed);
        let mut market = market();
        let mut orders = HashMap::<(u32, u64), (Side, i64, f64)>::new();
        let ids = 20 << (seed % 4 * 2);
        let prices = 5 << seed;
        for step in 0..20_000 {
            let kinds: &[Kind] = if step % 700 == 699 {
                &[Clear, ClearSide, Reset]
            } else {
                &[Add, Add, Add, Modify, ModifyTraded, Reduce, ReduceTraded, Fill, FillAt, Delete, Replace]
            };
            let event = Event {
                order_id: random.random_range(0..ids),
                new_order_id: random.random_range(0..ids),
                price: random.random_range(-prices..prices),
                size: random.random_range(1..9).into(),
                side: if random.random() { Bid } else { Ask },
                ..Event::new(kinds[random.random_range(0..kinds.len())], random.random_range(0..4), 0)
            };
            let Event { symbol, side, price, size, .. } = event;
            let key = (symbol, event.order_id);
            match (event.kind, orders.get(&key).copied()) {
                (Add | Modify | ModifyTraded, _) => _ = orders.insert(key, (side, price, size)),
                (Reduce | ReduceTraded | Fill | FillAt, Some((side, price, resting))) if resting > size => {
                    _ = orders.insert(key, (side, price, resting - size))
                }
                (Reduce | ReduceTraded | Fill | FillAt | Delete, _) | (Replace, None) => {
                    _ = orders.remove(&key)
                }
                (Replace, Some((side, ..))) => {
                    orders.remove(&key);
                    orders.insert((symbol, event.new_order_id), (side, price, size));
                }
                (kind, _) => {
                    orders.retain(|key, order| key.0 != symbol || kind == ClearSide && order.0 != side)
                }
            }
            market.apply(&event).unwrap();
            if step % 16 == 0 {
                let mut sides = [BTreeMap::new(), BTreeMap::new()];
                for (_, &(side, price, size)) in orders.iter().filter(|(key, _)| key.0 == symbol) {
                    *sides[side as usize].entry(price).or_insert(0.0) += size;
                }
                let [bids, asks] = sides.map(BTreeMap::into_iter);
                assert_eq!(
                    levels_of(market.book(symbol)),
                    [bids.rev().collect::<Vec<_>>(), asks.collect()],
                    "seed {seed}, step {step}"
                );
                assert_eq!(market.live_orders(), orders.len());
            }
        }
    }
}

#[test]
fn the_simulator_is_sound_and_its_imbalance_leads_the_mid() {
    let simulation = Simulation { seed: 5, symbols: 1, ticks: 100_000 };
    assert!(Simulator::new(simulation).take(1000).eq(Simulator::new(simulation).take(1000)));
    let mut market = market();
    let mut ticks = Vec::new();
    for event in Simulator::new(simulation) {
        if let Some(tick) = market.apply(&event).unwrap() {
            assert_eq!(tick.status, Status::Ok);
            let book = tick.book();
            ticks.push((book.mid().unwrap(), book.bids[0].size - book.asks[0].size));
        }
    }
    assert_eq!((ticks.len(), market.anomalies().to_string()), (100_000, "none".into()));
    let agreements: Vec<_> =
        ticks.windows(21).map(|run| (run[20].0 - run[0].0) * run[0].1).filter(|&sign| sign != 0.0).collect();
    let right = agreements.iter().filter(|&&sign| sign > 0.0).count();
    assert!(
        agreements.len() > 20_000 && right * 10 > agreements.len() * 6,
        "{right} of {}",
        agreements.len()
    );
}

/// The status of each tick, for a reader of two levels, and whether it restarts the model.
fn statuses(market: &mut Market, events: &[Event]) -> Vec<(Status, bool)> {
    let seen = |event| market.apply(event).unwrap().map(|tick| (tick.status_at(2), tick.restarts));
    events.iter().filter_map(seen).collect()
}

#[test]
fn a_second_back_in_time_is_a_new_day_and_less_is_a_reversal() {
    const SECOND: i64 = 1_000_000_000;
    for (midnight_ns, reversals) in [(0, 2), (1_700_000_000 * SECOND, 3)] {
        let noon_ns = midnight_ns + 43_200 * SECOND;
        let mut market = Market::new(Limits::for_symbols(1)).unwrap();
        let events = [
            Event::clear(0, noon_ns).more(),
            Event::add(0, noon_ns, 1, Side::Bid, 99, 1.0).more(),
            Event::add(0, noon_ns, 2, Side::Ask, 101, 1.0),
            Event::new(Kind::Nothing, 0, noon_ns - SECOND + 1),
            // Neither an event with no time nor the old orders of a snapshot begin a day.
            Event::new(Kind::Nothing, 0, 0),
            Event::new(Kind::Nothing, 0, noon_ns),
            Event::clear(0, noon_ns).more(),
            Event::add(0, noon_ns - 60 * SECOND, 1, Side::Bid, 99, 1.0).more(),
            Event::add(0, noon_ns, 2, Side::Ask, 101, 1.0),
            Event::add(0, noon_ns - SECOND, 3, Side::Bid, 98, 1.0),
            Event::add(0, noon_ns - SECOND, 4, Side::Ask, 102, 1.0),
        ];
        let seen = statuses(&mut market, &events);
        assert_eq!(seen[..5], [(Status::Ok, false); 5]);
        assert_eq!(seen[5..], [(Status::OneSided, false), (Status::Partial, true)]);
        assert_eq!((market.live_orders(), market.anomalies().time_reversals), (2, reversals));
    }
}

#[test]
fn levels_beyond_the_known_depth_are_partial_until_a_clear() {
    let bid = |price, size| Event::level(0, 1, Side::Bid, price, size);
    let ask = Event::level(0, 1, Side::Ask, 101, 1.0);
    let events = [
        Event::clear(0, 1).more(),
        Event::known_to(0, 1, Side::Bid, 98).more(),
        ask.more(),
        bid(99, 1.0).more(),
        bid(98, 1.0),
        bid(90, 1.0),
        bid(99, 0.0),
        bid(100, 1.0),
        bid(100, 0.0),
        Event::clear(0, 1).more(),
        ask.more(),
        bid(90, 1.0),
    ];
    let seen = statuses(&mut Market::new(Limits::for_symbols(1)).unwrap(), &events);
    let seen: Vec<_> = seen.iter().map(|(status, _)| status.name()).collect();
    assert_eq!(seen, ["ok", "ok", "partial", "ok", "partial", "ok"]);
}
