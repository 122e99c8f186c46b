//! One stream of rows over several symbols.

use attick_market::{Event, Kind, Side, Simulation, Simulator, Status};

use crate::rig::{CENT, Made, Rig, assert_close};

/// The basket's order is not that of the slots.
const RETURNS: &str = r#"{"levels": 1, "columns": ["mid_return", "trade_flow"], "basket": ["b", "A"]}"#;
const A: u32 = 0;
const B: u32 = 1;
const OTHER: u32 = 2;

fn tick_at(rig: &mut Rig, symbol: u32, mid_cents: i64) -> Made {
    rig.quote_of(symbol, 0, [&[(mid_cents - 1, 1.0)], &[(mid_cents + 1, 1.0)]])
}

fn running(recipe: &str) -> Rig {
    let mut rig = Rig::new(recipe);
    tick_at(&mut rig, A, 100);
    tick_at(&mut rig, B, 200);
    rig
}

#[test]
fn any_member_makes_a_row_once_all_have_ticked_and_no_flow_is_told_twice() {
    let mut rig = Rig::new(RETURNS);
    assert_eq!(tick_at(&mut rig, A, 100).0, Status::OneSided);
    assert_eq!(tick_at(&mut rig, OTHER, 100).0, Status::Skipped);
    assert_eq!(tick_at(&mut rig, B, 200), (Status::Ok, false, vec![0.0, 0.0, 0.0, 0.0, 1.0, 1.0]));
    assert_close(&tick_at(&mut rig, A, 101).2, &[0.0, 0.0, 100.0, 0.0, 0.0, 1.0]);
    rig.send(Event::trade(A, 0, Some(Side::Ask), 100 * CENT, 4.0).more());
    assert_close(&tick_at(&mut rig, B, 199).2, &[-50.0, 0.0, 0.0, -4.0, 1.0, 0.0]);
    assert_eq!((rig.features.streams(), rig.features.rows(A), rig.features.rows(OTHER)), (1, 3, 0));
}

#[test]
fn a_member_in_the_middle_of_an_event_shows_its_last_tick() {
    let mut rig = running(r#"{"levels": 1, "columns": ["raw_levels"], "basket": ["A", "B"]}"#);
    rig.start_snapshot(A, 0, [&[(500, 9.0)], &[]]);
    assert_close(&tick_at(&mut rig, B, 300).2, &[1.01, 1.0, 0.99, 1.0, 3.01, 1.0, 2.99, 1.0, 0.0, 1.0]);
}

#[test]
fn a_halted_member_stops_the_rows_and_the_others_moves_add_up() {
    let mut rig = running(RETURNS);
    rig.send(Event::new(Kind::Halt, A, 0).more());
    assert_eq!(tick_at(&mut rig, B, 202).0, Status::Halted);
    assert_eq!(tick_at(&mut rig, B, 204).0, Status::Halted);
    let (status, reset_model, row) = rig.send(Event::new(Kind::Resume, A, 0)).unwrap();
    assert_eq!((status, reset_model), (Status::Ok, false));
    assert_close(&row, &[200.0, 0.0, 0.0, 0.0, 1.0, 1.0]);
}

#[test]
fn a_gap_in_one_member_is_the_baskets_until_its_snapshot_is_whole() {
    let refused = Event::level(A, 0, Side::Bid, 1, -1.0);
    for cause in [Event::new(Kind::Gap, A, 0).more(), refused] {
        let mut rig = running(RETURNS);
        // Features never see an event that the market refuses.
        assert_eq!(rig.market.update(&cause).is_err(), cause == refused);
        assert_eq!(tick_at(&mut rig, B, 202).0, Status::Gap);
        rig.start_snapshot(A, 0, [&[(109, 1.0)], &[(111, 1.0)]]);
        assert_eq!(tick_at(&mut rig, B, 204).0, Status::OneSided);
        let first = rig.send(Event::new(Kind::Nothing, A, 0));
        assert_eq!(first, Some((Status::Ok, true, vec![0.0, 0.0, 0.0, 0.0, 0.0, 1.0])));
        assert_close(&tick_at(&mut rig, B, 255).2, &[2500.0, 0.0, 0.0, 0.0, 1.0, 0.0]);
    }
}

#[test]
fn on_a_new_day_the_basket_waits_for_every_member() {
    const HOUR_NS: i64 = 3_600_000_000_000;
    let mut rig = Rig::new(RETURNS);
    let ticks = [(A, 16), (B, 16), (A, 9), (A, 10), (B, 10), (A, 10)].map(|(symbol, hour)| {
        let (status, reset_model, _) = rig.quote_of(symbol, hour * HOUR_NS, [&[(99, 1.0)], &[(101, 1.0)]]);
        (status.name(), reset_model)
    });
    let waiting = ("one_sided", false);
    assert_eq!(ticks, [waiting, ("ok", false), waiting, waiting, ("ok", true), ("ok", false)]);
}

#[test]
fn the_worst_book_gives_the_status() {
    let mut rig = running(RETURNS);
    rig.send(Event::reduce(A, 0, 77, 1.0));
    assert_eq!(tick_at(&mut rig, B, 200).0, Status::Partial);
    rig.quote_of(A, 0, [&[(101, 1.0)], &[(100, 1.0)]]);
    assert_eq!(tick_at(&mut rig, B, 200).0, Status::Crossed);
    assert_eq!(tick_at(&mut rig, A, 100).0, Status::Ok);
}

#[test]
fn a_member_that_moves_to_another_slot_restarts_the_basket() {
    let mut rig = running(RETURNS);
    rig.features.remove_symbol(A);
    assert_eq!(tick_at(&mut rig, A, 100).0, Status::Skipped);
    assert_eq!(tick_at(&mut rig, B, 200).0, Status::OneSided);
    rig.features.add_symbol(OTHER, Some(1));
    assert_eq!(tick_at(&mut rig, OTHER, 900), (Status::Ok, true, vec![0.0, 0.0, 0.0, 0.0, 1.0, 1.0]));
}

#[test]
fn each_member_has_its_own_scaling_and_extras_and_the_flags_have_none() {
    let mut rig = Rig::new(
        r#"{"levels": 1, "columns": ["spread"], "extra": ["held"], "basket": ["A", "B"],
            "scaling": {"fixed": {"mean": [100, 0, 0, 1, 9, 9], "std": [1, 2, 10, 1, 0, 0]}}}"#,
    );
    rig.send(Event::extra(A, 0, "held", 6.0));
    tick_at(&mut rig, A, 100);
    assert_eq!(tick_at(&mut rig, B, 200).0, Status::Invalid);
    rig.send(Event::extra(B, 0, "held", 5.0));
    rig.send(Event::extra(A, 0, "held", 8.0));
    assert_close(&tick_at(&mut rig, B, 200).2, &[100.0, 4.0, 10.0, 4.0, 1.0, 1.0]);
}

