//! ITCH messages, and MoldUDP64 in captures.

use attick_market::recording::{itch_message, mold_packet, pcap_file, udp_frame};

use crate::support::{replay_bytes, replay_files};

const STOCK: &[u8] = b"AAPL    ";

fn directory() -> Vec<u8> {
    itch_message(b'R', 7, 1, &[STOCK, &[b' '; 20]])
}

/// The order's id is also its time.
fn add(id: u64, side: &[u8], size: u32, dollars: u32) -> Vec<u8> {
    itch_message(
        b'A',
        7,
        id as i64,
        &[&id.to_be_bytes(), side, &size.to_be_bytes(), STOCK, &(dollars * 10_000).to_be_bytes()],
    )
}

fn capture(frames: Vec<Vec<u8>>) -> Vec<u8> {
    let mut bytes = Vec::new();
    pcap_file(frames, &mut bytes).unwrap();
    bytes
}

/// A classic little-endian capture as big-endian pcapng.
pub fn as_pcapng(classic: &[u8]) -> Vec<u8> {
    let block = |kind: u32, words: &[u32], data: &[u8]| {
        let length = (12 + 4 * words.len() + data.len().next_multiple_of(4)) as u32;
        let mut block: Vec<u8> = [kind, length]
            .iter()
            .chain(words)
            .flat_map(|word| word.to_be_bytes())
            .chain(data.iter().copied())
            .collect();
        block.resize(length as usize - 4, 0);
        [block, length.to_be_bytes().into()].concat()
    };
    let mut bytes =
        [block(0x0a0d_0d0a, &[0x1a2b_3c4d, 1 << 16, !0, !0], &[]), block(1, &[1 << 16, 0], &[])].concat();
    let mut rest = &classic[24..];
    while let Some((header, after)) = rest.split_first_chunk::<16>() {
        let length = u32::from_le_bytes(header[8..12].try_into().unwrap());
        bytes.extend(block(6, &[0, 0, 0, length, length], &after[..length as usize]));
        rest = &after[length as usize..];
    }
    bytes
}

#[test]
fn halts_of_both_kinds_and_types_that_are_not_read() {
    let messages = [
        directory(),
        add(2, b"B", 5, 99),
        itch_message(b'O', 7, 2, &[&[0; 37]]),
        add(3, b"S", 6, 101),
        itch_message(b'H', 7, 4, &[STOCK, b"P LUDP"]),
        itch_message(b'h', 7, 5, &[STOCK, b"QH"]),
        itch_message(b'H', 7, 6, &[STOCK, b"T     "]),
        itch_message(b'B', 7, 7, &[&[0; 8]]),
        itch_message(b'h', 7, 8, &[STOCK, b"QT"]),
        // Neither another market's halt nor the directory sent again changes anything.
        itch_message(b'h', 7, 9, &[STOCK, b"XH"]),
        directory(),
        itch_message(b'B', 7, 10, &[&[0; 8]]),
    ];
    let expected = ["ok", "halted", "halted", "ok", "ok"].map(|status| format!("{status} 5@99 / 6@101"));
    assert_eq!(replay_bytes(messages.concat()).briefs()[1..], expected);
}

#[test]
fn a_file_that_starts_in_mid_session_is_partial_unless_it_follows_its_start() {
    let start = [directory(), add(2, b"B", 5, 99)].concat();
    let rest = [add(3, b"B", 1, 98), add(4, b"S", 6, 101)].concat();
    assert_eq!(replay_bytes(&rest).briefs()[1], "partial 1@98 / 6@101");
    let delete = itch_message(b'D', 7, 2, &[&2u64.to_be_bytes()]);
    assert_eq!(replay_files(&[("a", start), ("b", [delete, rest].concat())]).briefs()[3], "ok 1@98 / 6@101");
}

#[test]
fn a_message_of_the_wrong_length_is_refused_at_its_byte() {
    let replay =
        replay_bytes([directory(), add(2, b"B", 5, 99), itch_message(b'D', 7, 3, &[&[0; 4]])].concat());
    replay.assert_fails_with("byte 79: expected 19 bytes in an ITCH 5.0 message of type D, found 15");
    assert_eq!(replay.ticks.len(), 1);
}

#[test]
fn an_add_whose_type_is_damaged_is_refused() {
    for (letter, problem) in [(b'z', "that ITCH 5.0 defines, found 'z'"), (b'I', "of type I, found 36")] {
        let mut damaged = add(2, b"B", 5, 99);
        damaged[2] = letter;
        replay_bytes([directory(), damaged].concat()).assert_fails_with(problem);
    }
}

#[test]
fn the_other_line_fills_a_loss_and_duplicates_are_dropped() {
    let messages = [directory(), add(2, b"B", 5, 99), add(3, b"S", 6, 101), add(4, b"S", 1, 101)];
    let packet =
        |line, first: usize, last| udp_frame(line, &mold_packet(first as u64, &messages[first - 1..last]));
    // The lines group their messages differently, and other traffic is mixed in.
    let bytes = capture(vec![
        packet(0, 1, 2),
        udp_frame(0, &[0xee; 60]),
        packet(0, 4, 4),
        packet(1, 1, 3),
        packet(1, 4, 4),
    ]);
    for bytes in [as_pcapng(&bytes), bytes] {
        let replay = replay_bytes(bytes);
        assert_eq!(replay.end, Ok(Default::default()));
        assert_eq!(replay.briefs(), ["one_sided 5@99 /", "ok 5@99 / 6@101", "ok 5@99 / 7@101"]);
    }
}

#[test]
fn a_loss_on_both_lines_is_a_gap_for_good() {
    let start = udp_frame(0, &mold_packet(1, &[directory(), add(2, b"B", 5, 99), add(3, b"S", 6, 101)]));
    let later = [(5, 5), (6, 2_000_000_000)]
        .map(|(first, id)| udp_frame(0, &mold_packet(first, &[add(id, b"S", 1, 101)])));
    let too_late = udp_frame(1, &mold_packet(4, &[add(4, b"B", 9, 99)]));
    let replay = replay_bytes(capture([&[start.clone()][..], &later, &[too_late]].concat()));
    assert_eq!(replay.end.as_ref().unwrap().gaps, 1);
    let expected = ["ok 5@99 / 6@101", "gap 5@99 / 6@101", "gap 5@99 / 7@101", "gap 5@99 / 8@101"];
    assert_eq!(replay.briefs()[1..], expected);

    let heartbeat = udp_frame(0, &mold_packet(9, &[]));
    assert_eq!(replay_bytes(capture(vec![start, heartbeat])).end.unwrap().gaps, 1);
}

#[test]
fn a_capture_of_something_else_is_refused() {
    replay_bytes(capture(vec![udp_frame(0, &[0xee; 60])])).assert_fails_with("expected MoldUDP64 packets");
}
