//! Joining Binance's updates to its snapshots.

use attick_market::{FeedOptions, Status};

use crate::support::{Replay, files, replay_bytes, replay_files};

fn snapshot(id: u64, bids: &[u32]) -> String {
    let bids: Vec<_> = bids.iter().map(|price| format!(r#"["{price}.00","1.0"]"#)).collect();
    format!("{{\"lastUpdateId\":{id},\"bids\":[{}],\"asks\":[[\"9000\",\"1\"]]}}\n", bids.join(","))
}

/// Sets the bid at 100 to a size of `last`.
fn update(first: u64, last: u64, previous: Option<u64>) -> String {
    let previous = previous.map_or(String::new(), |id| format!("\"pu\":{id},"));
    let time_ms = 1_700_000_000_000 + last;
    let changes = format!(r#""U":{first},"u":{last},{previous}"b":[["100","{last}"],["1","0"]],"a":[]"#);
    format!(r#"{{"e":"depthUpdate","E":{time_ms},"s":"BTCUSDT",{changes}}}"#) + "\n"
}

fn best_bids(lines: &[String]) -> Vec<(Status, f64)> {
    replay_bytes(lines.concat()).ticks().iter().map(|tick| (tick.status, tick.bids[0].1)).collect()
}

#[test]
fn spot_starts_at_the_update_that_spans_the_snapshot() {
    let lines = [
        update(90, 97, None),
        update(98, 103, None),
        snapshot(100, &[100]),
        update(104, 105, None),
        update(104, 105, None),
        update(107, 108, None),
    ];
    assert_eq!(
        best_bids(&lines),
        [(Status::Ok, 1.0), (Status::Ok, 103.0), (Status::Ok, 105.0), (Status::Gap, 105.0)]
    );
}

#[test]
fn a_futures_gap_lasts_until_a_snapshot() {
    let lines = [
        snapshot(100, &[100]),
        update(105, 110, Some(100)),
        update(116, 120, Some(115)),
        update(121, 125, Some(120)),
        snapshot(122, &[100]),
    ];
    let expected = [
        (Status::Ok, 1.0),
        (Status::Ok, 110.0),
        (Status::Gap, 110.0),
        (Status::Gap, 110.0),
        (Status::Ok, 1.0),
        (Status::Ok, 125.0),
    ];
    assert_eq!(best_bids(&lines), expected);
    let replay = replay_bytes(lines.concat());
    assert!(replay.ticks[4].restarts && replay.end.unwrap().gaps == 1);
}

#[test]
fn a_new_snapshot_replaces_the_book_and_a_stale_one_is_passed_over() {
    let lines =
        [snapshot(100, &[100, 99]), update(101, 103, None), snapshot(102, &[97]), snapshot(110, &[98])];
    assert_eq!(replay_bytes(lines.concat()).briefs()[1..], ["ok 103@100 1@99 / 1@9000", "ok 1@98 / 1@9000"]);
}

#[test]
fn a_snapshot_older_than_the_first_update_is_a_gap() {
    assert_eq!(best_bids(&[update(105, 106, None), snapshot(100, &[100])]).last(), Some(&(Status::Gap, 1.0)));
}

#[test]
fn snapshots_may_be_deep_or_one_sided() {
    let (_folder, paths) = files(&[("deep", snapshot(1, &(1..=5000).rev().collect::<Vec<_>>()))]);
    assert_eq!(Replay::of(&paths, FeedOptions::default(), usize::MAX).ticks()[0].bids.len(), 5000);
    assert_eq!(
        replay_bytes(r#"{"lastUpdateId":1,"bids":[["5","2"]],"asks":[]}"#).briefs(),
        ["one_sided 2@5 /"]
    );
}

#[test]
fn a_recording_split_in_two_goes_on() {
    let parts = [("a", snapshot(100, &[100]) + &update(101, 102, None)), ("b", update(103, 104, None))];
    assert_eq!(replay_files(&parts).briefs()[2], "ok 104@100 / 1@9000");
}

#[test]
fn what_cannot_be_joined_is_refused() {
    replay_bytes(update(1, 2, None)).assert_fails_with("expected a snapshot");
    let two_symbols = [update(1, 2, None), update(1, 2, None).replace("BTC", "ETH"), snapshot(1, &[100])];
    replay_bytes(two_symbols.concat()).assert_fails_with("line 3: expected a \"symbol\" field");
    replay_bytes(snapshot(1, &[100]).replace("1.0", "1.x"))
        .assert_fails_with("line 1: column 38: expected a number, found \"1.x\"");
}
