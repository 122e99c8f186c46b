//! Tables as vendors and tools write them, from the files in `tests/cases/tables`.

use std::path::PathBuf;

use attick_market::FeedOptions;

use crate::support::{Replay, replay, replay_bytes, replay_files};

const OPENING_NS: i64 = 1_704_187_800_000_000_000;
const SECOND_NS: i64 = 1_000_000_000;

pub fn case(name: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("tests/cases/tables").join(name)
}

fn symbols(replay: Replay) -> Vec<String> {
    replay.ticks().into_iter().map(|tick| tick.symbol).collect()
}

fn times(replay: Replay) -> Vec<i64> {
    replay.ticks().iter().map(|tick| tick.time_ns).collect()
}

#[test]
fn two_instruments_are_two_books_under_each_usual_name() {
    for name in ["InstrumentID.csv", "product.csv", "stock_id.csv"] {
        assert_eq!(symbols(replay(case(name))), ["AAA", "BBB", "AAA", "BBB"], "{name}");
    }
    let text = std::fs::read_to_string(case("product.csv")).unwrap();
    for name in "code #RIC contract pair security instrument_name SYM_ROOT product_id raw_symbol".split(' ') {
        let text = text.replace("product", name);
        assert_eq!(symbols(replay_bytes(&text)), ["AAA", "BBB", "AAA", "BBB"], "{name}");
        let numbered = text.replace("AAA", "0").replace("BBB", "17");
        assert_eq!(symbols(replay_bytes(numbered)), ["0", "17", "0", "17"], "{name}");
    }
}

#[test]
fn under_an_unknown_name_they_are_refused_before_the_second_is_a_tick() {
    let text = std::fs::read_to_string(case("product.csv")).unwrap().replace("product", "Wertpapier");
    for text in [text.replace("AAA", "0").replace("BBB", "17"), text] {
        let found = replay_bytes(text);
        found.assert_fails_with("--rename 'Wertpapier=symbol'");
        assert_eq!(found.ticks.len(), 1);
    }
}

#[test]
fn a_path_names_the_symbol_and_days_of_one_symbol_carry_over() {
    assert_eq!(symbols(replay(case("by_name"))), ["AAPL", "AAPL", "MSFT", "MSFT"]);
    assert_eq!(symbols(replay(case("hive"))), ["AAPL", "MSFT"]);
    let day = |date| format!("time,ask,ask_size,bid,bid_size\n{date} 09:30,2,1,1,1\n");
    let ticks =
        replay_files(&[("X_2024-01-02.csv", day("2024-01-02")), ("X_2024-01-03.csv", day("2024-01-03"))])
            .ticks();
    assert_eq!((&ticks[1].symbol, ticks[1].restarts), (&ticks[0].symbol, false));
}

#[test]
fn times_come_from_their_usual_columns() {
    let ticker = replay(case("ABCUSDT-bookTicker-2023-11-14.csv"));
    assert_eq!(ticker.end.as_ref().unwrap().to_string(), "time_reversals 1");
    assert_eq!(times(ticker)[..2], [1_700_000_000_005_000_000, 1_700_070_000_006_000_000]);
    for name in ["ts_ns.csv", "index.csv", "index.parquet"] {
        assert_eq!(times(replay(case(name)))[0], 1_700_000_000_000_000_000, "{name}");
    }
    assert_eq!(
        times(replay(case("date_beside_time.csv"))),
        [OPENING_NS + 1_000_000, OPENING_NS + 1_001_000_000]
    );
    assert_eq!(
        times(replay(case("date_and_time.parquet"))),
        [1_718_616_600 * SECOND_NS, 1_718_616_660 * SECOND_NS]
    );

    let ctp = &replay(case("ctp.csv")).ticks()[0];
    assert_eq!(
        (&*ctp.symbol, ctp.time_ns, &*ctp.brief()),
        ("xx2405", 1_704_186_000_500_000_000, "ok 4@3900 / 7@3901")
    );
}

#[test]
fn a_unit_that_only_the_stored_arrow_schema_has_is_kept() {
    for name in ["duration_us.parquet", "duration_ms_polars.parquet", "bare_timestamp_s.parquet"] {
        assert_eq!(times(replay(case(name))), [0, SECOND_NS], "{name}");
    }
    replay(case("cut_arrow_schema.parquet"))
        .assert_fails_with("whether the integers of \"time_ns\" are times");
}

