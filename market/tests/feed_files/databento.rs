//! Databento's schemas, flags and downloads.

use attick_market::Status;
use dbn::decode::{DbnDecoder, DecodeRecord};
use dbn::encode::{CsvEncoder, DbnEncodable, DbnEncoder, EncodeRecord};
use dbn::{
    BboMsg, BidAskPair, CbboMsg, Cmbp1Msg, ConsolidatedBidAskPair, ErrorCode, ErrorMsg, MboMsg, Mbp1Msg,
    Metadata, RecordHeader, SType, Schema, rtype,
};

use crate::support::{Replay, files, replay, replay_bytes, replay_files};
use crate::{assert_accounts_for, case, for_ten_levels};

const DAY_NS: u64 = 86_400_000_000_000;
const START_NS: u64 = 19_891 * DAY_NS;

fn read(name: &str) -> Replay {
    replay(case("databento").join(name))
}

fn bytes(name: &str) -> Vec<u8> {
    std::fs::read(case("databento").join(name)).unwrap()
}

fn encoded<R: DbnEncodable>(schema: Option<Schema>, span_ns: std::ops::Range<u64>, records: &[R]) -> Vec<u8> {
    let metadata = Metadata::builder()
        .dataset("TEST")
        .schema(schema)
        .start(span_ns.start)
        .end(span_ns.end.try_into().ok());
    let metadata = metadata.stype_in(None).stype_out(SType::InstrumentId).build();
    let mut bytes = Vec::new();
    let mut encoder = DbnEncoder::new(&mut bytes, &metadata).unwrap();
    records.iter().for_each(|record| encoder.encode_record(record).unwrap());
    bytes
}

fn mbo(time_ns: u64, action: u8, side: u8, dollars: i64, flags: u8) -> MboMsg {
    MboMsg {
        hd: RecordHeader::new::<MboMsg>(rtype::MBO, 1, 7, time_ns),
        order_id: time_ns,
        price: dollars * 1_000_000_000,
        size: 1,
        flags: flags.into(),
        action: action as _,
        side: side as _,
        ts_recv: time_ns,
        ..MboMsg::default()
    }
}

fn opening(time_ns: u64) -> [MboMsg; 3] {
    [
        mbo(time_ns, b'R', b'N', 0, 0),
        mbo(time_ns + 1, b'A', b'B', 99, 0),
        mbo(time_ns + 2, b'A', b'A', 101, 128),
    ]
}

#[test]
fn the_unit_of_prices_does_not_follow_that_of_times() {
    for (name, bid) in [
        ("ym_float_rawts", 38_000_000_000_000),
        ("es_float_rawts", 4_799_750_000_000),
        ("6j_fixed_prettyts", 6_700_000),
    ] {
        let ticks = read(&format!("{name}.parquet")).ticks();
        assert!(!ticks.is_empty() && ticks.iter().all(|tick| tick.bids[0].0 == bid), "{name}");
    }
    assert_accounts_for(&[case("databento/6j_fixed_prettyts.parquet")], "prices are read as billionths");
}

#[test]
fn round_prices_wait_for_one_that_shows_the_unit_or_are_refused() {
    let orders = |prices: &[&str]| {
        let rows = prices.iter().zip(1..).map(|(price, id)| format!("{id},7,A,B,{price},1,{id},144\n"));
        replay_bytes(
            "ts_recv,instrument_id,action,side,price,size,order_id,flags\n".to_owned()
                + &rows.collect::<String>(),
        )
    };
    assert_eq!(orders(&["4800", "4799.75", "4800"]).briefs()[2], "one_sided 1@4800 1@4799.75 /");
    assert_eq!(orders(&["500000", "6700000"]).briefs()[1], "one_sided 1@0.0067 1@0.0005 /");
    orders(&["38000", "38010"]).assert_fails_with("expected prices that show their unit");

    let header = "ts_recv,rtype,instrument_id,flags,bid_px_00,bid_sz_00,ask_px_00,ask_sz_00\n";
    let levels = replay_bytes(format!("{header}1,1,7,128,38000,1,38010,2\n2,1,7,128,38001,1,38010,2\n"));
    assert_eq!(levels.briefs(), ["ok 1@38000 / 2@38010", "ok 1@38001 / 2@38010"]);
}

