//! A DBN stream that has lost bytes is in a gap, and goes on only at true records.

use attick_market::{Decoder, Event, Kind, Recipe, Status, WireFormat};
use dbn::encode::{DbnEncoder, EncodeRecord};
use dbn::{BidAskPair, FlagSet, MboMsg, Mbp10Msg, Metadata, RecordHeader, SType, Schema, flags, rtype};

use crate::rig::{decode, into, statuses};

const START_NS: u64 = 1_700_000_000_000_000_000;
const DOLLAR: i64 = 1_000_000_000;

fn decoder() -> Decoder {
    let mut decoder = Decoder::new(WireFormat::Dbn);
    decoder.serve("7", 0);
    decoder
}

/// Its sizes and counts are those that look most like the start of a record.
fn ten_levels(tick: u64) -> Vec<u8> {
    let level = |depth: usize| BidAskPair {
        bid_px: (100 - depth as i64) * DOLLAR,
        ask_px: (101 + depth as i64) * DOLLAR,
        bid_sz: 12,
        ask_sz: 1 + tick as u32,
        bid_ct: 0x0a5c,
        ask_ct: 14,
    };
    let record = Mbp10Msg {
        hd: RecordHeader::new::<Mbp10Msg>(rtype::MBP_10, 1, 7, START_NS + tick),
        action: b'N' as _,
        side: b'N' as _,
        flags: FlagSet::new(flags::LAST),
        ts_recv: START_NS + tick,
        levels: std::array::from_fn(level),
        ..Mbp10Msg::default()
    };
    record.as_ref().into()
}

#[test]
fn after_bytes_are_lost_only_true_records_end_the_gap() {
    let records: Vec<_> = (0..12).map(ten_levels).collect();
    let sound = decode(&mut decoder(), &records);
    let bytes = records.concat();
    let length = records[0].len();
    // The loss lies in the fourth record. Its start, with whatever follows, may still be taken for a record.
    for (at, lost) in (3 * length..4 * length).flat_map(|at| [1, 4, 48, 100, 500].map(|lost| (at, lost))) {
        let mut decoder = decoder();
        let mut events = Vec::new();
        let damaged = [&bytes[..at], &bytes[at + lost..]].concat();
        let (early, late) = damaged.split_at(at + length);
        let mut outcome = decoder.decode(early, 0, into(&mut events));
        outcome = outcome.and(Decoder::restore(&decoder.save()).unwrap().decode(late, 0, into(&mut events)));
        assert!(outcome.is_err(), "{lost} bytes at {at}");
        let gap = events.iter().position(|event| event.kind == Kind::Gap).unwrap();
        let later: Vec<Event> = events[gap + 2..].to_vec();
        assert!(later.len() > sound.len() / 3 && sound.ends_with(&later), "{lost} bytes at {at}");
    }
}

/// A clear and then orders on both sides, the last of which ends it.
fn snapshot(time_ns: u64) -> Vec<Vec<u8>> {
    snapshot_of(7, time_ns)
}

fn snapshot_of(instrument: u32, time_ns: u64) -> Vec<Vec<u8>> {
    const RECORDS: u64 = 10;
    let record = |index: u64| {
        let is_bid = index.is_multiple_of(2);
        let order = MboMsg {
            hd: RecordHeader::new::<MboMsg>(rtype::MBO, 1, instrument, time_ns),
            order_id: index,
            price: if is_bid { 100 * DOLLAR } else { 101 * DOLLAR },
            size: 1,
            flags: FlagSet::new(flags::SNAPSHOT | if index + 1 == RECORDS { flags::LAST } else { 0 }),
            action: if index == 0 { b'R' } else { b'A' } as _,
            side: if is_bid { b'B' } else { b'A' } as _,
            ts_recv: time_ns,
            ..MboMsg::default()
        };
        order.as_ref().into()
    };
    (0..RECORDS).map(record).collect()
}

fn header(schema: Option<Schema>) -> Vec<u8> {
    let metadata = Metadata::builder().dataset("TEST").schema(schema).start(START_NS);
    let metadata = metadata.stype_in(None).stype_out(SType::InstrumentId).build();
    let mut bytes = Vec::new();
    DbnEncoder::new(&mut bytes, &metadata).unwrap().flush().unwrap();
    bytes
}

