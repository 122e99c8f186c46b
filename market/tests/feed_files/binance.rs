//! Binance's markets and streams.

use attick_market::Status::{Ok, Partial};
use attick_market::{FeedOptions, Status};

use crate::support::{Replay, files, replay, replay_bytes, replay_files};
use crate::{assert_accounts_for, case, for_ten_levels, statuses_at};

fn text(name: &str) -> String {
    std::fs::read_to_string(case("binance").join(name)).unwrap()
}

fn snapshot(time_ms: u64, more: &str, id: u64) -> String {
    format!(
        "{} {{{more}\"lastUpdateId\":{id},\"bids\":[[\"100\",\"1\"]],\"asks\":[[\"101\",\"1\"]]}}\n",
        1_700_000_000_000 + time_ms
    )
}

fn update(time_ms: u64, symbol: &str, more: &str, id: u64) -> String {
    let body = format!(
        r#""e":"depthUpdate","s":"{symbol}",{more}"U":{id},"u":{id},"b":[["100","{time_ms}"]],"a":[]"#
    );
    format!("{} {{{body}}}\n", 1_700_000_000_000 + time_ms)
}

fn best_bids(replay: Replay) -> Vec<String> {
    replay.ticks().iter().map(|tick| format!("{} {} {}", tick.symbol, tick.status, tick.bids[0].1)).collect()
}

#[test]
fn levels_beyond_a_snapshots_deepest_price_are_partial() {
    let path = case("binance/beyond_snapshot.jsonl");
    assert_eq!(statuses_at(&path, 1), [Ok, Ok, Partial]);
    assert_eq!(statuses_at(&path, 5), [Ok, Ok, Partial]);
    assert_eq!(statuses_at(&path, 6), [Partial; 3]);
}

#[test]
fn spot_and_futures_have_their_own_ids_and_books() {
    let ticks = replay(case("binance/markets")).ticks();
    assert_eq!(ticks.iter().map(|tick| tick.status).collect::<Vec<_>>(), [Ok; 4]);
    assert!(ticks[0].symbol == ticks[1].symbol && ticks[1].symbol != ticks[2].symbol);
    assert_eq!(replay_bytes(text("markets/1_futures.jsonl") + &text("markets/2_spot.jsonl")).ticks(), ticks);

    let lines = [
        snapshot(1, "", 50_000_000),
        update(2, "BTC", "\"pu\":1,", 900_000_000),
        update(3, "BTC", "", 50_000_001),
        snapshot(4, "\"E\":1700000000004,", 900_000_000),
        update(5, "BTC", "", 50_000_002),
    ];
    let expected = ["BTC ok 1", "BTC ok 3", "BTC@futures ok 1", "BTC@futures ok 2", "BTC ok 5"];
    assert_eq!(best_bids(replay_bytes(lines.concat())), expected);
}

#[test]
fn other_streams_leave_the_book_alone() {
    let depth5 = Replay::of(&[case("binance/raw_depth5.jsonl")], FeedOptions::default(), 20).ticks();
    assert_eq!((depth5.len(), depth5[2].bids.len(), depth5[2].bids[0].1), (3, 20, 2.0));
    assert_accounts_for(&[case("binance/raw_depth5.jsonl")], "1 message with only the best levels");
    let expected = ["1", "2", "3", "3", "3"].map(|size| format!("BTCUSDT ok {size}"));
    assert_eq!(best_bids(replay(case("binance/rpi.jsonl"))), expected);
    assert_accounts_for(&[case("binance/rpi.jsonl")], "leave the book alone: \"rpiDepth@500ms\"");
    assert_eq!(best_bids(replay(case("binance/raw_array.jsonl"))), ["BTCUSDT ok 1"; 2]);
}