/// Records of two publishers, as the vendor's encoders write them: binary, raw CSV and pretty CSV.
fn assert_reads_top<R: DbnEncodable>(schema: Schema, books: usize, record: impl Fn(RecordHeader, u64) -> R) {
    let records = [1, 2].map(|publisher| {
        let record_type = dbn::RType::from(schema) as u8;
        let mut head = RecordHeader::new::<Mbp1Msg>(record_type, publisher, 7, u64::MAX);
        head.ts_event = if schema == Schema::Bbo1M { u64::MAX } else { START_NS + u64::from(publisher) };
        record(head, START_NS + u64::from(publisher))
    });
    let as_csv = |pretty| {
        let mut bytes = Vec::new();
        let mut encoder = CsvEncoder::new(&mut bytes, pretty, pretty);
        records.iter().for_each(|record| encoder.encode_record(record).unwrap());
        drop(encoder);
        bytes
    };
    for bytes in [encoded(Some(schema), START_NS..START_NS + DAY_NS, &records), as_csv(false), as_csv(true)] {
        let (_folder, paths) = files(&[("top", bytes)]);
        assert_eq!(replay(&paths[0]).briefs(), ["ok 3@2.45 / 4@2.46"; 2], "{schema}");
        let mut symbols: Vec<_> = replay(&paths[0]).ticks().into_iter().map(|tick| tick.symbol).collect();
        symbols.dedup();
        assert_eq!(symbols.len(), books, "{schema}");
        Replay::of(&paths, for_ten_levels(), 1).assert_fails_with("found 1 recorded");
    }
}

#[test]
fn every_schema_of_the_best_levels_is_read() {
    assert!(read("bbo-1s.dbn").ticks().iter().map(|tick| tick.bids[0].0).eq([2_450_000_000; 2]));
    assert_eq!(read("bbo1s_raw.csv").briefs(), ["ok 10@5.51 / 20@5.52"; 2]);

    let own = BidAskPair {
        bid_px: 2_450_000_000,
        ask_px: 2_460_000_000,
        bid_sz: 3,
        ask_sz: 4,
        ..Default::default()
    };
    let BidAskPair { bid_px, ask_px, bid_sz, ask_sz, .. } = own;
    let all = ConsolidatedBidAskPair { bid_px, ask_px, bid_sz, ask_sz, ..Default::default() };
    for schema in [Schema::Bbo1S, Schema::Bbo1M] {
        let base = BboMsg { levels: [own.clone()], ..BboMsg::default_for_schema(schema) };
        assert_reads_top(schema, 2, |hd, ts_recv| BboMsg { hd, ts_recv, ..base.clone() });
    }
    for schema in [Schema::Cbbo1S, Schema::Cbbo1M] {
        let base = CbboMsg { levels: [all.clone()], ..CbboMsg::default_for_schema(schema) };
        assert_reads_top(schema, 1, |hd, ts_recv| CbboMsg { hd, ts_recv, ..base.clone() });
    }
    for schema in [Schema::Cmbp1, Schema::Tcbbo] {
        let base = Cmbp1Msg { levels: [all.clone()], ..Cmbp1Msg::default_for_schema(schema) };
        assert_reads_top(schema, 1, |hd, ts_recv| Cmbp1Msg { hd, ts_recv, ..base.clone() });
    }
    let base = Mbp1Msg { levels: [own], action: b'T' as _, ..Mbp1Msg::default() };
    assert_reads_top(Schema::Tbbo, 2, |hd, ts_recv| Mbp1Msg { hd, ts_recv, ..base.clone() });
}

#[test]
fn a_consolidated_schema_is_one_book_as_the_vendors_decoder_reads_it() {
    let records: Vec<Cmbp1Msg> = DbnDecoder::new(&bytes("cmbp1.dbn")[..]).unwrap().decode_records().unwrap();
    let expected = records.iter().map(|record| {
        let level = &record.levels[0];
        ("SPYCALL".to_owned(), record.ts_recv as i64, vec![(level.bid_px, f64::from(level.bid_sz))])
    });
    let expected: Vec<_> = expected.collect();
    for name in ["cmbp1.dbn", "cmbp1.csv"] {
        let found: Vec<_> =
            read(name).ticks().into_iter().map(|tick| (tick.symbol, tick.time_ns, tick.bids)).collect();
        assert_eq!(found, expected, "{name}");
    }
}

#[test]
fn a_record_with_flag_16_is_a_level_whatever_its_order_id() {
    for name in ["f_mbp.dbn", "f_mbp_ids.dbn"] {
        assert_eq!(read(name).end, Ok(Default::default()));
        assert_eq!(read(name).briefs()[2], "ok 9@99 / 6@101", "{name}");
    }
    let cancel = mbo(START_NS + 9, b'C', b'B', 99, 144);
    let cancelled = [bytes("f_mbp_ids.dbn"), cancel.as_ref().to_vec()].concat();
    assert_eq!(replay_bytes(cancelled).briefs()[3], "ok 8@99 / 6@101");
}