#[test]
fn a_timedelta_in_csv_is_a_time() {
    let text = "time,ask,ask_size,bid,bid_size\n0 days 09:30:00,2,1,1,1\n0 days 09:30:00.000001,2,1,1,1\n";
    assert_eq!(times(replay_bytes(text)), [34_200 * SECOND_NS, 34_200 * SECOND_NS + 1_000]);
}

#[test]
fn a_decimal_of_any_width_is_read_and_is_shown_as_it_is_written() {
    let found = replay(case("decimals.parquet"));
    assert_eq!(found.ticks[0].brief(), "ok 1@-37.63 / 1@585.33");
    found.assert_fails_with("(round the prices, or rescale them to a smaller unit), found \"0.0000000012\"");
}

#[test]
fn a_clocks_digits_are_refused_until_they_are_named() {
    for (file, name, first_ns) in [
        ("hhmmss.csv", "time_hhmmss", OPENING_NS),
        ("hhmmssmmm.csv", "time_hhmmssmmm", OPENING_NS + 12_600 * SECOND_NS),
    ] {
        replay(case(file)).assert_fails_with(name);
        let options = FeedOptions { renames: vec![("time".into(), name.into())], ..FeedOptions::default() };
        assert_eq!(
            times(Replay::of(&[case(file)], options, 1)),
            [0, 59, 60].map(|after| first_ns + after * SECOND_NS)
        );
    }
    let rows = |times: &[&str]| {
        let rows: String = times.iter().map(|time| format!("20240102,{time},2,1,1,1\n")).collect();
        replay_bytes(format!("date,time,ask,ask_size,bid,bid_size\n{rows}"))
    };
    for doubtful in [&["80000"][..], &["010000"], &["10000", "90000"]] {
        rows(doubtful).assert_fails_with("time_hhmmss");
    }
    assert_eq!(times(rows(&["34200"])), [OPENING_NS]);
    replay_bytes("timestamp,ask,ask_size,bid,bid_size\n45306.3958,2,1,1,1\n")
        .assert_fails_with("count of days");
}

#[test]
fn levels_go_by_each_venues_names() {
    for name in ["taq.csv", "kdb.csv", "sse.csv", "buysell.csv"] {
        let tick = &replay(case(name)).ticks()[0];
        assert_eq!((&*tick.brief(), tick.time_ns), ("ok 5@10 / 6@10.1", OPENING_NS), "{name}");
    }
    let beside_trades = "bid,bid_size,ask,ask_size,buy_volume,sell_volume\n10,5,10.1,6,70,80\n";
    assert_eq!(replay_bytes(beside_trades).briefs(), ["ok 5@10 / 6@10.1"]);
}

#[test]
fn a_level_of_size_0_is_absent_and_none_comes_before_a_better_one() {
    assert_eq!(replay(case("sentinel.csv")).briefs(), ["ok 75@9827.5 / 180@9830 3@9830.5"]);
    assert_eq!(replay(case("lobster_merged.csv")).briefs(), ["ok 10@1000000 / 5@1001000"]);
    assert_eq!(replay(case("auction.csv")).briefs(), ["crossed 300@50.5 / 300@50.5"]);
    let text = std::fs::read_to_string(case("auction.csv")).unwrap();
    replay_bytes(text.replace(",0,10,", ",50,10,")).assert_fails_with("the levels are out of order");
}

#[test]
fn every_usual_type_and_compression_is_read() {
    assert_eq!(replay(case("f16.parquet")).briefs()[0], "ok 3@10.25 / 0.652@10.5");
    assert_eq!(replay(case("brotli.parquet")).briefs(), ["ok 3@10.25 / 1@10.5", "ok 4@10.25 / 2@10.5"]);
    for name in ["padded.csv.gz", "long31.csv.zst"] {
        assert_eq!(replay(case(name)).briefs(), ["ok 1@1 / 1@2"], "{name}");
    }
}

#[test]
fn a_refusal_names_the_encoding_or_the_column_of_raw_bytes() {
    replay(case("gbk.csv")).assert_fails_with("an encoding other than UTF-8");
    replay(case("nautilus.parquet")).assert_fails_with("\"ask_price\", found raw bytes");
}