#[test]
fn futures_best_levels_are_not_taken_for_a_diff_when_their_stream_has_no_name() {
    let side = |prices: [u32; 5]| prices.map(|price| format!(r#"["{price}","9"]"#)).join(",");
    let levels = format!(r#""b":[{}],"a":[{}]"#, side([99, 98, 97, 96, 95]), side([101, 102, 103, 104, 105]));
    let top = format!(
        "1700000000002 {{\"e\":\"depthUpdate\",\"s\":\"BTC\",\"U\":11,\"u\":11,\"pu\":10,{levels}}}\n"
    );
    let lines = [snapshot(1, "", 10), top.clone(), update(3, "BTC", "\"pu\":10,", 11)];
    assert_eq!(replay_bytes(lines.concat()).briefs(), ["ok 1@100 / 1@101", "ok 3@100 / 1@101"]);
    assert_eq!(best_bids(replay_bytes(top)), ["BTC ok 9"]);
}

#[test]
fn escapes_and_levels_of_three_items_are_read() {
    assert_eq!(best_bids(replay(case("binance/escaped_stream.jsonl"))), ["币安人生USDT ok 1"; 2]);
    assert_eq!(best_bids(replay(case("binance/three.jsonl"))), ["ABCUSDT ok 1", "ABCUSDT ok 3"]);
}

#[test]
fn the_deepest_stream_of_best_levels_is_a_book_by_itself() {
    let ticks = replay(case("binance/bookticker.jsonl")).ticks();
    assert_eq!((ticks[1].brief(), ticks[1].time_ns), ("ok 1@100 / 2@101".into(), 1_700_000_000_002_000_000));
    let depth20 = ["ABCUSDT ok 1", "ABCUSDT ok 2"];
    assert_eq!(best_bids(replay(case("binance/depth20.jsonl"))), depth20);
    assert_eq!(best_bids(replay_bytes(text("bookticker.jsonl") + &text("depth20.jsonl"))), depth20);
    let with_diffs = text("bookticker.jsonl") + &text("three.jsonl") + &text("depth20.jsonl");
    assert_eq!(best_bids(replay_bytes(with_diffs)), ["ABCUSDT ok 1", "ABCUSDT ok 3"]);
    Replay::of(&[case("binance/bookticker.jsonl")], for_ten_levels(), 1)
        .assert_fails_with("fewer levels than the features need");
}

#[test]
fn another_venue_is_refused_with_the_way_to_bring_it() {
    for name in ["bybit.jsonl", "hyperliquid.jsonl"] {
        for copies in [1, 2000] {
            let replay = replay_bytes(text(name).repeat(copies));
            replay.assert_fails_with("name its columns with --rename");
            assert!(!replay.end.unwrap_err().to_string().contains("Binance"));
        }
    }
    let damaged = text("three.jsonl").replace(":10,", ":10.5,");
    replay_bytes(damaged).assert_fails_with("line 1: column 20: expected a sound message");
}

#[test]
fn a_symbol_that_never_gets_a_snapshot_is_named() {
    let lines = [snapshot(1, "\"symbol\":\"BTC\",", 10), update(2, "ETH", "", 70), update(3, "ETH", "", 71)];
    let (_folder, paths) = files(&[("feed", lines.concat())]);
    assert_accounts_for(&paths, "2 messages that had no snapshot to start from: \"ETH\"");
    assert_accounts_for(&paths, "1 symbol with updates but no snapshot: \"ETH\"");
}

#[test]
fn each_files_snapshot_is_of_that_files_symbol() {
    let file = |symbol, start_ms| snapshot(start_ms, "", 10) + &update(start_ms + 1, symbol, "", 11);
    let replay = replay_files(&[("a", file("BTC", 1)), ("b", file("ETH", 5))]);
    assert_eq!(best_bids(replay), ["BTC ok 1", "BTC ok 2", "ETH ok 1", "ETH ok 6"]);
}

#[test]
fn an_earlier_recording_may_follow_even_if_its_updates_come_before_its_snapshot() {
    let day = [update(1, "BTC", "", 11), snapshot(2, "", 10), update(5000, "BTC", "", 12)].concat();
    let statuses: Vec<Status> = replay_bytes(day.repeat(2)).ticks().iter().map(|tick| tick.status).collect();
    assert_eq!(statuses, [Ok; 6]);
}

#[test]
fn a_book_ticker_beside_depth_is_counted_but_one_that_is_cut_short_is_damage() {
    let data = r#"{"u":3,"s":"A","b":"7","B":"1","a":"8","A":"1"}"#;
    let ticker = format!(r#"1700000000002 {{"stream":"a@bookTicker","data":{data}}}"#);
    let day =
        |middle: &str| [&snapshot(0, "", 1), &update(1, "A", "", 2), middle, &update(5, "A", "", 3)].concat();
    let (_folder, paths) = files(&[("day.jsonl", day(&format!("{ticker}\n")))]);
    assert_eq!(best_bids(replay(&paths[0])), ["A ok 1", "A ok 1", "A ok 5"]);
    assert_accounts_for(&paths, "1 message of a stream with fewer levels than another");
    let cut = &ticker[..ticker.len() - 9];
    for damaged in [format!("{cut}\n"), format!("{cut}{ticker}\n")] {
        replay_bytes(day(&damaged)).assert_fails_with("line 3");
    }
}
