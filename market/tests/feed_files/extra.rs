//! Extra columns joined by time, and the files of a basket.

use std::sync::Arc;

use attick_market::{ColumnType, ExtraTable, Feed, FeedError, FeedOptions, Purpose, Recipe};
use rand::{Rng, SeedableRng};

use crate::in_memory::Frame;
use crate::support::{Replay, files};
use crate::trades::rows_of;

fn books(rows: &[(&str, i64)]) -> String {
    let rows = rows.iter().map(|(symbol, time_s)| format!("{time_s},{symbol},101,1,100,1\n"));
    "time_s,symbol,ask,ask_size,bid,bid_size\n".to_owned() + &rows.collect::<String>()
}

fn options(more: &str, extra: Option<ExtraTable>) -> FeedOptions {
    let recipe = Recipe::from_json(&format!(r#"{{"levels": 1, "columns": ["spread"]{more}}}"#)).unwrap();
    FeedOptions { purpose: Purpose::Features(recipe), extra, ..FeedOptions::default() }
}

const POSITION: &str = r#", "extra": ["position"]"#;

fn positions(feed: &str, table: &str) -> Vec<f32> {
    let (_folder, paths) = files(&[("feed.csv", feed), ("extra.csv", table)]);
    let options = options(POSITION, Some(ExtraTable::Path(paths[1].clone())));
    assert_eq!(Feed::open(&paths[..1], options.clone()).unwrap().files(), paths);
    rows_of(&paths[..1], options).iter().map(|row| row[1]).collect()
}

#[test]
fn a_tick_gets_its_symbols_last_row_at_or_before_it_and_none_from_later() {
    // One symbol comes after the other, and the table is in no order.
    let feed = books(&[("A", 9), ("A", 10), ("A", 19), ("A", 21), ("B", 10), ("B", 30), ("C", 10)]);
    let table = "time_s,symbol,position\n20,A,2\n10,A,1\n5,B,-3\n21,A,4\n31,B,9\n";
    assert_eq!(positions(&feed, table), [1.0, 1.0, 4.0, -3.0, -3.0]);
    assert_eq!(positions(&feed, "time_s,position\n10,1\n20,2\n"), [1.0, 1.0, 2.0, 1.0, 2.0, 1.0]);
}

#[test]
fn a_time_that_goes_back_gets_the_values_of_its_own_time() {
    let feed = books(&[("A", 10), ("A", 30), ("A", 25), ("A", 26), ("A", 5), ("A", 12)]);
    assert_eq!(positions(&feed, "time_s,position\n10,1\n20,2\n"), [1.0, 2.0, 2.0, 2.0, 1.0]);
}

#[test]
fn the_table_may_be_in_memory() {
    let frame = Frame(vec![
        ("time", ColumnType::Times { unit_ns: 1_000_000_000 }, vec!["1".into()]),
        ("position", ColumnType::Numbers, vec!["0.25".into()]),
    ]);
    let (_folder, paths) = files(&[("feed.csv", books(&[("A", 10)]))]);
    assert_eq!(rows_of(&paths, options(POSITION, Some(ExtraTable::Memory(Arc::new(frame)))))[0][1], 0.25);
}

#[test]
fn a_table_that_cannot_be_joined_is_refused() {
    for (recipe, table, problem) in [
        (POSITION, None, "the extra column \"position\", found none"),
        (POSITION, Some("time_s,stock_held\n1,1\n"), "a column named position"),
        (POSITION, Some("symbol,position\nA,1\n"), "a time column"),
        (POSITION, Some("time_s,position\n1700000000,1\n"), "expected times of day, as the feed has"),
        ("", Some("time_s,position\n1,1\n"), "a recipe with extra columns"),
    ] {
        let (_folder, paths) =
            files(&[("feed.csv", &*books(&[("A", 10)])), ("extra.csv", table.unwrap_or_default())]);
        let extra = table.map(|_| ExtraTable::Path(paths[1].clone()));
        Replay::of(&paths[..1], options(recipe, extra), 1).assert_fails_with(problem);
    }
}

#[test]
fn a_baskets_files_are_merged_and_kept_to_its_members() {
    let (_folder, paths) =
        files(&[("es.csv", books(&[("ES", 1), ("ES", 3)])), ("others.csv", books(&[("NQ", 2), ("YM", 2)]))]);
    let ticks = Replay::of(&paths, options(r#", "basket": ["es", "NQ"]"#, None), 1).ticks();
    assert_eq!(ticks.iter().map(|tick| &*tick.symbol).collect::<Vec<_>>(), ["ES", "NQ", "ES"]);
    Replay::of(&paths, options(r#", "basket": ["ES", "CL"]"#, None), 1)
        .assert_fails_with("expected the symbol \"CL\"");
    let only_one = FeedOptions { symbols: vec!["ES".into()], ..options(r#", "basket": ["ES", "NQ"]"#, None) };
    Replay::of(&paths, only_one, 1).assert_fails_with("expected the basket's symbol \"NQ\"");
}

fn read_pair(rows: &[(&str, i64)]) -> Replay {
    let (_folder, paths) = files(&[("feed.csv", books(rows))]);
    Replay::of(&paths, options(r#", "basket": ["A", "B"]"#, None), 1)
}

#[test]
fn a_basket_refuses_members_out_of_time_order_but_takes_a_new_day() {
    let day = [("A", 10), ("B", 11), ("A", 20), ("B", 21)];
    let grouped = [("A", 10), ("A", 20), ("B", 11), ("B", 21)];
    assert_eq!(read_pair(&[day, day].concat()).ticks().len(), 8);
    for rows in [grouped.to_vec(), [day, grouped].concat()] {
        read_pair(&rows).assert_fails_with("\"B\" at time 11000000000 after \"A\" at time 20000000000; sort");
    }
}

/// The same with times in microseconds, so that the whole table may span under a second.
fn read_brief_pair(rows: impl IntoIterator<Item = (&'static str, i64)>) -> Replay {
    let table = books(&rows.into_iter().collect::<Vec<_>>()).replace("time_s", "time_us");
    let (_folder, paths) = files(&[("feed.csv", table)]);
    Replay::of(&paths, options(r#", "basket": ["A", "B"]"#, None), 1)
}

#[test]
fn a_basket_refuses_rows_grouped_by_symbol_however_little_time_they_span() {
    let grouped =
        |start: i64| [("A", 10), ("A", 20), ("B", 11), ("B", 21)].map(|(name, at)| (name, start + at));
    for rows in [
        grouped(0).to_vec(),
        vec![("A", 10), ("A", 20), ("B", 11)],
        vec![("A", 30), ("A", 40), ("B", 10), ("B", 20)],
        vec![("A", 7), ("A", 7), ("B", 7), ("B", 7)],
        vec![("A", 0), ("A", 0), ("B", 0), ("B", 0)],
        (0..3).flat_map(|period| grouped(100 * period)).collect(),
        (0..1000).flat_map(|period| grouped(100 * period)).collect(),
    ] {
        read_brief_pair(rows)
            .assert_fails_with("grouped by symbol: those of \"B\" come after those of \"A\"");
    }
}

#[test]
fn a_basket_takes_members_whose_clocks_disagree_or_who_follow_one_another() {
    let mut random = rand_pcg::Pcg64Mcg::seed_from_u64(3);
    for lag_us in [0, 15, 25, 40, 1000] {
        let tick =
            |at: i64| if random.random() { ("A", 2000 + 10 * at) } else { ("B", 2000 + 10 * at - lag_us) };
        assert_eq!(read_brief_pair((0..5000).map(tick)).ticks().len(), 5000);
    }
    assert_eq!(read_brief_pair([("A", 1), ("A", 5), ("B", 5), ("B", 6)]).ticks().len(), 4);
    assert_eq!(read_brief_pair([("A", 0), ("B", 0), ("A", 0), ("B", 0)]).ticks().len(), 4);
}

/// The lines of the account, once the first `max_ticks` have been read.
fn account_of_brief_pair(rows: &[(&str, i64)], max_ticks: Option<u64>) -> Result<Vec<String>, FeedError> {
    let (_folder, paths) = files(&[("feed.csv", books(rows).replace("time_s", "time_us"))]);
    let mut feed =
        Feed::open(&paths, FeedOptions { max_ticks, ..options(r#", "basket": ["A", "B"]"#, None) })?;
    let mut ticks = 0;
    while let Some(batch) = feed.next_batch()? {
        ticks += batch.events.iter().filter(|event| event.last).count() as u64;
    }
    assert_eq!(ticks, max_ticks.unwrap_or(rows.len() as u64));
    Ok(feed.account().lines())
}

#[test]
fn the_account_tells_of_turns_that_often_share_one_time() {
    let tells = |rows: &[_], max_ticks| {
        let lines = account_of_brief_pair(rows, max_ticks).unwrap();
        lines.iter().any(|line| line.contains("may be grouped by symbol"))
    };
    let periods: Vec<_> = (7..57).flat_map(|at| [("A", at), ("A", at), ("B", at), ("B", at)]).collect();
    assert!(tells(&periods, None));
    assert!(tells(&periods, Some(40)));
    let in_order = (100..400).map(|at| (if at % 4 < 2 { "A" } else { "B" }, at));
    assert!(!tells(&periods[..8].iter().copied().chain(in_order).collect::<Vec<_>>(), None));
}

#[test]
fn the_start_of_a_feed_is_refused_as_grouped_only_if_the_feed_is() {
    let mut random = rand_pcg::Pcg64Mcg::seed_from_u64(5);
    for lag_us in [15, 25, 40, 1000].repeat(5) {
        let tick =
            |at: i64| if random.random() { ("A", 2000 + 10 * at) } else { ("B", 2000 + 10 * at - lag_us) };
        let sound: Vec<_> = (0..500).map(tick).collect();
        for ticks in 1..20 {
            account_of_brief_pair(&sound[..], Some(ticks)).unwrap();
        }
    }
    for (periods, turn) in [(1, 2), (3, 2), (5000, 2), (1, 10_000)] {
        let period = |period: i64| {
            let turn_of = move |name| (0..turn).map(move |at| (name, 1 + period * turn + at));
            turn_of("A").chain(turn_of("B"))
        };
        let grouped: Vec<_> = (0..periods).flat_map(period).collect();
        let error = account_of_brief_pair(&grouped, Some(turn as u64 + 1)).unwrap_err().to_string();
        assert!(error.contains("grouped by symbol"), "{error}");
    }
}

#[test]
fn two_symbols_never_share_a_members_place() {
    read_pair(&[("A", 1), ("B", 2), ("a", 3)]).assert_fails_with("one symbol for the basket's member \"A\"");
}

#[test]
fn the_table_matches_symbols_in_any_case_and_an_exact_match_wins() {
    assert_eq!(positions(&books(&[("A", 10)]), "time_s,symbol,position\n1,a,7\n"), [7.0]);
    assert_eq!(
        positions(&books(&[("A", 10), ("a", 10)]), "time_s,symbol,position\n1,a,7\n1,A,8\n"),
        [8.0, 7.0]
    );
}

#[test]
fn a_missing_value_and_an_ambiguous_symbol_are_refused() {
    for (rows, problem) in [
        ("1,ES,1\n2,ES,\n", "column 3 (position): expected a number"),
        ("1,ES,1\n2,ES,NaN\n", "column 3 (position): expected a number"),
        ("1,Es,1\n1,eS,2\n", "several that differ only in letter case"),
        ("1,ES,1\n", "one that \"ES\" matches too"),
    ] {
        let table = format!("time_s,symbol,position\n{rows}");
        let (_folder, paths) = files(&[("feed.csv", books(&[("ES", 10), ("es", 10)])), ("extra.csv", table)]);
        let extra = Some(ExtraTable::Path(paths[1].clone()));
        Replay::of(&paths[..1], options(POSITION, extra), 1).assert_fails_with(problem);
    }
}
