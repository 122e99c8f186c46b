//! Trades, adds and cancels as columns; decays; sampling and resets by time; and extras.

use attick_market::Side::{Ask, Bid};
use attick_market::{
    Event, Features, Kind, Limits, Market, MarketError, Recipe, Side, Simulation, Simulator, Status,
};

use crate::rig::{CENT, Rig, assert_close};

const MS: i64 = 1_000_000;
const FLOWS: &str = r#"["trade_flow", "trade_volume", "trade_count", "add_flow", "cancel_flow"]"#;

fn add(order_id: u64, side: Side, cents: i64, size: f64) -> Event {
    Event::add(0, 0, order_id, side, cents * CENT, size)
}

fn bare(time_ns: i64) -> Event {
    Event::new(Kind::Nothing, 0, time_ns)
}

fn bought(time_ns: i64, size: f64) -> Event {
    Event::trade(0, time_ns, Some(Bid), 101 * CENT, size)
}

/// After one row, of orders of 10: ids 1 to 3 bid 99, 98 and 97 cents, and 4 to 6 ask 101, 102 and 103.
fn rig_with_orders(fields: &str) -> Rig {
    let mut rig = Rig::new(&format!(r#"{{"levels": 2, {fields}}}"#));
    rig.send(Event::clear(0, 0).more());
    for depth in 0..3 {
        rig.send(add(1 + depth as u64, Bid, 99 - depth, 10.0).more());
        rig.send(add(4 + depth as u64, Ask, 101 + depth, 10.0).more());
    }
    rig.send(bare(0));
    rig
}

#[test]
fn each_kind_of_event_is_a_trade_an_add_a_cancel_or_none() {
    let of_kind = |kind, event| Event { kind, ..event };
    let replace = Event { new_order_id: 9, ..of_kind(Kind::Replace, add(4, Bid, 101, 4.0)) };
    for (event, expected) in [
        (bought(0, 3.0), [3, 3, 1, 0, 0]),
        (Event::trade(0, 0, Some(Ask), 0, 3.0), [-3, 3, 1, 0, 0]),
        (Event::trade(0, 0, None, 0, 3.0), [0, 3, 1, 0, 0]),
        (Event::fill(0, 0, 1, 4.0), [-4, 4, 1, 0, 0]),
        (of_kind(Kind::FillAt, Event::fill(0, 0, 4, 10.0)), [10, 10, 1, 0, 0]),
        (Event::fill(0, 0, 77, 4.0), [0, 4, 1, 0, 0]),
        (of_kind(Kind::ReduceTraded, Event::reduce(0, 0, 1, 4.0)), [0; 5]),
        (of_kind(Kind::ModifyTraded, add(1, Bid, 99, 4.0)), [0; 5]),
        (add(9, Bid, 98, 5.0), [0, 0, 0, 5, 0]),
        (add(9, Ask, 100, 5.0), [0, 0, 0, -5, 0]),
        (add(9, Bid, 97, 5.0), [0; 5]),
        (Event::reduce(0, 0, 2, 4.0), [0, 0, 0, 0, 4]),
        (Event::reduce(0, 0, 2, 40.0), [0, 0, 0, 0, 10]),
        (Event::delete(0, 0, 5), [0, 0, 0, 0, -10]),
        (Event::delete(0, 0, 6), [0; 5]),
        (of_kind(Kind::Modify, add(1, Bid, 99, 4.0)), [0, 0, 0, 0, 6]),
        (of_kind(Kind::Modify, add(1, Bid, 99, 14.0)), [0, 0, 0, 4, 0]),
        (of_kind(Kind::Modify, add(1, Bid, 100, 4.0)), [0, 0, 0, 4, 10]),
        (of_kind(Kind::Modify, add(3, Bid, 99, 4.0)), [0, 0, 0, 4, 0]),
        (replace, [0, 0, 0, -4, -10]),
        (of_kind(Kind::Added, add(0, Ask, 102, 7.0)), [0, 0, 0, -7, 0]),
        (of_kind(Kind::Cancelled, add(0, Bid, 100, 7.0)), [0, 0, 0, 0, 7]),
        (of_kind(Kind::Cancelled, add(0, Bid, 97, 7.0)), [0; 5]),
    ] {
        let mut rig = rig_with_orders(&format!(r#""columns": {FLOWS}"#));
        assert_eq!(rig.row(event), expected.map(|value| value as f32), "{event:?}");
        assert_eq!(rig.row(bare(0)), [0.0; 5], "after {event:?}");
    }
}

#[test]
fn a_level_that_changes_is_an_add_or_a_cancel_but_a_snapshot_is_neither() {
    let mut rig = Rig::new(r#"{"levels": 1, "columns": ["add_flow", "cancel_flow"]}"#);
    rig.top((99, 5.0), (101, 5.0));
    assert_eq!(rig.row(Event::level(0, 0, Bid, 99 * CENT, 8.0)), [3.0, 0.0]);
    assert_eq!(rig.row(Event::level(0, 0, Ask, 101 * CENT, 1.0)), [0.0, -4.0]);
    assert_eq!(rig.top((98, 50.0), (100, 5.0)).2, [0.0, 0.0]);
    rig.send(Event { side: Ask, ..Event::new(Kind::ClearSide, 0, 0).more() });
    assert_eq!(rig.row(Event::level(0, 0, Ask, 101 * CENT, 1.0)), [0.0, 0.0]);
}

#[test]
fn the_last_trade_stays_and_the_event_does_not() {
    let mut rig = rig_with_orders(r#""columns": ["last_trade", "event"]"#);
    assert_close(&rig.row(add(9, Bid, 98, 4.0)), &[0.0, 0.0, 1.0, 1.0, 5f64.ln(), -200.0]);
    assert_close(&rig.row(Event::fill(0, 0, 1, 2.0)), &[-100.0, -1.0, 3.0, -1.0, 3f64.ln(), -100.0]);
    assert_close(&rig.row(Event::delete(0, 0, 6)), &[-100.0, -1.0, 2.0, -1.0, 11f64.ln(), 300.0]);
    assert_close(&rig.row(bare(0)), &[-100.0, -1.0, 0.0, 0.0, 0.0, 0.0]);
    // The resting side of a trade that has been told does not take the trade's place.
    rig.send(Event { kind: Kind::FillAt, price: 102 * CENT, ..Event::fill(0, 0, 4, 1.0).more() });
    let resting_side = Event { kind: Kind::ReduceTraded, ..Event::reduce(0, 0, 4, 1.0) };
    assert_close(&rig.row(resting_side), &[200.0, 1.0, 3.0, 1.0, 2f64.ln(), 200.0]);
}

#[test]
fn orders_are_counted_where_the_feed_tells_them() {
    let mut rig = rig_with_orders(r#""columns": ["order_counts"]"#);
    assert_eq!(rig.row(add(9, Bid, 98, 4.0)), [1.0, 1.0, 1.0, 2.0]);
    assert_eq!(rig.top((99, 1.0), (101, 1.0)).0, Status::Invalid);
    let counted =
        |side, cents, order_id| Event { kind: Kind::CountedLevel, order_id, ..add(0, side, cents, 1.0) };
    rig.send(counted(Bid, 99, 7).more());
    assert_eq!(rig.row(counted(Ask, 101, 3)), [3.0, 7.0, 0.0, 0.0]);
}

#[test]
fn each_level_has_its_own_order_flow_summed_over_skipped_ticks() {
    let mut rig = rig_with_orders(r#""columns": ["level_flow_imbalance"], "sampling": {"every": 3}"#);
    rig.send(add(9, Bid, 98, 4.0));
    // Every ask moves up a level: 10 leaves the first, and 10 the second.
    rig.send(Event::delete(0, 0, 4));
    assert_eq!(rig.row(Event::reduce(0, 0, 1, 3.0)), [7.0, 14.0]);
    rig.send(Event::delete(0, 0, 6));
    rig.send(bare(0));
    assert_eq!(rig.row(bare(0)), [0.0, 10.0]);
}

#[test]
fn flows_decay_by_the_time_between_rows_down_to_zero() {
    let mut rig =
        rig_with_orders(r#""columns": ["trade_flow", "spread", "mid_return"], "decays": ["1s", "2s"]"#);
    assert_eq!(rig.row(bought(5 * MS, 8.0)), [8.0, 8.0, 8.0, 200.0, 0.0, 0.0, 0.0]);
    assert_close(&rig.row(bought(2005 * MS, 1.0))[..3], &[1.0, 3.0, 5.0]);
    // Time that goes back a little is no time.
    assert_close(
        &rig.row(Event { time_ns: 2000 * MS, ..add(9, Bid, 100, 1.0) })[1..],
        &[3.0, 5.0, 1e4 / 100.5, 50.0, 50.0, 50.0],
    );
    assert_eq!(rig.row(bare(200_000 * MS))[..3], [0.0; 3]);
}

#[test]
fn sampling_by_time_takes_the_first_tick_of_each_period_with_all_the_flow() {
    let mut rig =
        rig_with_orders(r#""columns": ["trade_count", "time_of_day"], "sampling": {"every": "100ms"}"#);
    let rows = [99, 130, 199, 200, 150, 86_400_950].map(|ms| rig.send(bought(ms * MS, 1.0)).unwrap().2);
    assert_eq!(rows, [vec![], vec![2.0, 0.13], vec![], vec![2.0, 0.2], vec![], vec![2.0, 0.95]]);
}

#[test]
fn trades_while_the_book_is_crossed_count_and_those_in_a_gap_do_not() {
    let mut rig = rig_with_orders(r#""columns": ["trade_flow", "last_trade"]"#);
    rig.send(add(9, Bid, 101, 1.0));
    assert_eq!(rig.send(bought(0, 5.0)).unwrap().0, Status::Crossed);
    assert_eq!(rig.row(Event::delete(0, 0, 9)), [5.0, 100.0, 1.0]);
    rig.send(Event::new(Kind::Gap, 0, 0));
    rig.send(bought(0, 5.0));
    assert_eq!(rig.top((99, 1.0), (101, 1.0)), (Status::Ok, true, vec![0.0; 3]));
}

#[test]
fn a_long_silence_starts_afresh_but_keeps_the_trade_that_ends_it() {
    let columns =
        r#""columns": ["trade_flow", "last_trade", "time_gap"], "decays": ["1h"], "reset_after": "1s""#;
    let mut rig = rig_with_orders(columns);
    assert!(!rig.send(bought(999 * MS, 5.0)).unwrap().1);
    assert_eq!(rig.send(bought(1999 * MS, 2.0)), Some((Status::Ok, true, vec![0.0, 0.0, 100.0, 1.0, 0.0])));
    assert_eq!(rig.send(bare(1999 * MS)), Some((Status::Ok, false, vec![0.0, 0.0, 100.0, 1.0, 0.0])));
    assert_eq!(rig.send(bare(5000 * MS)), Some((Status::Ok, true, vec![0.0; 5])));
}

#[test]
fn a_size_that_no_row_can_hold_spoils_one_tick() {
    let mut rig = rig_with_orders(r#""columns": ["trade_flow"], "decays": ["1s"]"#);
    assert_eq!(rig.send(bought(0, 1e300)).unwrap().0, Status::Invalid);
    assert_eq!(rig.row(bought(0, 2.0)), [2.0, 2.0]);
    assert!(matches!(rig.market.update(&bought(0, f64::NAN)), Err(MarketError::BadSize { .. })));
}

#[test]
fn extras_are_as_last_set_and_outlast_a_new_day_but_not_their_symbol() {
    let mut rig = rig_with_orders(r#""columns": ["spread"], "extra": ["position", "fee"]"#);
    assert_eq!(rig.send(Event::extra(0, 0, "fee", 0.5)), None);
    rig.send(Event::extra(1, 0, "position", 9.0));
    assert_eq!(rig.send(bare(5000 * MS)).unwrap().0, Status::Invalid);
    // The gateway's clock is not the feed's, so this begins no day.
    rig.send(Event::extra(0, 1, "position", -3.0));
    assert_eq!(rig.send(bare(5000 * MS)), Some((Status::Ok, false, vec![200.0, -3.0, 0.5])));
    assert_eq!(rig.quote(1, [&[(99, 1.0)], &[(101, 1.0)]]), (Status::Ok, true, vec![200.0, -3.0, 0.5]));
    rig.market.reset(0);
    assert_eq!(rig.top((99, 1.0), (101, 1.0)).0, Status::Invalid);

    let mut set = |number| rig.market.update(&Event::extra(0, 0, &format!("{number}"), 1.0)).err();
    assert_eq!((0..Limits::EXTRAS).find_map(&mut set), None);
    assert_eq!(set(Limits::EXTRAS), Some(MarketError::TooManyExtras));
}

#[test]
fn recipes_that_share_a_market_give_the_rows_that_each_gives_alone() {
    let recipes = [
        r#"{"levels": 3}"#.into(),
        format!(r#"{{"levels": 1, "columns": {FLOWS}, "decays": ["5ms"], "sampling": {{"every": "2ms"}}}}"#),
        r#"{"levels": 5, "columns": ["levels", "add_flow", "event"], "basket": ["B", "A"]}"#.into(),
    ];
    let mut rigs = recipes.each_ref().map(|recipe| Rig::new(recipe));
    let mut market = Market::new(Limits::for_symbols(3)).unwrap();
    let mut sharing = recipes.map(|recipe| Rig::new(&recipe).features);
    for event in Simulator::new(Simulation { seed: 1, symbols: 3, ticks: 2000 }) {
        let mut update = market.update(&event).unwrap();
        for (features, rig) in sharing.iter_mut().zip(&mut rigs) {
            let mut row = vec![0.0; features.recipe().width()];
            let outcome = features.apply(&mut update, &mut row);
            row.retain(|_| outcome.is_some_and(|outcome| outcome.status.reaches_model()));
            assert_eq!(outcome.map(|outcome| (outcome.status, outcome.reset_model, row)), rig.send(event));
        }
    }
    assert!(sharing.iter().all(|features| features.rows(0) > 100));
}

#[test]
fn the_simulator_trades_with_resting_and_hidden_orders() {
    let recipe = Recipe::from_json(r#"{"levels": 1, "columns": ["trade_volume"]}"#).unwrap();
    let mut features = Features::new(&recipe, 1).unwrap();
    let mut market = Market::new(Limits::for_symbols(1)).unwrap();
    let events: Vec<_> = Simulator::new(Simulation { ticks: 5000, ..Simulation::default() }).collect();
    let mut in_rows = 0.0;
    for event in &events {
        let mut row = [0.0];
        features.apply(&mut market.update(event).unwrap(), &mut row);
        in_rows += f64::from(row[0]);
    }
    let volume = |kind| events.iter().filter(|event| event.kind == kind).map(|event| event.size).sum::<f64>();
    assert!(volume(Kind::Trade) > 0.0 && volume(Kind::Fill) > 0.0);
    assert_eq!(in_rows, volume(Kind::Trade) + volume(Kind::Fill));
}