#[test]
fn a_snapshot_that_began_with_a_clear_is_whole_only_at_the_last_flag() {
    assert_eq!(read("snapshot_mid_event.dbn").briefs(), ["ok 5@99 / 6@101"]);
}

#[test]
fn the_snapshot_of_an_empty_book_has_no_time_and_no_name_of_its_own() {
    for name in ["empty_snapshot.dbn", "empty_snapshot.csv"] {
        let ticks = read(name).ticks();
        assert!(ticks.iter().all(|tick| tick.symbol == "ESU4"), "{name}");
        assert_eq!(ticks.last().unwrap().brief(), "ok 5@99 / 6@101", "{name}");
    }
}

#[test]
fn a_top_of_book_gap_ends_once_both_sides_are_restated() {
    let expected = ["ok 5@99 / 6@101", "one_sided / 6@102", "gap 5@99 / 6@101", "ok 5@98 / 6@100"];
    assert_eq!(read("tob.dbn").briefs(), expected);
    assert!(read("tob.dbn").ticks()[3].restarts);
    let one_side = [&bytes("tob.dbn")[..808 - 56], mbo(START_NS + 9, b'A', b'B', 97, 192).as_ref()].concat();
    assert_eq!(replay_bytes(one_side).ticks()[3].status, Status::Gap);
    Replay::of(&[case("databento/tob.dbn")], for_ten_levels(), 1).assert_fails_with("found 1 recorded");
}

#[test]
fn a_live_sessions_halt_is_kept_through_a_gap() {
    let statuses = |replay: Replay| replay.ticks().iter().map(|tick| tick.status.name()).collect::<Vec<_>>();
    assert_eq!(statuses(read("live_halt.dbn")), ["one_sided", "ok", "halted", "halted"]);
    let later = [mbo(START_NS + 9, b'N', b'N', 0, 132)].into_iter().chain(opening(START_NS + 10));
    let later: Vec<u8> = later.flat_map(|record| record.as_ref().to_vec()).collect();
    assert_eq!(statuses(replay_bytes([bytes("live_halt.dbn"), later].concat()))[4..], ["gap", "halted"]);
}

#[test]
fn records_that_a_live_gateway_dropped_are_a_gap() {
    let dropped = ErrorMsg::new(START_NS, Some(ErrorCode::SkippedRecordsAfterSlowReading), "skipped", true);
    let after = mbo(START_NS + 9, b'A', b'B', 98, 128);
    let session =
        [&encoded(None, START_NS..START_NS + DAY_NS, &opening(START_NS)), dropped.as_ref(), after.as_ref()]
            .concat();
    assert_eq!(replay_bytes(session).ticks()[1].status, Status::Gap);
}

#[test]
fn live_sessions_downloads_joined_files_and_fragments_are_read() {
    for name in ["live_mixed.dbn", "fragment.dbn"] {
        assert_eq!(read(name).briefs(), ["one_sided 5@99 /", "ok 5@99 / 6@101"], "{name}");
    }
    assert_accounts_for(&[case("databento/live_mixed.dbn")], "1 message of a schema with less detail");
    assert_accounts_for(&[case("databento/fragment.dbn")], "has no header");
    assert_eq!(read("batch").briefs(), ["one_sided 5@99 /", "partial 5@99 / 6@101"]);
    assert_accounts_for(&[case("databento/batch")], "\"symbology.json\"");
    assert_eq!(read("joined.dbn").briefs(), ["ok 5@100 / 6@101", "ok 7@100 / 6@101"]);
}

#[test]
fn orders_are_not_laid_over_a_book_that_has_missed_some_time() {
    let monday = encoded(Some(Schema::Mbo), START_NS..START_NS + DAY_NS, &opening(START_NS));
    for (days_later, expected) in [(1, "ok 2@99 / 2@101"), (2, "partial 1@99 / 1@101")] {
        let start_ns = START_NS + days_later * DAY_NS;
        let later = encoded(Some(Schema::Mbo), start_ns..start_ns + DAY_NS, &opening(start_ns)[1..]);
        assert_eq!(replay_files(&[("a", &monday), ("b", &later)]).briefs()[1], expected);
    }
}

#[test]
fn an_order_with_no_price_is_counted() {
    let header = "ts_recv,instrument_id,action,side,price,size,order_id,flags\n";
    let (_folder, paths) = files(&[("mbo", format!("{header}1,7,A,B,,1,1,128\n"))]);
    assert_accounts_for(&paths, "1 message of orders with no side or no price");
}
