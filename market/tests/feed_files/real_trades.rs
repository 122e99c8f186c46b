//! The trades of public recordings, against the vendor's own decoder or text. None is read with our parsers.

use std::io::Read;
use std::path::Path;

use attick_market::{Event, FeedOptions, Kind, Side};
use dbn::decode::{DbnDecoder, DecodeRecord};
use dbn::{HasRType, MboMsg, Mbp1Msg, RecordHeader, TradeMsg};

use crate::trades::{Trade, events_of, trades_in, with_columns};

fn events(path: &Path) -> Vec<Event> {
    events_of(&[path], FeedOptions::default())
}

fn text_of(path: &Path) -> String {
    let mut text = String::new();
    flate2::read::MultiGzDecoder::new(std::fs::File::open(path).unwrap()).read_to_string(&mut text).unwrap();
    text
}

fn cells_of(text: &str) -> impl Iterator<Item = Vec<&str>> {
    text.lines().map(|line| line.split(',').collect())
}

fn records<R: HasRType<Header = RecordHeader> + Clone>(path: &Path) -> Vec<R> {
    let bytes = zstd::decode_all(std::fs::File::open(path).unwrap()).unwrap();
    DbnDecoder::new(&bytes[..]).unwrap().decode_records().unwrap()
}

fn billionths(text: &str) -> i64 {
    (text.parse::<f64>().unwrap() * 1e9).round() as i64
}

fn aggressor(letter: u8) -> Option<Side> {
    [(b'B', Side::Bid), (b'A', Side::Ask)]
        .into_iter()
        .find(|&(known, _)| known == letter)
        .map(|(_, side)| side)
}

fn count(events: &[Event], kinds: &[Kind]) -> usize {
    events.iter().filter(|event| kinds.contains(&event.kind)).count()
}

#[track_caller]
fn assert_has_trades(events: &[Event], expected: impl Iterator<Item = Trade>, trades: usize) {
    let expected: Vec<_> = expected.collect();
    assert_eq!(expected.len(), trades);
    assert!(trades_in(events.iter().copied()) == expected);
}

#[test]
fn lobster_trades_adds_and_cancels_are_its_messages() {
    let Some(folder) = attick_testing::recordings() else { return };
    let path = folder.join("lobster/aapl-hour/AAPL_2012-06-21_message_50.csv.gz");
    let text = text_of(&path);
    let expected = cells_of(&text).filter(|row| ["4", "5"].contains(&row[1])).map(|row| {
        let aggressor = if row[5] == "-1" { Side::Bid } else { Side::Ask };
        (Some(aggressor), row[4].parse::<i64>().unwrap() * 100_000, row[3].parse().unwrap())
    });
    let events = events(&path);
    assert_has_trades(&events, expected, 6268);
    assert_eq!([Kind::Added, Kind::Cancelled].map(|kind| count(&events, &[kind])), [44_256, 41_473]);
}

#[test]
fn cme_orders_and_trades_are_those_of_the_vendors_decoder() {
    let Some(folder) = attick_testing::recordings() else { return };
    let path = folder.join("databento/esh4-glbx-mdp3-20231225.mbo.dbn.zst");
    let records: Vec<MboMsg> = records(&path);
    let events = events(&path);
    let trades = records.iter().filter(|record| record.action as u8 == b'T');
    let trades = trades.map(|record| (aggressor(record.side as u8), record.price, record.size.into()));
    assert_has_trades(&events, trades, 2973);

    // By another rule than the decoder's: a change belongs to a fill of its order with the same venue time.
    let mut filled = std::collections::HashSet::new();
    let mut expected = Vec::new();
    for record in &records {
        let key = (record.hd.ts_event, record.order_id);
        match record.action as u8 {
            b'F' => _ = filled.insert(key),
            b'C' | b'M' => expected.push((record.order_id, filled.remove(&key))),
            _ => {}
        }
    }
    let found = events.iter().filter_map(|event| match event.kind {
        Kind::Reduce | Kind::Modify | Kind::Delete => Some((event.order_id, false)),
        Kind::ReduceTraded | Kind::ModifyTraded => Some((event.order_id, true)),
        _ => None,
    });
    assert!(found.eq(expected.iter().copied()));
    assert_eq!(expected.iter().filter(|(_, is_fill)| *is_fill).count(), 6307);
}

