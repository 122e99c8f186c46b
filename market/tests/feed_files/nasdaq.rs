//! ITCH files and captures, as Nasdaq and capturing machines leave them.

use attick_market::recording::{itch_message, mold_packet, pcap_file, udp_frame};
use attick_market::{FeedOptions, Status};

use crate::support::{Replay, files, replay, replay_bytes};
use crate::{account, assert_accounts_for, case};

fn add(stock: &[u8], locate: u16, time_ns: i64, id: u64, side: &[u8]) -> Vec<u8> {
    let price: u32 = if side == b"B" { 990_000 } else { 1_010_000 };
    itch_message(
        b'A',
        locate,
        time_ns,
        &[&id.to_be_bytes(), side, &1u32.to_be_bytes(), stock, &price.to_be_bytes()],
    )
}

#[test]
fn captures_that_overlap_or_rotate_or_hold_other_traffic_give_the_ticks_of_the_whole() {
    let whole = replay(case("itch/whole.pcap")).ticks();
    assert_eq!((whole.len(), whole[6].status), (7, Status::Ok));
    for name in ["overlap", "rotate", "snap_other_traffic.pcap"] {
        let replay = replay(case("itch").join(name));
        assert_eq!(replay.end, Ok(Default::default()), "{name}");
        assert_eq!(replay.ticks, whole, "{name}");
    }
    assert_accounts_for(&[case("itch/overlap")], "2 messages that the file before had too");
    assert_accounts_for(&[case("itch/snap_other_traffic.pcap")], "1 message of other traffic");
}

#[test]
fn two_sessions_are_two_days_in_two_files_or_one() {
    let days = ["1", "2"].map(|day| std::fs::read(case(&format!("itch/days/{day}.pcap"))).unwrap());
    let ticks = replay(case("itch/days")).ticks();
    assert_eq!(ticks, replay_bytes(days.concat()).ticks());
    assert_eq!(replay(case("itch/days")).briefs(), days.map(|day| replay_bytes(day).briefs()).concat());
    assert_eq!(ticks.iter().filter(|tick| tick.restarts).count(), 2);
}

#[test]
fn two_feeds_in_one_capture_and_a_cut_packet_of_ours_are_refused() {
    let packet = |session: u8, first| {
        let mut packet = mold_packet(first, &[add(b"AAA     ", 1, 5, first, b"B")]);
        packet[0] = session;
        udp_frame(0, &packet)
    };
    let mut bytes = Vec::new();
    pcap_file([packet(b'A', 5), packet(b'B', 70), packet(b'A', 6)], &mut bytes).unwrap();
    replay_bytes(bytes).assert_fails_with("expected one session at a time");

    let mut bytes = Vec::new();
    pcap_file([packet(b'A', 5)[..70].to_vec()], &mut bytes).unwrap();
    bytes[24 + 12] = 100;
    replay_bytes(bytes).assert_fails_with("snap length is too short");
}

#[test]
fn a_file_whose_lengths_are_zero_reads_as_with_them() {
    let expected = replay(case("itch/same_with_lengths.itch")).ticks();
    assert_eq!((replay(case("itch/zero.itch")).ticks(), 8), (expected.clone(), expected.len()));
    assert_accounts_for(
        &[case("itch/zero.itch")],
        r#"2 messages of a type that leaves the book alone: "J", "O""#,
    );
    let with_end_marks = [std::fs::read(case("itch/zero.itch")).unwrap(), vec![0, 0]].concat().repeat(2);
    assert_eq!(replay_bytes(with_end_marks).ticks().len(), 16);
}

#[test]
fn a_stock_missing_from_the_opening_spin_is_halted_until_it_is_released() {
    let path = case("itch/absent_from_spin.itch");
    let options = FeedOptions { symbols: vec!["BBB".into()], ..FeedOptions::default() };
    let released = [std::fs::read(&path).unwrap(), itch_message(b'H', 2, 7, &[b"BBB     T     "])].concat();
    let ticks = Replay::of(&files(&[("day", released)]).1, options, 1).ticks();
    assert_eq!(
        ticks.iter().map(|tick| tick.status).collect::<Vec<_>>(),
        [Status::Halted, Status::Halted, Status::Ok]
    );
    assert_eq!(replay(path).ticks()[1].status, Status::Halted);
}

#[test]
fn a_day_with_no_start_of_messages_may_give_its_locate_codes_to_other_stocks() {
    const HOUR_NS: i64 = 3_600_000_000_000;
    let delete = itch_message(b'D', 1, 10 * HOUR_NS, &[&1u64.to_be_bytes()]);
    let days =
        [add(b"AAA     ", 1, 15 * HOUR_NS, 1, b"B"), delete, add(b"BBB     ", 1, 10 * HOUR_NS, 2, b"S")];
    let (_folder, paths) = files(&[("days", days.concat())]);
    assert_eq!(replay(&paths[0]).briefs(), ["one_sided 1@99 /", "one_sided / 1@101"]);
    assert!(
        account(&paths, FeedOptions::default()).contains("1 message of stocks that no message had named yet")
    );
}

#[test]
fn a_late_copy_of_the_first_packet_does_not_start_the_session_again() {
    let packet = |first, time_ns, side| mold_packet(first, &[add(b"AAA     ", 1, time_ns, first, side)]);
    let packets = [packet(1, 5, b"B"), packet(2, 9_000_000_000, b"S"), packet(1, 5, b"B")];
    let mut bytes = Vec::new();
    pcap_file(packets.map(|packet| udp_frame(0, &packet)), &mut bytes).unwrap();
    assert_eq!(replay_bytes(bytes).briefs(), ["one_sided 1@99 /", "partial 1@99 / 1@101"]);
}
