//! Trades in every format that has them, fills told from cancels, and feeds that lack what a recipe needs.

use std::collections::HashMap;
use std::path::Path;

use attick_market::recording::{self, itch_message};
use attick_market::{Event, Feed, FeedError, FeedOptions, Format, Kind, Purpose, Recipe, Side, Simulation};

use crate::support::{Replay, files, replay};
use crate::{account, case};

/// The aggressor, the price and the size.
pub type Trade = (Option<Side>, i64, f64);

#[track_caller]
pub fn events_of(paths: &[impl AsRef<Path>], options: FeedOptions) -> Vec<Event> {
    let mut feed = Feed::open(paths, options).unwrap();
    let mut events = Vec::new();
    while let Some(batch) = feed.next_batch().unwrap() {
        events.extend_from_slice(batch.events);
    }
    events
}

/// A fill takes its side, and its price unless it has its own, from its order.
pub fn trades_in(events: impl IntoIterator<Item = Event>) -> Vec<Trade> {
    let mut orders = HashMap::new();
    let trade = |event: Event| {
        let key = (event.symbol, event.order_id);
        match event.kind {
            Kind::Trade => return Some((Some(event.side), event.price, event.size)),
            Kind::UnsignedTrade => return Some((None, event.price, event.size)),
            Kind::Fill | Kind::FillAt => {
                let (side, resting_price): (Side, i64) = orders[&key];
                let price = if event.kind == Kind::Fill { resting_price } else { event.price };
                return Some((Some(side.opposite()), price, event.size));
            }
            Kind::Add => orders.insert(key, (event.side, event.price)),
            Kind::Replace => orders.insert((event.symbol, event.new_order_id), (orders[&key].0, event.price)),
            _ => None,
        };
        None
    };
    events.into_iter().filter_map(trade).collect()
}

