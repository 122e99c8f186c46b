//! Bad bytes are an error and a gap, and never a panic.

use attick_market::{Event, Format, Kind, Status, WireFormat};
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;

use crate::pieces::cut;
use crate::rig::{Recorded, STREAMS, decode, into, statuses};

/// The start of a record in the last quarter of the bytes.
fn late_record(recorded: &Recorded, format: WireFormat) -> usize {
    let bytes = &recorded.bytes;
    let next = |&at: &usize| {
        Some(match format {
            WireFormat::Itch => at + 2 + usize::from(bytes[at + 1]),
            WireFormat::Dbn if at == 0 => 8 + u32::from_le_bytes(bytes[4..8].try_into().unwrap()) as usize,
            WireFormat::Dbn => at + 4 * usize::from(bytes[at]),
            _ => at + 1 + bytes[at..].iter().position(|&byte| byte == b'\n')?,
        })
    };
    std::iter::successors(Some(0), next).find(|&at| 4 * at > 3 * bytes.len()).unwrap()
}

#[track_caller]
fn assert_is_gap_from(ticks_before: usize, events: &[Event]) {
    let statuses = statuses(events);
    let (before, after) = statuses.split_at(ticks_before);
    assert!(!before.contains(&Status::Gap));
    assert!(!after.is_empty() && after.iter().all(|&status| status == Status::Gap), "{after:?}");
}

#[test]
fn bad_bytes_between_two_records_are_an_error_and_a_gap_and_the_decoder_goes_on() {
    let garbage: [&[u8]; 3] = [b"\0\x03D\x01\x02", &[1, 2, 3], b"{\"e\":\"depthUpdate\",\"U\":\n"];
    for ((wire, format), garbage) in STREAMS.into_iter().zip(garbage) {
        let recorded = Recorded::simulated(format, 1, 1000);
        let (before, after) = recorded.bytes.split_at(late_record(&recorded, wire));
        let mut decoder = recorded.decoder(wire);
        let mut events = decode(&mut decoder, [before]);
        let ticks_before = statuses(&events).len();
        let error = decoder.decode(&[garbage, after].concat(), 0, into(&mut events)).unwrap_err().to_string();
        assert!(error.starts_with(&format!("{wire}: byte {}: ", before.len())), "{error}");
        assert_is_gap_from(ticks_before, &events);
        assert_eq!(statuses(&events).len(), statuses(&recorded.events).len() + recorded.symbols.len());
    }
}

#[test]
fn a_broken_connection_drops_its_half_record_and_is_a_gap() {
    for (wire, format) in STREAMS {
        let recorded = Recorded::simulated(format, 1, 1000);
        let end = late_record(&recorded, wire);
        for extra in [0, 9] {
            let mut decoder = recorded.decoder(wire);
            let mut events = decode(&mut decoder, [&recorded.bytes[..end + extra]]);
            let ticks_before = statuses(&events).len();
            decoder.disconnect(into(&mut events));
            assert_eq!(statuses(&events)[ticks_before..], [Status::Gap; 3], "{wire}");
            events.extend(decode(&mut decoder, [&recorded.bytes[end..]]));
            assert_is_gap_from(ticks_before, &events);
        }
        let mut decoder = recorded.decoder(wire);
        decode(&mut decoder, [&recorded.bytes[..end + 9]]);
        assert!(decoder.finish(|_, _| {}).unwrap_err().to_string().contains("cut short"), "{wire}");
    }
}

#[test]
fn a_step_back_in_time_ends_no_gap() {
    for (wire, format) in &STREAMS[..2] {
        let recorded = Recorded::simulated(*format, 1, 1000);
        let (before, after) = recorded.bytes.split_at(late_record(&recorded, *wire));
        let mut after = after.to_vec();
        match wire {
            WireFormat::Itch => after[7] -= 1,
            // The receive time of an order.
            _ => after[46] -= 1,
        }
        let mut decoder = recorded.decoder(*wire);
        let mut events = decode(&mut decoder, [before]);
        let ticks_before = statuses(&events).len();
        decoder.disconnect(into(&mut events));
        events.extend(decode(&mut decoder, [after]));
        assert_is_gap_from(ticks_before, &events);
    }
}

