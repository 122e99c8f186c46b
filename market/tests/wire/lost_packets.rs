//! MoldUDP64 with packets lost, repeated and out of order.

use attick_market::recording::{itch_message, mold_packet};
use attick_market::{Decoder, Event, Format, Status, WireFormat};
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

fn waiting_for_the_third() -> (Decoder, Vec<Event>) {
    let mut decoder = Decoder::new(WireFormat::Mold);
    decoder.serve("AAPL", 0);
    let events = decode(&mut decoder, [packet(1, 1), packet(2, 2), packet(5, 5)]);
    assert_eq!((events.len(), decoder.missing()), (2, Some(3..5)));
    (decoder, events)
}

#[test]
fn a_packet_that_never_comes_is_a_gap_when_the_patience_ends_or_the_gateway_gives_up() {
    let expected = [Status::OneSided, Status::Partial, Status::Gap, Status::Gap, Status::Gap];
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

fn order_ids(events: &[Event]) -> Vec<u64> {
    events.iter().map(|event| event.order_id).collect()
}

#[test]
fn nothing_is_taken_of_a_packet_with_a_bad_message_so_the_other_line_can_supply_it() {
    let [third, fourth] = [3, 4].map(|number| packet(number, number as i64)[20..].to_vec());
    let with = |at: usize, byte: u8| [&fourth[..at], &[byte], &fourth[at + 1..]].concat();
    for (bad, problem) in [
        (with(2, b'D'), "expected 19 bytes in an ITCH 5.0 message of type D, found 36"),
        (with(2, b'z'), "expected a type of message that ITCH 5.0 defines, found 'z'"),
        (with(2, b'#'), "expected 51 bytes in a relayed event, found 36"),
        (with(21, b'?'), "expected a side of B or S, found '?'"),
    ] {
        let (mut decoder, mut events) = waiting_for_the_third();
        let error = decoder.decode(&mold_packet(3, &[third.clone(), bad]), 0, into(&mut events)).unwrap_err();
        assert_eq!((error.to_string(), events.len()), (format!("mold: message 4: {problem}"), 2));
        events.extend(decode(&mut decoder, [mold_packet(3, &[third.clone(), fourth.clone()])]));
        assert_eq!(order_ids(&events), [1, 2, 3, 4, 5]);
    }
}

fn renumbered(packet: &[u8], first: u64) -> Vec<u8> {
    [&packet[..10], &first.to_be_bytes(), &packet[18..]].concat()
}

/// Messages 1 to 120, three to a packet, with this long between two packets.
fn steady_feed(step_ns: i64) -> Vec<Vec<u8>> {
    let message = |number: u64| packet(number, (number as i64 + 2) / 3 * step_ns)[20..].to_vec();
    (1..=120)
        .step_by(3)
        .map(|first| mold_packet(first, &[first, first + 1, first + 2].map(message)))
        .collect()
}

fn mold_decoder() -> Decoder {
    let mut decoder = Decoder::new(WireFormat::Mold);
    decoder.serve("AAPL", 0);
    decoder
}

#[test]
fn a_packet_with_a_wild_number_changes_nothing() {
    for step_ns in [1000, 300_000_000] {
        let packets = steady_feed(step_ns);
        let mut wild: Vec<_> =
            [32, 33, 34, 35, 64, 1 << 40].map(|first| renumbered(&packets[10], first)).into();
        wild.push(renumbered(&packets[1], 1 << 40));
        wild.extend((step_ns > 1000).then(|| mold_packet(1 << 40, &[])));
        for wild in &wild {
            let mut decoder = mold_decoder();
            let arriving = packets[..10].iter().chain([wild, &packets[9]]).chain(&packets[10..]);
            let mut events = decode(&mut decoder, arriving);
            decoder.give_up(into(&mut events)).unwrap();
            assert_eq!(order_ids(&events), Vec::from_iter(1..=120), "{}", first_of(wild));
            assert!(decoder.account().to_string().contains("contradicts"));
        }
    }
}

#[test]
fn a_jump_to_a_wild_number_is_a_gap_and_the_feed_goes_on_below_it() {
    let packets = steady_feed(2_000_000_000);
    let mut decoder = mold_decoder();
    let mut events = decode(&mut decoder, packets[..10].iter().chain([&mold_packet(1 << 40, &[])]));
    decoder.give_up(into(&mut events)).unwrap();
    assert_eq!(statuses(&events)[30..], [Status::Gap]);
    events.extend(decode(&mut decoder, &packets[10..]));
    assert_eq!(statuses(&events)[30..], [Status::Gap; 91]);

    let mut decoder = mold_decoder();
    decode(&mut decoder, [&renumbered(&packets[0], 1 << 40)].into_iter().chain(&packets));
    assert_eq!(decoder.next_sequence(), Some(121));
}

#[test]
fn a_loss_just_before_the_clock_goes_back_is_still_a_gap() {
    let times = [(1, 50), (2, 51), (4, 10), (5, 12), (6, 13)];
    let packets = times.map(|(number, seconds)| packet(number, seconds * 1_000_000_000));
    assert_eq!(statuses(&decode(&mut mold_decoder(), packets))[2..], [Status::Gap; 4]);
}

#[test]
fn another_session_is_refused_until_this_one_is_over() {
    const SECOND_NS: i64 = 1_000_000_000;
    let other = [b"OTHER00001", &packet(1, 1)[10..]].concat();
    let end = [&mold_packet(4, &[])[..18], &[0xff; 2]].concat();
    for ending in ["packet", "disconnect", "silence"] {
        let mut decoder = mold_decoder();
        let mut events = decode(&mut decoder, [packet(1, 1), packet(2, 2)]);
        let error = decoder.decode(&other, SECOND_NS, into(&mut events)).unwrap_err();
        assert!(error.to_string().contains("expected one session at a time"), "{error}");
        decoder.decode(&packet(3, 3), SECOND_NS, into(&mut events)).unwrap();
        assert_eq!(order_ids(&events), [1, 2, 3]);
        match ending {
            "packet" => events.extend(decode(&mut decoder, [&end])),
            "disconnect" => decoder.disconnect(into(&mut events)),
            _ => {}
        }
        let received_ns = if ending == "silence" { 12 * SECOND_NS } else { SECOND_NS };
        decoder.decode(&other, received_ns, into(&mut events)).unwrap();
        assert_eq!((statuses(&events).last(), decoder.next_sequence()), (Some(&Status::OneSided), Some(2)));
        // Only a session that said it had ended cannot come back.
        decoder.disconnect(|_, _| {});
        assert_eq!(decoder.decode(&packet(4, 4), received_ns, |_, _| {}).is_err(), ending == "packet");
    }
}