pub fn with_columns(columns: &str) -> FeedOptions {
    let recipe = Recipe::from_json(&format!(r#"{{"levels": 1, "columns": [{columns}]}}"#)).unwrap();
    FeedOptions { purpose: Purpose::Features(recipe), ..FeedOptions::default() }
}

#[track_caller]
pub fn rows_of(paths: &[impl AsRef<Path>], options: FeedOptions) -> Vec<Vec<f32>> {
    let mut rows = Vec::new();
    let visit = |_: &str, row: attick_market::Row<'_>| {
        rows.push(row.values.to_vec());
        Ok::<_, FeedError>(())
    };
    Feed::open(paths, options).unwrap().for_each_row(visit).unwrap();
    rows
}

#[track_caller]
fn kinds_in(text: impl AsRef<[u8]>) -> Vec<Kind> {
    let events = events_of(&files(&[("feed", text)]).1, FeedOptions::default());
    let is_copied = |kind: &Kind| matches!(kind, Kind::Clear | Kind::Level);
    events.iter().map(|event| event.kind).filter(|kind| !is_copied(kind)).collect()
}

fn dollars(count: i64) -> i64 {
    count * 1_000_000_000
}

#[test]
fn every_format_with_trades_gives_the_simulated_ones_back() {
    use Format::*;
    for format in [Lobster, Dbn, DatabentoCsv, Itch, Pcap, Tardis, Binance] {
        let simulation = Simulation { seed: 3, symbols: if format == Lobster { 1 } else { 3 }, ticks: 1500 };
        let folder = tempfile::tempdir().unwrap();
        let mut paths = vec![recording::record(format, simulation, folder.path()).unwrap()];
        if format == Tardis {
            paths.push(recording::record_tardis_trades(simulation, folder.path()).unwrap());
        }
        assert!(recording::events(simulation).any(|event| event.kind == Kind::Trade));
        // ITCH does not say who traded with a hidden order.
        let expected = trades_in(recording::events(simulation).map(|event| match event.kind {
            Kind::Trade if matches!(format, Itch | Pcap) => Event { kind: Kind::UnsignedTrade, ..event },
            _ => event,
        }));
        assert!(trades_in(events_of(&paths, with_columns(r#""trade_flow""#))) == expected, "{format}");
    }
}

#[test]
fn trades_count_towards_the_same_ticks_in_every_format_that_marks_its_events_ends() {
    let simulation = Simulation { seed: 4, symbols: 3, ticks: 1000 };
    let folder = tempfile::tempdir().unwrap();
    let record = |format| recording::record(format, simulation, folder.path()).unwrap();
    let options = || with_columns(r#""trade_flow", "trade_volume", "trade_count""#);
    let expected = rows_of(&[record(Format::Dbn)], options());
    assert!(expected.len() == 1000 && expected.iter().any(|row| row[0] < 0.0));
    assert!(rows_of(&[record(Format::Binance)], options()) == expected);

    let books = record(Format::Tardis);
    let trades = recording::record_tardis_trades(simulation, folder.path()).unwrap();
    for paths in [[&books, &trades], [&trades, &books]] {
        assert!(rows_of(&paths, options()) == expected);
        assert!(Replay::of(&paths, FeedOptions::default(), 10).ticks() == replay(&books).ticks());
    }
    replay(trades).assert_fails_with("found trades; name the file of their books too");
}

#[test]
fn itch_executions_are_trades_unless_they_are_not_printable() {
    let id = 1u64.to_be_bytes();
    let size = 2u32.to_be_bytes();
    let price = |count: u32| (count * 10_000).to_be_bytes();
    let messages = [
        itch_message(b'A', 1, 1, &[&id, b"S", &100u32.to_be_bytes(), b"AAPL    ", &price(50)]),
        itch_message(b'E', 1, 2, &[&id, &size, &id]),
        itch_message(b'C', 1, 3, &[&id, &size, &id, b"Y", &price(49)]),
        itch_message(b'C', 1, 4, &[&id, &size, &id, b"N", &price(48)]),
        itch_message(b'X', 1, 5, &[&id, &size]),
        itch_message(b'P', 1, 6, &[&[0; 8], b"B", &size, b"AAPL    ", &price(47), &id]),
        itch_message(b'Q', 1, 7, &[&id, b"AAPL    ", &price(46), &id, b"O"]),
    ];
    use Kind::*;
    assert_eq!(
        kinds_in(messages.concat()),
        [Add, Fill, FillAt, ReduceTraded, Reduce, UnsignedTrade, Nothing]
    );
    let trades = trades_in(events_of(&files(&[("day", messages.concat())]).1, FeedOptions::default()));
    let buyer = Some(Side::Bid);
    assert_eq!(trades, [(buyer, dollars(50), 2.0), (buyer, dollars(49), 2.0), (None, dollars(47), 2.0)]);
}

#[test]
fn what_follows_a_databento_fill_is_no_cancel() {
    use Kind::*;
    let rows = [
        ("1,A,A,6.5,9,1,128", Add),
        ("1,A,A,6.5,9,2,128", Add),
        // Nasdaq ends an event at each of the three records.
        ("2,T,B,6.5,1,0,128", Trade),
        ("2,F,A,6.5,1,1,128", Nothing),
        ("2,C,A,6.5,1,1,128", ReduceTraded),
        ("2,C,A,6.5,1,1,128", Reduce),
        // CME modifies an order that is filled in part, and one event may take several packets.
        ("3,T,B,6.5,2,0,0", Trade),
        ("3,F,A,6.5,2,1,0", Nothing),
        ("4,C,A,6.5,1,2,0", Reduce),
        ("4,M,A,6.5,5,1,128", ModifyTraded),
        // An iceberg order loses nothing to its fill, so its later cancel is one.
        ("5,T,N,6.5,1,0,0", UnsignedTrade),
        ("5,F,A,6.5,1,1,128", Nothing),
        ("6,C,A,6.5,5,1,128", Reduce),
    ];
    let lines: String = rows.iter().map(|(row, _)| format!("{row},7\n")).collect();
    let header = "ts_recv,action,side,price,size,order_id,flags,instrument_id\n";
    assert_eq!(kinds_in(format!("{header}{lines}")), rows.map(|(_, kind)| kind));
}

#[test]
fn a_record_of_levels_reports_what_changed_them() {
    use Kind::*;
    let rows = [
        ("1,A,A,6.5,9,128", Added),
        ("2,T,B,6.5,2,0", Trade),
        ("2,C,A,6.5,2,128", Nothing),
        ("3,T,N,6.5,1,128", UnsignedTrade),
        ("3,C,A,6.5,1,128", Cancelled),
        ("4,T,B,6.5,2,168", Nothing),
    ];
    let lines: String = rows.iter().map(|(row, _)| format!("{row},7,5.5,1,3,6.5,1,4\n")).collect();
    let levels = "bid_px_00,bid_sz_00,bid_ct_00,ask_px_00,ask_sz_00,ask_ct_00";
    let text = format!("ts_recv,action,side,price,size,flags,instrument_id,{levels}\n{lines}");
    assert_eq!(kinds_in(&text), rows.map(|(_, kind)| kind));

    let plain = "time,bid,bid_size,bid_orders,ask,ask_size,ask_orders\n1,5.5,1,3,6.5,1,4\n";
    for text in [&*text, plain] {
        let events = events_of(&files(&[("feed", text)]).1, with_columns(r#""order_counts""#));
        let counts = events
            .iter()
            .filter(|event| event.kind == CountedLevel)
            .map(|event| (event.side, event.order_id));
        assert!(counts.take(2).eq([(Side::Ask, 4), (Side::Bid, 3)]));
    }
}

fn binance_trade(time_ms: u64, kind: &str, size: u32, more: &str) -> String {
    let time_ms = 1_700_000_000_000 + time_ms;
    format!(
        "{{\"e\":\"{kind}\",\"E\":{time_ms},\"s\":\"BTC\",\"a\":5,\"p\":\"100\",\"q\":\"{size}\",{more}}}\n"
    )
}

#[test]
fn binance_trades_count_once_in_their_own_market_and_change_no_tick() {
    let levels = r#""bids":[["100","1"]],"asks":[["101","1"]]"#;
    let snapshot = format!("{{\"s\":\"BTC\",\"E\":1700000005000,\"lastUpdateId\":1,{levels}}}\n");
    let update = r#"{"e":"depthUpdate","E":1700000005009,"s":"BTC","U":2,"u":2,"pu":1,"b":[],"a":[]}"#;
    let lines = [
        binance_trade(4999, "trade", 1, r#""m":true"#),
        snapshot.clone(),
        // It is stamped early enough to seem a new day.
        binance_trade(1, "trade", 2, r#""m":true,"X":"MARKET""#),
        binance_trade(5002, "aggTrade", 2, r#""m":true"#),
        binance_trade(5003, "trade", 3, r#""m":false"#),
        binance_trade(5004, "trade", 4, r#""m":false,"M":true"#),
        binance_trade(5005, "trade", 5, r#""m":false,"X":"INSURANCE_FUND""#),
        update.into(),
    ];
    let (_folder, paths) = files(&[("with", lines.concat()), ("without", snapshot + update)]);
    let expected = [(Some(Side::Ask), dollars(100), 2.0), (Some(Side::Bid), dollars(100), 3.0)];
    assert_eq!(trades_in(events_of(&paths[..1], FeedOptions::default())), expected);
    assert_eq!(replay(&paths[0]).ticks(), replay(&paths[1]).ticks());
    let account = account(&paths[..1], FeedOptions::default());
    for part in [
        "2 messages of trades that came while",
        "1 message of trades that another",
        "1 message of trades that took",
    ] {
        assert!(account.contains(part), "{account}");
    }
}

#[test]
fn binance_trades_keep_their_place_among_best_levels_that_wait() {
    let top = |time_ms: u64| {
        let time_ms = 1_700_000_000_000 + time_ms;
        let levels = r#""b":"9","B":"1","a":"10","A":"1""#;
        format!(r#"{{"e":"bookTicker","E":{time_ms},"u":1,"s":"BTC",{levels}}}"#) + "\n"
    };
    let trade = |time_ms, size| binance_trade(time_ms, "trade", size, r#""m":false"#);
    let lines = [top(1), trade(2, 7), top(3), trade(4000, 8), top(4001), trade(4002, 9), top(4003)];
    let rows = rows_of(&files(&[("feed", lines.concat())]).1, with_columns(r#""trade_volume""#));
    assert_eq!(rows.concat(), [0.0, 7.0, 8.0, 9.0]);
}

#[test]
fn a_long_table_tells_fills_from_cancels_and_has_trades() {
    let header = "time,action,side,price,size,order_id\n";
    let text = format!(
        "{header}1,add,ask,5,9,1\n2,fill,,,2,1\n3,cancel,,,1,1\n4,trade,sell,4,3,\n5,trade,ask,4,1,\n"
    );
    let trades = trades_in(events_of(&files(&[("orders", text)]).1, FeedOptions::default()));
    assert_eq!(
        trades,
        [(Some(Side::Bid), dollars(5), 2.0), (Some(Side::Ask), dollars(4), 3.0), (None, dollars(4), 1.0)]
    );

    let (_folder, paths) = files(&[("orders", format!("{header}1,add,ask,5,9,1\n2,fill,,,,1\n"))]);
    assert_eq!(replay(&paths[0]).briefs()[1], "one_sided /");
    Replay::of(&paths, with_columns(r#""trade_flow""#), 1).assert_fails_with("the size of the fill");
}

#[test]
fn a_recipe_refuses_a_feed_that_lacks_what_it_needs() {
    let folder = tempfile::tempdir().unwrap();
    let simulation = Simulation { seed: 1, symbols: 1, ticks: 200 };
    let record = |format| recording::record(format, simulation, folder.path()).unwrap();
    let columns =
        [("trade_flow", "trades"), ("order_counts", "order counts"), ("add_flow", "adds and cancels")];
    for (path, has) in [
        (record(Format::Itch), [true, true, true]),
        (record(Format::Dbn), [true, true, true]),
        (record(Format::Lobster), [true, false, true]),
        (record(Format::Binance), [true, false, true]),
        (record(Format::Tardis), [false, false, true]),
        (record(Format::Csv), [false, false, false]),
        (case("binance/three.jsonl"), [false, false, true]),
        (case("databento/bbo-1s.dbn"), [false, true, false]),
        (case("databento/bbo1s_raw.csv"), [false, true, false]),
        (case("databento/cmbp1.dbn"), [true, false, true]),
        (case("databento/cmbp1.csv"), [true, false, true]),
    ] {
        for ((column, lack), has) in columns.into_iter().zip(has) {
            let replay = Replay::of(&[&path], with_columns(&format!("{column:?}")), 1);
            assert_eq!(replay.end.is_ok(), has, "{path:?}, {column}: {:?}", replay.end);
            if !has {
                replay.assert_fails_with(&format!("expected the {lack} that the features need"));
            }
        }
    }
}