#[test]
fn the_trades_in_mbp_1_are_those_of_the_vendors_trades_file_and_its_levels_have_their_counts() {
    let Some(folder) = attick_testing::recordings() else { return };
    let path =
        |schema| folder.join(format!("databento/futures_{schema}_2024-07-01T23-58_2024-07-02T00-02.dbn.zst"));
    let events = events(&path("mbp-1"));
    let trades = records::<TradeMsg>(&path("trades")).into_iter();
    let trades = trades.map(|record| (aggressor(record.side as u8), record.price, record.size.into()));
    assert_has_trades(&events, trades, 120);

    let levels =
        records::<Mbp1Msg>(&path("mbp-1")).into_iter().flat_map(|Mbp1Msg { levels: [level], .. }| {
            [(level.ask_px, level.ask_sz, level.ask_ct), (level.bid_px, level.bid_sz, level.bid_ct)]
        });
    let found = events.iter().filter(|event| event.kind == Kind::CountedLevel);
    assert!(found.map(|event| (event.price, event.size as u32, event.order_id as u32)).eq(levels));
}

#[test]
fn nasdaq_trades_and_counts_in_databentos_csv_are_those_of_its_text() {
    let Some(folder) = attick_testing::recordings() else { return };
    let path = folder.join("databento/ARL.mbo.csv.gz");
    let text = text_of(&path);
    let trades = cells_of(&text).filter(|row| row[5] == "T");
    let trades =
        trades.map(|row| (aggressor(row[6].as_bytes()[0]), billionths(row[7]), row[8].parse().unwrap()));
    let events = events(&path);
    assert_has_trades(&events, trades, 46);
    assert_eq!(count(&events, &[Kind::ReduceTraded]), cells_of(&text).filter(|row| row[5] == "F").count());

    let path = folder.join("databento/ARL.mbp-10.csv.gz");
    let text = text_of(&path);
    // Each level is the bid's price, size and count, and then the ask's. The asks are given first.
    let counts = cells_of(&text).skip(1).flat_map(|row| {
        let columns = [19, 16].into_iter().flat_map(|first| (first..74).step_by(6));
        columns.map(move |column| row[column].parse::<u64>().unwrap()).filter(|&orders| orders > 0)
    });
    let events = events_of(&[path], with_columns(r#""order_counts""#));
    assert!(
        events.iter().filter(|event| event.kind == Kind::CountedLevel).map(|event| event.order_id).eq(counts)
    );
}

#[test]
fn itch_trades_are_its_executions_and_hidden_prints() {
    let Some(folder) = attick_testing::recordings() else { return };
    let path = folder.join("itch/locate-13-10k.bin");
    let bytes = std::fs::read(&path).unwrap();
    let mut rest = &bytes[..];
    let mut orders = std::collections::HashMap::new();
    let mut expected = Vec::new();
    while let [high, low, after @ ..] = rest {
        let message;
        (message, rest) = after.split_at(usize::from(*high) << 8 | usize::from(*low));
        let number = |at: usize, length| {
            message[at..][..length].iter().fold(0, |sum, &byte| sum << 8 | i64::from(byte))
        };
        match message[0] {
            b'A' | b'F' => _ = orders.insert(number(11, 8), (message[19], number(32, 4))),
            b'U' => _ = orders.insert(number(19, 8), (orders[&number(11, 8)].0, number(31, 4))),
            b'E' => {
                let (side, price) = orders[&number(11, 8)];
                let aggressor = if side == b'S' { Side::Bid } else { Side::Ask };
                expected.push((Some(aggressor), price * 100_000, number(19, 4) as f64));
            }
            b'P' => expected.push((None, number(32, 4) * 100_000, number(20, 4) as f64)),
            _ => {}
        }
    }
    assert_has_trades(&events(&path), expected.into_iter(), 849 + 240);
}

#[test]
fn binance_trades_from_the_snapshot_on_are_those_of_its_text() {
    let Some(folder) = attick_testing::recordings() else { return };
    for (name, trades) in [("spot_btcusdt_20240808.gz", 9756), ("usdm_btcusdt_20230404.gz", 2191)] {
        let path = folder.join("binance").join(name);
        let text = text_of(&path);
        let lines = text.lines().skip_while(|line| !line.contains("lastUpdateId"));
        let expected = lines.filter(|line| line.contains("@trade")).map(|line| {
            let message: serde_json::Value = serde_json::from_str(line.split_once(' ').unwrap().1).unwrap();
            let field = |name: &str| message["data"][name].as_str().unwrap();
            let aggressor = if message["data"]["m"] == true { Side::Ask } else { Side::Bid };
            (Some(aggressor), billionths(field("p")), field("q").parse().unwrap())
        });
        assert_has_trades(&events(&path), expected, trades);
    }
}
