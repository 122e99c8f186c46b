//! The known facts of public recordings, which `ATTICK_TEST_DATA` points to.

use std::collections::{BTreeMap, HashMap};
use std::io::Read;
use std::path::{Path, PathBuf};

use attick_market::{Event, Feed, FeedError, FeedOptions, Market, Status};

use crate::support::{Replay, Seen, files, replay};

fn data(path: &str) -> Option<PathBuf> {
    Some(attick_testing::recordings()?.join(path))
}

fn unpacked(path: &Path) -> String {
    let mut text = String::new();
    flate2::read::MultiGzDecoder::new(std::fs::File::open(path).unwrap()).read_to_string(&mut text).unwrap();
    text
}

fn billionths(text: &str) -> i64 {
    (text.parse::<f64>().unwrap() * 1e9).round() as i64
}

#[test]
fn every_recording_has_its_ticks_levels_and_anomalies() {
    let esu4 = "databento/futures_mbp-1_2024-07-01T23-58_2024-07-02T00-02.dbn.zst";
    for (path, symbol, ticks, levels, anomalies) in [
        ("lobster/AAPL_2012-06-21_34200000_57600000_message_10.csv", "AAPL", 999, Some(10), "none"),
        ("lobster/aapl-hour", "AAPL", 91_997, Some(1), "none"),
        ("lobster/aapl-50-levels", "AAPL", 672, Some(50), "none"),
        ("databento/esh4-glbx-mdp3-20231225.mbo.dbn.zst", "ESH4", 47_023, None, "crossed_books 891"),
        (esu4, "ESU4", 2168, Some(1), "none"),
        ("databento/ARL.mbo.csv.gz", "ARL", 4215, None, "none"),
        ("itch/locate-13-10k.bin", "AAPL", 9945, None, "none"),
        ("tardis/binance-futures_book_snapshot_25_BTCUSDT.csv", "BTCUSDT", 10, Some(25), "none"),
        ("tardis/binance-futures_book_snapshot_5_BTCUSDT.csv", "BTCUSDT", 10, Some(5), "none"),
        ("tardis/deribit_incremental_book_L2_BTC-PERPETUAL.csv", "BTC-PERPETUAL", 1, None, "none"),
    ] {
        let Some(path) = data(path) else { return };
        assert_eq!(Feed::open(&[&path], FeedOptions::default()).unwrap().levels(), levels, "{path:?}");
        let replay = replay(&path);
        assert_eq!(
            (replay.ticks.len(), replay.end.unwrap().to_string()),
            (ticks, anomalies.into()),
            "{path:?}"
        );
        assert!(
            replay.ticks.iter().all(|tick| tick.symbol == symbol && tick.status != Status::Partial),
            "{path:?}"
        );
    }
}

#[test]
fn lobster_dummy_prices_are_absent_levels() {
    let Some(path) = data("lobster/aapl-50-levels") else { return };
    let ticks = Replay::of(&[path], FeedOptions::default(), 50).ticks();
    assert_eq!(ticks.iter().filter(|tick| tick.bids.len() + tick.asks.len() < 100).count(), 108);
}

#[test]
fn the_opening_snapshot_of_esh4_is_one_tick_of_8725_orders() {
    let Some(path) = data("databento/esh4-glbx-mdp3-20231225.mbo.dbn.zst") else { return };
    let mut feed = Feed::open(&[path], FeedOptions { max_ticks: Some(1), ..FeedOptions::default() }).unwrap();
    let mut market = Market::new(Default::default()).unwrap();
    while let Some(batch) = feed.next_batch().unwrap() {
        batch.events.iter().for_each(|event| _ = market.apply(event).unwrap());
    }
    assert_eq!(market.live_orders(), 8725);
}

#[test]
fn dbn_versions_agree_and_trades_are_refused() {
    let Some(folder) = data("databento") else { return };
    for schema in ["mbo", "mbp-1", "mbp-10"] {
        let [first, second, third] = [1, 2, 3].map(|version| {
            replay(folder.join(format!("versions/test_data.{schema}.v{version}.dbn.zst"))).ticks()
        });
        assert!(first.len() == 2 && first == second && first == third, "{schema}");
    }
    assert_eq!(replay(folder.join("versions/test_data.mbo.v3.dbn")).ticks().len(), 2);
    replay(folder.join("futures_trades_2024-07-01T23-58_2024-07-02T00-02.dbn.zst"))
        .assert_fails_with("found trades");
}

