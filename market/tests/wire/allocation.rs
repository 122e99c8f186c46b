//! A decoder that is warm allocates nothing.

use attick_market::{Decoder, Format, WireFormat};
use attick_testing::{CountingAllocator, allocator_calls_in};
use rand::SeedableRng;

use crate::pieces::cut;
use crate::rig::{Recorded, STREAMS};

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator;

/// Decodes the pieces, of which this share warms the decoder up.
#[track_caller]
fn assert_allocates_nothing(mut decoder: Decoder, pieces: &[impl AsRef<[u8]>], warm_up: f64) {
    let mut decode = |pieces: &[_]| {
        let mut events = 0;
        for piece in pieces {
            decoder.decode(AsRef::<[u8]>::as_ref(piece), 0, |decoded, _| events += decoded.len()).unwrap();
        }
        events
    };
    let (early, late) = pieces.split_at((pieces.len() as f64 * warm_up) as usize);
    decode(early);
    let calls = allocator_calls_in(|| assert!(decode(late) > 100));
    assert_eq!(calls, 0, "{}", decoder.format());
}

#[test]
fn the_counter_counts() {
    assert_eq!(allocator_calls_in(|| drop(std::hint::black_box(Box::new(0)))), 2);
}

#[test]
fn no_stream_allocates_once_it_has_met_its_symbols() {
    for (wire, format) in STREAMS {
        let recorded = Recorded::simulated(format, 1, 3000);
        let pieces = cut(&recorded.bytes, &mut rand_pcg::Pcg64Mcg::seed_from_u64(1));
        assert_allocates_nothing(
            recorded.decoder(wire),
            &pieces,
            if wire == WireFormat::Itch { 0.0 } else { 0.3 },
        );
    }
}

#[test]
fn mold_never_allocates_with_packets_late_and_repeated() {
    let recorded = Recorded::simulated(Format::Itch, 1, 3000);
    let (first, rest) = recorded.packets.split_at(1);
    let backwards = rest.chunks(20).flat_map(|run| run.iter().rev().chain(run));
    let packets: Vec<_> = first.iter().chain(backwards).collect();
    assert_allocates_nothing(recorded.decoder(WireFormat::Mold), &packets, 0.0);
}

#[test]
fn no_real_recording_allocates_once_warm() {
    let Some(folder) = attick_testing::recordings() else { return };
    for (format, path, warm_up) in [
        (WireFormat::Itch, "itch/locate-13-10k.bin", 0.0),
        (WireFormat::Dbn, "databento/esh4-glbx-mdp3-20231225.mbo.dbn.zst", 0.3),
        (WireFormat::Binance, "binance/usdm_btcusdt_20230404.gz", 0.05),
    ] {
        let recorded = Recorded::of(&folder.join(path));
        assert_allocates_nothing(
            recorded.decoder(format),
            &recorded.bytes.chunks(1400).collect::<Vec<_>>(),
            warm_up,
        );
    }
}

#[test]
fn serving_allocates_nothing_within_the_room_that_was_reserved() {
    let names: Vec<_> = (0..2000).map(|number| format!("SIM{number}")).collect();
    let recorded = Recorded::simulated(Format::Itch, 1, 100);
    let mut decoder = Decoder::new(WireFormat::Itch);
    decoder.reserve(16);
    decoder.decode(&recorded.bytes, 0, |_, _| {}).unwrap();
    let calls = allocator_calls_in(|| {
        for (name, id) in names.iter().zip(0..) {
            decoder.stop_serving(id % 16);
            decoder.serve(name, id % 16);
            decoder.serve(name, id % 16);
        }
    });
    assert_eq!(calls, 0);
}
