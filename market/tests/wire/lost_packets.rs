//! MoldUDP64 with packets lost, repeated and out of order.

use attick_market::recording::{itch_message, mold_packet};
use attick_market::{Decoder, Format, Kind, Status, WireFormat};
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;

use crate::rig::{Recorded, decode, into, statuses};

fn first_of(packet: &[u8]) -> u64 {
    u64::from_be_bytes(packet[10..18].try_into().unwrap())
}

#[test]
fn what_both_lines_lose_is_asked_for_and_handed_in() {
    for (seed, format) in (0..10).flat_map(|seed| [(seed, Format::Itch), (seed, Format::Binance)]) {
        let recorded = Recorded::simulated(format, seed, 150);
        let random = &mut Pcg64Mcg::seed_from_u64(seed);
        let mut decoder = recorded.decoder(WireFormat::Mold);
        decoder.recover_from(1);
        // The simulated directory is sent hours before the first order.
        decoder.set_patience_ns(i64::MAX);
        let mut events = Vec::new();
        let mut requests = 0;
        for (number, packet) in recorded.packets.iter().enumerate() {
            let is_last = number + 1 == recorded.packets.len();
            let line_b = &recorded.packets[number.saturating_sub(2)];
            let arriving =
                [packet, line_b].into_iter().filter(|_| is_last || number > 0 && random.random_bool(0.6));
            events.extend(decode(&mut decoder, arriving));
            if number % 40 == 0 {
                decoder = Decoder::restore(&decoder.save()).unwrap();
            }
            while let Some(request) = decoder.request().filter(|_| is_last || number % 5 == 0) {
                let missing = decoder.missing().unwrap();
                assert_eq!(request[..10], packet[..10]);
                assert_eq!(first_of(&request), missing.start);
                assert_eq!(
                    u64::from(u16::from_be_bytes([request[18], request[19]])),
                    missing.end - missing.start
                );
                let answer = recorded.packets.iter().filter(|packet| missing.contains(&first_of(packet)));
                events.extend(decode(&mut decoder, answer));
                requests += 1;
            }
        }
        assert!(requests > 0 && events == recorded.events, "{format}, seed {seed}");
        assert_eq!(decoder.next_sequence(), Some(first_of(recorded.packets.last().unwrap())));
    }
}

/// One add, whose order's id is its sequence number.
fn packet(sequence: u64, time_ns: i64) -> Vec<u8> {
    let (side, price): (&[u8], u32) =
        if sequence.is_multiple_of(2) { (b"B", 990_000) } else { (b"S", 1_010_000) };
    let parts = [&sequence.to_be_bytes()[..], side, &1u32.to_be_bytes(), b"AAPL    ", &price.to_be_bytes()];
    mold_packet(sequence, &[itch_message(b'A', 1, time_ns, &parts)])
}

fn waiting_for_the_third() -> (Decoder, Vec<attick_market::Event>) {
    let mut decoder = Decoder::new(WireFormat::Mold);
    decoder.serve("AAPL", 0);
    let events = decode(&mut decoder, [packet(1, 1), packet(2, 2), packet(5, 5)]);
    assert_eq!((events.len(), decoder.missing()), (2, Some(3..5)));
    (decoder, events)
}

#[test]
fn a_packet_that_never_comes_is_a_gap_when_the_patience_ends_or_the_gateway_gives_up() {
    let expected = [Status::OneSided, Status::Partial, Status::Gap, Status::Gap];
    let (mut decoder, mut events) = waiting_for_the_third();
    events.extend(decode(&mut decoder, [packet(6, 2_000_000_000)]));
    assert_eq!((statuses(&events), decoder.missing()), (expected.into(), None));

    let (mut decoder, mut events) = waiting_for_the_third();
    decoder.set_patience_ns(5_000_000_000);
    assert_eq!(decode(&mut decoder, [packet(6, 2_000_000_000)]), []);
    decoder.give_up(into(&mut events)).unwrap();
    assert_eq!(statuses(&events), expected);
}

#[test]
fn a_damaged_datagram_is_an_error_and_can_be_asked_for_again() {
    let (mut decoder, mut events) = waiting_for_the_third();
    for (damaged, problem) in
        [(&packet(3, 3)[..30], "expected 1 whole messages"), (b"hello", "a MoldUDP64 packet")]
    {
        let error = decoder.decode(damaged, 0, into(&mut events)).unwrap_err();
        assert!(error.to_string().contains(problem), "{error}");
    }
    events.extend(decode(&mut decoder, [packet(4, 4), packet(3, 3)]));
    assert_eq!(events.iter().map(|event| event.order_id).collect::<Vec<_>>(), [1, 2, 3, 4, 5]);
}

#[test]
fn a_bad_message_in_a_sound_packet_is_an_error_and_a_gap() {
    let (mut decoder, _) = waiting_for_the_third();
    let mut events = Vec::new();
    let bad = mold_packet(3, &[itch_message(b'D', 1, 3, &[&[0; 4]]), packet(4, 4)[20..].to_vec()]);
    let error = decoder.decode(&bad, 0, into(&mut events)).unwrap_err();
    assert_eq!(
        error.to_string(),
        "mold: message 3: expected 19 bytes in an ITCH 5.0 message of type D, found 15"
    );
    assert_eq!(events.iter().map(|event| event.kind).collect::<Vec<_>>(), [Kind::Gap, Kind::Add, Kind::Add]);
}