#[test]
fn the_rest_of_a_snapshot_ends_no_gap_and_that_of_a_new_connection_does() {
    let mut decoder = decoder();
    let mut events = decode(&mut decoder, [header(None), snapshot(START_NS).concat()]);
    let beheaded = &snapshot(START_NS + 1).concat()[100..];
    assert!(decoder.decode(beheaded, 0, into(&mut events)).is_err());
    assert_eq!(statuses(&events), [Status::Ok, Status::Gap]);

    assert!(decoder.decode(b"more bad bytes, and no record after them", 0, into(&mut events)).is_err());
    decoder.disconnect(into(&mut events));
    events.extend(decode(&mut decoder, [header(None), snapshot(START_NS + 2).concat()]));
    assert_eq!(statuses(&events).last(), Some(&Status::Ok));
}

#[test]
fn no_other_instruments_record_makes_the_rest_of_a_snapshot_whole() {
    const FLAGS_BYTE: usize = 36;
    let others = snapshot_of(8, START_NS + 1);
    let mut live_order = others[1].clone();
    live_order[FLAGS_BYTE] = flags::LAST;
    for other in [&live_order, &others[0]] {
        for (earlier, want) in [(snapshot(START_NS), &[Status::Ok, Status::Gap][..]), (Vec::new(), &[])] {
            let mut decoder = decoder();
            let mut events = decode(&mut decoder, earlier);
            decoder.disconnect(into(&mut events));
            // A restart between any two records changes nothing.
            let mut statuses_after = |records: &[Vec<u8>]| {
                for record in records {
                    decoder = Decoder::restore(&decoder.save()).unwrap();
                    events.extend(decode(&mut decoder, [record]));
                }
                statuses(&events)
            };
            statuses_after(std::slice::from_ref(other));
            assert_eq!(statuses_after(&snapshot(START_NS + 1)[4..]), want);
            assert_eq!(statuses_after(&snapshot(START_NS + 2)), [want, &[Status::Ok]].concat());
        }
    }
}

#[test]
fn each_version_of_a_record_that_holds_no_book_has_its_length_and_no_other() {
    for (record_type, length) in [
        (rtype::MBP_0, size_of::<dbn::TradeMsg>()),
        (rtype::OHLCV_1M, size_of::<dbn::OhlcvMsg>()),
        (rtype::IMBALANCE, size_of::<dbn::ImbalanceMsg>()),
        (rtype::INSTRUMENT_DEF, size_of::<dbn::v1::InstrumentDefMsg>()),
        (rtype::INSTRUMENT_DEF, size_of::<dbn::v2::InstrumentDefMsg>()),
        (rtype::INSTRUMENT_DEF, size_of::<dbn::v3::InstrumentDefMsg>()),
        (rtype::ERROR, size_of::<dbn::v1::ErrorMsg>()),
        (rtype::ERROR, size_of::<dbn::v3::ErrorMsg>()),
        (rtype::SYSTEM, size_of::<dbn::v1::SystemMsg>()),
        (rtype::SYSTEM, size_of::<dbn::v3::SystemMsg>()),
        (rtype::STATISTICS, size_of::<dbn::v1::StatMsg>()),
        (rtype::STATISTICS, size_of::<dbn::v3::StatMsg>()),
    ] {
        // A live session may add a send time of 8 bytes.
        for (more, is_sound) in [(0, true), (4, false), (8, true)] {
            let mut record = vec![0; length + more];
            record[0] = (record.len() / 4) as u8;
            record[1] = record_type;
            assert_eq!(decoder().decode(&record, 0, |_, _| {}).is_ok(), is_sound, "{record_type}, {more}");
        }
    }
}

#[test]
fn the_records_under_a_refused_header_are_refused_too() {
    let mut record = ten_levels(0)[..size_of::<dbn::Mbp1Msg>()].to_vec();
    record[0] = (record.len() / 4) as u8;
    record[1] = rtype::MBP_1;
    let mut decoder = decoder();
    decoder.require(&Recipe::from_json(r#"{"levels": 1, "columns": ["add_flow"]}"#).unwrap());
    for bytes in [header(Some(Schema::Tbbo)), record.repeat(3)] {
        let error = decoder.decode(&bytes, 0, |events, _| panic!("{events:?}")).unwrap_err().to_string();
        assert!(error.contains("expected the adds and cancels"), "{error}");
    }
    decoder.disconnect(|_, _| {});
    assert_eq!(statuses(&decode(&mut decoder, [header(Some(Schema::Mbp1)), record])), [Status::Ok]);
}