#[test]
fn a_basket_of_one_is_the_symbol_alone() {
    for sampling in [r#""all""#, r#"{"every": 3}"#, r#"{"every": "3ms"}"#, r#"{"changes": 1}"#] {
        let fields = format!(
            r#""levels": 3, "decays": ["2ms"], "reset_after": "25ms", "sampling": {sampling},
            "scaling": {{"moving": {{"half_life": 20, "warm_up": 0}}}},
            "columns": ["levels", "order_flow_imbalance", "level_flow_imbalance", "mid_return", "time",
                        "time_gap", "order_counts", "trade_flow", "cancel_flow", "last_trade", "event"]"#
        );
        let mut alone = Rig::new(&format!("{{{fields}}}"));
        let mut basket = Rig::new(&format!(r#"{{{fields}, "basket": ["A"]}}"#));
        for event in Simulator::new(Simulation { ticks: 1500, ..Simulation::default() }) {
            let mut made = basket.send(event);
            let flag = made.as_mut().and_then(|(_, _, row)| row.pop());
            assert!(flag.is_none_or(|flag| flag == 1.0));
            assert_eq!(made, alone.send(event), "{sampling}");
        }
    }
}

fn statuses(recipe: &str, ticks_ms: &[(u32, i64)]) -> Vec<(&'static str, bool)> {
    let mut rig = Rig::new(recipe);
    let made = ticks_ms
        .iter()
        .map(|&(symbol, ms)| rig.quote_of(symbol, ms * 1_000_000, [&[(99, 1.0)], &[(101, 1.0)]]));
    made.map(|(status, reset_model, _)| (status.name(), reset_model)).collect()
}

#[test]
fn no_row_holds_a_member_from_a_second_or_more_later() {
    let found = statuses(RETURNS, &[(A, 5000), (B, 1000), (B, 4000), (B, 4001), (A, 5001)]);
    assert_eq!(found[..3], [("one_sided", false); 3]);
    assert_eq!(found[3..], [("ok", false); 2]);
}

#[test]
fn after_a_silence_the_basket_waits_for_every_member() {
    let recipe = r#"{"levels": 1, "basket": ["A", "B"], "reset_after": "5s"}"#;
    let found = statuses(recipe, &[(A, 1), (B, 2), (A, 5002), (A, 5003), (B, 5004), (A, 5005)]);
    let waiting = ("one_sided", false);
    assert_eq!(found, [waiting, ("ok", false), waiting, waiting, ("ok", true), ("ok", false)]);
}