#[test]
fn after_bytes_are_lost_every_itch_book_stays_in_a_gap_and_takes_only_true_messages() {
    let recorded = Recorded::simulated(Format::Itch, 1, 200);
    let start = late_record(&recorded, WireFormat::Itch);
    for at in start..start + 150 {
        let mut decoder = recorded.decoder(WireFormat::Itch);
        let mut events = Vec::new();
        let bytes = [&recorded.bytes[..at], &recorded.bytes[at + 3..]].concat();
        assert!(decoder.decode(&bytes, 0, into(&mut events)).is_err(), "byte {at}");
        let (before, after) =
            events.split_at(events.iter().position(|event| event.kind == Kind::Gap).unwrap());
        assert_is_gap_from(statuses(before).len(), &events);
        let (gaps, later): (Vec<&Event>, Vec<_>) =
            after.iter().filter(|event| event.last).partition(|event| event.kind == Kind::Gap);
        assert_eq!(gaps.len(), recorded.symbols.len(), "byte {at}");
        assert!(later.len() > 10 && later.iter().all(|event| recorded.events.contains(event)), "byte {at}");
    }
}

#[test]
fn a_type_that_itch_does_not_define_is_an_error_and_a_gap() {
    let recorded = Recorded::simulated(Format::Itch, 1, 200);
    let (before, after) = recorded.bytes.split_at(late_record(&recorded, WireFormat::Itch));
    let mut decoder = recorded.decoder(WireFormat::Itch);
    let mut events = decode(&mut decoder, [before]);
    let ticks_before = statuses(&events).len();
    let error = decoder.decode(&[&after[..2], b"z", &after[3..]].concat(), 0, into(&mut events)).unwrap_err();
    assert!(error.to_string().ends_with("that ITCH 5.0 defines, found 'z'"), "{error}");
    assert_is_gap_from(ticks_before, &events);
}

#[test]
fn a_snapshot_ends_a_binance_gap() {
    let recorded = Recorded::simulated(Format::Binance, 1, 50);
    let mut decoder = recorded.decoder(WireFormat::Binance);
    let mut events = decode(&mut decoder, [&recorded.bytes]);
    assert!(decoder.decode(b"not JSON\n", 0, into(&mut events)).is_err());
    assert_eq!(events.last().unwrap().kind, Kind::Gap);
    let snapshot =
        r#"1704240000000000 {"symbol":"SIM","lastUpdateId":900,"bids":[["9","1"]],"asks":[["11","1"]]}"#;

    events.extend(decode(&mut decoder, [snapshot]));
    assert_eq!(statuses(&events).last(), Some(&Status::Ok));
}

#[test]
fn changed_bytes_give_the_same_events_however_they_are_cut() {
    for (wire, format) in STREAMS {
        let recorded = Recorded::simulated(format, 2, 20);
        let mut refused = 0;
        for seed in 0..60 {
            let random = &mut Pcg64Mcg::seed_from_u64(seed);
            let mut bytes = recorded.bytes.clone();
            for _ in 0..random.random_range(1..20) {
                let at = random.random_range(0..bytes.len());
                if random.random() { bytes[at] = random.random() } else { _ = bytes.remove(at) }
            }
            let [whole, in_pieces] = [vec![&bytes[..]], cut(&bytes, random)].map(|pieces| {
                let mut decoder = recorded.decoder(wire);
                let mut events = Vec::new();
                let errors: Vec<_> = pieces
                    .iter()
                    .filter_map(|piece| decoder.decode(piece, 0, into(&mut events)).err())
                    .collect();
                (events, errors.first().cloned())
            });
            assert!(whole == in_pieces, "{wire}, seed {seed}");
            refused += usize::from(whole.1.is_some());
        }
        assert!(refused > 30, "{wire}: {refused} refused");
    }
}

#[test]
fn changed_datagrams_never_panic() {
    for format in [Format::Itch, Format::Tardis] {
        let recorded = Recorded::simulated(format, 3, 20);
        let mut refused = 0;
        for seed in 0..40 {
            let random = &mut Pcg64Mcg::seed_from_u64(seed);
            let mut decoder = recorded.decoder(WireFormat::Mold);
            for mut packet in recorded.packets.clone() {
                let at = random.random_range(0..packet.len());
                packet[at] ^= u8::from(random.random_bool(0.3)) << random.random_range(0..8);
                refused += usize::from(decoder.decode(&packet, 0, |_, _| {}).is_err());
            }
            _ = decoder.finish(|_, _| {});
        }
        assert!(refused > 0, "{format}");
    }
}