#[test]
fn the_top_ten_rebuilt_from_mbo_equal_the_mbp_10_file() {
    let Some(folder) = data("databento") else { return };
    let mbo_path = folder.join("ARL.mbo.csv.gz");
    let mbp_path = folder.join("ARL.mbp-10.csv.gz");
    let mbo = unpacked(&mbo_path);
    let mbp = unpacked(&mbp_path);
    // The expected books are read here, without the product's parser.
    let cells = |text: &'_ str| -> Vec<Vec<String>> {
        text.lines().skip(1).map(|line| line.split(',').map(String::from).collect()).collect()
    };
    let mbo = cells(&mbo);
    let mbp = cells(&mbp);
    let book_in = |row: &[String]| {
        [14, 17].map(|first| -> Vec<(i64, f64)> {
            let levels = row[first..74].chunks(6).filter(|level| !level[0].is_empty());
            levels.map(|level| (billionths(&level[0]), level[1].parse().unwrap())).collect()
        })
    };
    let expected: BTreeMap<_, _> = mbp.iter().map(|row| (&row[13], book_in(row))).collect();

    let mut feed = Feed::open(&[mbo_path], FeedOptions::default()).unwrap();
    let mut market = Market::new(Default::default()).unwrap();
    let mut rebuilt = HashMap::new();
    let mut rows = mbo.iter();
    while let Some(batch) = feed.next_batch().unwrap() {
        for (event, row) in batch.events.iter().zip(&mut rows) {
            let Seen { bids, asks, .. } =
                Seen::new("", &market.apply(&Event { last: true, ..*event }).unwrap().unwrap(), 10);
            rebuilt.insert(&row[13], [bids, asks]);
        }
    }
    assert_eq!(expected.len(), 3360);
    expected.iter().for_each(|(sequence, book)| assert_eq!(&rebuilt[sequence], book, "sequence {sequence}"));

    let mut copied = replay(mbp_path).ticks().into_iter().map(|tick| [tick.bids, tick.asks]);
    let mut event_ends =
        mbp.iter().filter(|row| row[11].parse::<u8>().unwrap() >= 128).map(|row| book_in(row));
    assert!(event_ends.all(|book| copied.any(|found| found == book)));
}

#[test]
fn the_top_of_a_binance_book_equals_its_book_ticker() {
    for (path, shared_ids) in
        [("binance/spot_btcusdt_20240808.gz", 564), ("binance/usdm_btcusdt_20230404.gz", 310)]
    {
        let Some(path) = data(path) else { return };
        let mut update_ids = Vec::new();
        let mut tickers = HashMap::new();
        for line in unpacked(&path).lines() {
            let message: serde_json::Value = serde_json::from_str(line.split_once(' ').unwrap().1).unwrap();
            let stream = message["stream"].as_str().unwrap_or("");
            let data = &message["data"];
            let level = |price: &str, size: &str| {
                (
                    billionths(data[price].as_str().unwrap()),
                    data[size].as_str().unwrap().parse::<f64>().unwrap(),
                )
            };
            if stream.contains("@depth") {
                update_ids.push(data["u"].as_u64().unwrap());
            } else if stream.contains("@bookTicker") {
                tickers.insert(data["u"].as_u64().unwrap(), (level("b", "B"), level("a", "A")));
            }
        }
        let replay = replay(&path);
        assert_eq!(replay.end, Ok(Default::default()));
        // After the snapshot, each update is one tick.
        let pairs = replay.ticks[1..].iter().rev().zip(update_ids.iter().rev());
        let shared: Vec<_> =
            pairs.filter_map(|(tick, id)| Some(((tick.bids[0], tick.asks[0]), *tickers.get(id)?))).collect();
        assert!(shared.iter().all(|(rebuilt, ticker)| rebuilt == ticker), "{path:?}");
        assert_eq!(shared.len(), shared_ids, "{path:?}");
    }
}

#[test]
fn no_book_is_wrong_and_ok_after_a_binance_snapshot_is_cut_to_100_levels() {
    let Some(path) = data("binance/spot_btcusdt_20240808.gz") else { return };
    let cut = |line: &str| match line.split_once(' ').filter(|_| line.contains("lastUpdateId")) {
        Some((time, json)) => {
            let mut snapshot: serde_json::Value = serde_json::from_str(json).unwrap();
            ["bids", "asks"].iter().for_each(|side| snapshot[side].as_array_mut().unwrap().truncate(100));
            format!("{time} {snapshot}\n")
        }
        None => format!("{line}\n"),
    };
    let (_folder, paths) = files(&[("cut", unpacked(&path).lines().map(cut).collect::<String>())]);
    let mut feed = Feed::open(&paths, FeedOptions::default()).unwrap();
    feed.read_to_depth(10);
    let mut expected = replay(&path).ticks().into_iter();
    let mut wrong = 0;
    let mut right_and_ok = 0;
    feed.for_each_tick(|symbol, tick| {
        let is_right =
            Seen::new(symbol, tick, 10) == Seen { status: tick.status, ..expected.next().unwrap() };
        assert!(is_right || tick.status == Status::Partial);
        wrong += usize::from(!is_right);
        right_and_ok += usize::from(tick.status == Status::Ok);
        Ok::<_, FeedError>(())
    })
    .unwrap();
    assert!(wrong == 205 && right_and_ok > 800, "{wrong} wrong, {right_and_ok} ok");
}
