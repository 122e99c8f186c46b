//! Wherever the bytes are cut, and wherever the decoder is saved and restored, the events are the replay's.

use attick_market::{Decoder, Format, WireFormat};
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;

use crate::rig::{Recorded, STREAMS, case, decode, decode_to_end};

/// Pieces of no bytes to a few thousand, the short ones as likely as the long.
pub fn cut<'a>(mut bytes: &'a [u8], random: &mut impl Rng) -> Vec<&'a [u8]> {
    let mut pieces = Vec::new();
    while !bytes.is_empty() {
        let longest = 1 << random.random_range(0..13);
        pieces.push(bytes.split_off(..random.random_range(0..=longest).min(bytes.len())).unwrap());
    }
    pieces
}

#[track_caller]
fn assert_is_replay(recorded: &Recorded, format: WireFormat, seeds: u64) {
    assert!(recorded.events.iter().any(|event| event.last));
    for seed in 0..seeds {
        let random = &mut Pcg64Mcg::seed_from_u64(seed);
        let pieces = match format {
            WireFormat::Mold => recorded.packets.iter().map(Vec::as_slice).collect(),
            _ => cut(&recorded.bytes, random),
        };
        let (before, after) = pieces.split_at(random.random_range(0..=pieces.len()));
        let mut decoder = recorded.decoder(format);
        let mut events = decode(&mut decoder, before);
        events.extend(decode_to_end(&mut Decoder::restore(&decoder.save()).unwrap(), after));
        assert!(events == recorded.events, "{format}, seed {seed}");
    }
}

#[test]
fn a_simulated_stream_cut_at_random_gives_the_events_of_its_replay() {
    for (wire, format) in STREAMS {
        let recorded = Recorded::simulated(format, 1, 300);
        assert_is_replay(&recorded, wire, 30);
        assert!(decode_to_end(&mut recorded.decoder(wire), recorded.bytes.chunks(1)) == recorded.events);
        assert!(decode_to_end(&mut recorded.decoder(wire), [&recorded.bytes]) == recorded.events);
    }
}

#[test]
fn so_do_each_vendors_odd_records() {
    let databento = [
        "bbo-1s",
        "cmbp1",
        "empty_snapshot",
        "f_mbp",
        "fragment",
        "joined",
        "live_halt",
        "live_mixed",
        "tob",
    ];
    for name in databento {
        assert_is_replay(&Recorded::of(&case(&format!("databento/{name}.dbn"))), WireFormat::Dbn, 8);
    }
    for name in [
        "beyond_snapshot",
        "bookticker",
        "depth20",
        "escaped_stream",
        "raw_array",
        "raw_depth5",
        "rpi",
        "three",
    ] {
        assert_is_replay(&Recorded::of(&case(&format!("binance/{name}.jsonl"))), WireFormat::Binance, 8);
    }
    for name in ["absent_from_spin", "zero"] {
        assert_is_replay(&Recorded::of(&case(&format!("itch/{name}.itch"))), WireFormat::Itch, 8);
    }
}

#[test]
fn so_do_the_real_recordings() {
    let Some(folder) = attick_testing::recordings() else { return };
    for (format, path) in [
        (WireFormat::Itch, "itch/locate-13-10k.bin"),
        (WireFormat::Dbn, "databento/esh4-glbx-mdp3-20231225.mbo.dbn.zst"),
        (WireFormat::Dbn, "databento/futures_mbp-1_2024-07-01T23-58_2024-07-02T00-02.dbn.zst"),
        (WireFormat::Binance, "binance/usdm_btcusdt_20230404.gz"),
        (WireFormat::Binance, "binance/spot_btcusdt_20240808.gz"),
    ] {
        let recorded = Recorded::of(&folder.join(path));
        assert_is_replay(&recorded, format, 1);
        assert_is_replay(&recorded, WireFormat::Mold, 1);
    }
}

#[test]
fn a_recording_of_any_format_played_as_mold_gives_its_own_events() {
    for format in Format::ALL {
        let recorded = Recorded::simulated(format, 2, 100);
        assert!(recorded.packets.iter().all(|packet| packet.len() <= 1400));
        assert_is_replay(&recorded, WireFormat::Mold, 2);
    }
}

#[test]
fn binance_messages_need_no_line_breaks_and_are_given_as_soon_as_they_are_whole() {
    let recorded = Recorded::simulated(Format::Binance, 3, 100);
    let messages = recorded.bytes.split(|&byte| byte == b'\n');
    assert!(decode(&mut recorded.decoder(WireFormat::Binance), messages.clone()) == recorded.events);
    let joined: Vec<u8> = messages.flatten().copied().collect();
    let pieces = cut(&joined, &mut Pcg64Mcg::seed_from_u64(0));
    assert!(decode(&mut recorded.decoder(WireFormat::Binance), pieces) == recorded.events);

    let mut decoder = recorded.decoder(WireFormat::Binance);
    decode(&mut decoder, [br#"{"e":"note","text":"} \" ] \\"}"#]);
    assert_eq!(decoder.account().lines(), ["passed over 1 message of streams that leave the book alone"]);
}

#[test]
fn events_come_with_their_messages_numbers() {
    let recorded = Recorded::simulated(Format::Itch, 4, 50);
    let [of_stream, of_packets] =
        [(WireFormat::Itch, vec![recorded.bytes.clone()]), (WireFormat::Mold, recorded.packets.clone())].map(
            |(format, pieces)| {
                let mut decoder = recorded.decoder(format);
                let mut numbers = Vec::new();
                pieces
                    .iter()
                    .for_each(|piece| decoder.decode(piece, 0, |_, number| numbers.push(number)).unwrap());
                numbers
            },
        );
    // The first message starts the day, and has no events.
    assert!(of_stream.iter().copied().eq(2..2 + of_stream.len() as u64));
    assert_eq!(of_stream, of_packets);
}

#[test]
fn a_saved_decoder_with_any_bit_flipped_or_cut_short_is_refused() {
    let recorded = Recorded::simulated(Format::Itch, 5, 10);
    let mut decoder = recorded.decoder(WireFormat::Itch);
    decode(&mut decoder, [&recorded.bytes[..200]]);
    let saved = decoder.save();
    for at in 0..saved.len() {
        let mut flipped = saved.clone();
        flipped[at] ^= 1 << (at % 8);
        assert!(Decoder::restore(&flipped).is_err() && Decoder::restore(&saved[..at]).is_err(), "byte {at}");
    }
}
