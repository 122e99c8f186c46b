//! Recipes and the rows that they give.

use attick_market::{Event, Kind, Recipe, Status};

use crate::rig::{Rig, assert_close};

#[test]
fn default_columns_are_in_book_order_and_an_absent_level_repeats_the_last_price() {
    let (_, _, row) =
        Rig::new(r#"{"levels": 2}"#).quote(0, [&[(9_900, 5.0), (9_700, 0.5)], &[(10_100, 7.0)]]);
    assert_close(&row, &[100.0, 8f64.ln(), -100.0, 6f64.ln(), 100.0, 0.0, -300.0, 1.5f64.ln()]);
}

#[test]
fn the_time_is_exact_under_any_scaling() {
    let fixed = r#"{"fixed": {"mean": [9, 9, 9, 9, 0], "std": [1, 0, 2, 2, 1]}}"#;
    for scaling in ["null", fixed, r#"{"moving": {"half_life": 5, "warm_up": 0}}"#] {
        let columns = r#"["spread", "time", "imbalance"]"#;
        let mut rig = Rig::new(&format!(r#"{{"levels": 1, "columns": {columns}, "scaling": {scaling}}}"#));
        for (time_ns, pieces) in
            [(-2, [0xffff, 0xff_ffff, 0xff_fffe]), (0x18f7_abcd_ef12_3457, [0x18f7, 0xab_cdef, 0x12_3457])]
        {
            let row = rig.quote(time_ns, [&[(100, 1.0)], &[(101, 1.0)]]).2;
            assert_eq!(row[1..4], pieces.map(|piece: u32| piece as f32), "{scaling}");
        }
    }
}

#[test]
fn cents_are_told_apart_at_a_high_price_and_signs_hold_below_zero() {
    let mut rig = Rig::new(r#"{"levels": 1, "columns": ["spread", "microprice"]}"#);
    assert_close(
        &rig.top((15_000_000, 3.0), (15_000_001, 1.0)).2,
        &[1e4 / 15_000_000.5, 0.25e4 / 15_000_000.5],
    );
    assert_close(&rig.top((-101, 3.0), (-99, 1.0)).2, &[200.0, 50.0]);
}

#[test]
fn every_other_column_has_its_textbook_value() {
    let columns = r#"["raw_levels", "imbalance", "order_flow_imbalance", "mid_return", "time_gap"]"#;
    let mut rig = Rig::new(&format!(r#"{{"levels": 1, "columns": {columns}}}"#));
    assert_close(
        &rig.quote(100, [&[(99, 6.0)], &[(101, 2.0)]]).2,
        &[1.01, 2.0, 0.99, 6.0, 0.5, 0.0, 0.0, 0.0],
    );
    // A better bid of 1 arrives and the ask of 2 is swept away.
    assert_close(&rig.quote(199, [&[(100, 1.0)], &[(102, 4.0)]]).2[4..], &[-0.6, 3.0, 100.0, 100f64.ln()]);
    assert_close(&rig.quote(150, [&[(100, 1.0)], &[(102, 9.0)]]).2[5..], &[-5.0, 0.0, 0.0]);
}

#[test]
fn sampling_skips_ticks_but_order_flow_counts_them() {
    let mut rig = Rig::new(r#"{"levels": 1, "columns": ["order_flow_imbalance"], "sampling": {"every": 3}}"#);
    let rows: Vec<_> = [1.0, 2.0, 4.0, 8.0]
        .map(|size| rig.top((99, size), (101, 1.0)))
        .map(|(status, _, row)| (status, row))
        .into();
    assert_eq!(
        rows,
        [
            (Status::Ok, vec![0.0]),
            (Status::Skipped, vec![]),
            (Status::Skipped, vec![]),
            (Status::Ok, vec![7.0])
        ]
    );

    let mut rig = Rig::new(r#"{"levels": 2, "sampling": {"changes": 1}}"#);
    let statuses = [(1.0, 1.0), (1.0, 2.0), (2.0, 2.0)]
        .map(|(top, deep)| rig.quote(0, [&[(99, top), (98, deep)], &[(101, 1.0)]]).0);
    assert_eq!(statuses, [Status::Ok, Status::Skipped, Status::Ok]);
}

#[test]
fn fixed_scaling_keeps_the_cents_of_a_raw_price() {
    let scaling = r#"{"fixed": {"mean": [150000, 0, 150000, 1], "std": [0.01, 2, 0.01, 1]}}"#;
    let mut rig = Rig::new(&format!(r#"{{"levels": 1, "columns": ["raw_levels"], "scaling": {scaling}}}"#));
    assert_close(&rig.top((15_000_001, 3.0), (15_000_002, 5.0)).2, &[2.0, 2.5, 1.0, 2.0]);
}

const MOVING: &str = r#"{"levels": 1, "columns": ["raw_levels", "mid_return"],
    "scaling": {"moving": {"half_life": 4, "warm_up": 9}}}"#;

#[test]
fn moving_scaling_is_the_weighted_score_of_the_rows_so_far() {
    let mut rig = Rig::new(MOVING);
    let mut weighted = Vec::<(f64, f64)>::new();
    for row in 1..200u32 {
        let size = f64::from(1 + row * row % 17);
        let weight = (1.0 - 0.5f64.powf(0.25)).max(1.0 / f64::from(row));
        weighted.iter_mut().for_each(|(_, old)| *old *= 1.0 - weight);
        weighted.push((size, weight));
        let mean: f64 = weighted.iter().map(|(size, weight)| size * weight).sum();
        let variance: f64 = weighted.iter().map(|(size, weight)| (size - mean).powi(2) * weight).sum();
        let score = if row == 1 { 0.0 } else { (size - mean) / variance.sqrt() };
        assert_close(&rig.top((99, size), (101, 1.0)).2, &[0.0, 0.0, 0.0, score, 0.0]);
    }
}

#[test]
fn an_invalid_tick_changes_no_state() {
    let mut plain = Rig::new(MOVING);
    let mut disturbed = Rig::new(MOVING);
    for step in 1..20 {
        assert_eq!(disturbed.top((-1, 1.0), (1, 1.0)).0, Status::Invalid);
        assert_eq!(disturbed.top((99, 1e300), (101, 1.0)).0, Status::Invalid);
        assert_eq!(disturbed.quote(0, [&[(99, 1.0)], &[]]).0, Status::OneSided);
        assert_eq!(
            disturbed.top((90, step as f64), (100 + step, 1.0)),
            plain.top((90, step as f64), (100 + step, 1.0))
        );
    }
}

#[test]
fn after_a_gap_the_first_row_is_fresh_and_resets_the_model() {
    let mut rig = Rig::new(MOVING);
    let first = rig.top((99, 1.0), (101, 1.0));
    rig.top((97, 5.0), (101, 1.0));
    rig.send(Event::new(Kind::Gap, 0, 0));
    assert_eq!(rig.top((-1, 1.0), (1, 1.0)), (Status::Invalid, false, vec![]));
    assert_eq!(rig.top((99, 1.0), (101, 1.0)), (Status::Ok, true, first.2));
    assert!(!rig.top((99, 1.0), (101, 1.0)).1);
}

#[test]
fn a_saved_state_goes_on_as_the_original() {
    let mut original = Rig::new(MOVING);
    let mut restored = Rig::new(MOVING);
    (1..9).for_each(|step| _ = original.top((90, step as f64), (100 + step, 1.0)));
    let saved = serde_json::from_str(&serde_json::to_string(&original.features.save(0)).unwrap()).unwrap();
    restored.features.restore(0, &saved).unwrap();
    assert_eq!(restored.top((95, 2.0), (96, 3.0)), original.top((95, 2.0), (96, 3.0)));
    assert!(Rig::new(r#"{"levels": 1}"#).features.restore(0, &saved).is_err());
}

#[test]
fn a_recipe_states_its_needs_and_refuses_nonsense() {
    let recipe = Recipe::from_json(MOVING).unwrap();
    assert_eq!(
        (recipe.width(), recipe.column_names().len(), recipe.levels_needed(), recipe.warm_up()),
        (5, 5, 1, 9)
    );
    assert_eq!(Recipe::from_json(&recipe.to_json()), Ok(recipe));
    for (json, part) in [
        (r#"{"levels": 1, "level": 2}"#, "unknown field `level`"),
        (r#"{"levels": 1001}"#, "from 1 to 1000"),
        (r#"{"levels": 1, "columns": ["spread", "spread"]}"#, "twice"),
        (r#"{"levels": 1, "sampling": {"every": 0}}"#, "`every`"),
        (r#"{"levels": 1, "sampling": {"every": 0.5}}"#, "found 0.5"),
        (r#"{"levels": 1, "sampling": {"every": "100"}}"#, "with its unit"),
        (r#"{"levels": 1, "reset_after": "0s"}"#, "above 0"),
        (r#"{"levels": 1, "reset_after": "900years"}"#, "900years"),
        (r#"{"levels": 1, "decays": ["1s"]}"#, "a flow column"),
        (r#"{"levels": 1, "columns": ["trade_flow"], "decays": ["1s", "1s"]}"#, "trade_flow_1s"),
        (r#"{"levels": 1, "basket": ["ES", "es"]}"#, "\"es\" twice"),
        (r#"{"levels": 1, "columns": ["spread"], "extra": ["spread"]}"#, "\"spread\" twice"),
        (r#"{"levels": 1, "extra": ["symbol"]}"#, "every table has"),
        (r#"{"levels": 1, "extra": [""]}"#, "an empty one"),
        (
            r#"{"levels": 1, "columns": ["spread"], "scaling": {"fixed": {"mean": [0], "std": [0]}}}"#,
            "for spread",
        ),
    ] {
        let message = Recipe::from_json(json).unwrap_err().to_string();
        assert!(message.contains(part), "{message}");
    }
}

#[test]
fn a_recipe_keeps_its_text_and_a_new_one_keeps_its_fields() {
    // As the first release wrote it. Tables of rows carry a hash of this text.
    let released = r#"{"levels":2,"columns":["levels","mid_return"],"sampling":{"every":3}}"#;
    let new = concat!(
        r#"{"levels":1,"columns":["trade_flow"],"sampling":{"every":"100ms"},"decays":["1.5s"],"#,
        r#""reset_after":"5min","basket":["ES","NQ"],"extra":["position"],"any_feed":true}"#
    );
    for text in [released, new] {
        assert_eq!(Recipe::from_json(text).unwrap().to_json(), text);
    }
    let names = Recipe::from_json(new).unwrap().column_names().join(" ");
    let member = |name| format!("{name}_trade_flow {name}_trade_flow_1.5s {name}_position");
    assert_eq!(names, format!("{} {} ES_ticked NQ_ticked", member("ES"), member("NQ")));
}

#[test]
fn a_recipe_says_what_a_feed_must_have() {
    let needs = |fields: &str| {
        let recipe = Recipe::from_json(&format!(r#"{{"levels": 3, {fields}}}"#)).unwrap();
        let wanted = [recipe.needs_trades(), recipe.needs_order_flow(), recipe.needs_order_counts()];
        (wanted, recipe.needs_time(), recipe.levels_needed())
    };
    assert_eq!(needs(r#""columns": ["trade_flow"]"#), ([true, false, false], false, 1));
    assert_eq!(needs(r#""columns": ["add_flow"], "decays": ["1s"]"#), ([false, true, false], true, 3));
    assert_eq!(needs(r#""columns": ["event"], "reset_after": "1s""#), ([true, true, false], true, 1));
    assert_eq!(
        needs(r#""columns": ["event", "order_counts"], "any_feed": true"#),
        ([false, false, true], false, 3)
    );
}
