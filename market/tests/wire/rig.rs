//! Recordings as bytes from the wire, and the events that a replay makes of them.

use std::path::{Path, PathBuf};

use attick_market::{
    Decoder, Event, Feed, FeedError, FeedOptions, Format, Limits, Market, Simulation, Status, WireFormat,
    play_as_mold, recording,
};

pub const STREAMS: [(WireFormat, Format); 3] = [
    (WireFormat::Itch, Format::Itch),
    (WireFormat::Dbn, Format::Dbn),
    (WireFormat::Binance, Format::Binance),
];

/// A file, and what a replay reads in it.
pub struct Recorded {
    pub bytes: Vec<u8>,
    pub packets: Vec<Vec<u8>>,
    pub symbols: Vec<String>,
    pub events: Vec<Event>,
}

impl Recorded {
    pub fn simulated(format: Format, seed: u64, ticks: u64) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let symbols = if format == Format::Lobster { 1 } else { 3 };
        Self::of(&recording::record(format, Simulation { seed, symbols, ticks }, folder.path()).unwrap())
    }

    pub fn of(path: &Path) -> Self {
        let mut feed = Feed::open(&[path], FeedOptions::default()).unwrap();
        let mut events = Vec::new();
        while let Some(batch) = feed.next_batch().unwrap() {
            events.extend_from_slice(batch.events);
        }
        let mut packets = Vec::new();
        let sent = play_as_mold(&[path], FeedOptions::default(), |packet| {
            packets.push(packet.bytes.to_vec());
            Ok::<_, FeedError>(())
        });
        sent.unwrap();
        Self { bytes: unpacked(path), packets, symbols: feed.symbols().to_vec(), events }
    }

    /// A decoder that gives each symbol the slot that the replay gave it.
    pub fn decoder(&self, format: WireFormat) -> Decoder {
        let mut decoder = Decoder::new(format);
        self.symbols.iter().zip(0..).for_each(|(name, slot)| decoder.serve(name, slot));
        decoder
    }
}

fn unpacked(path: &Path) -> Vec<u8> {
    let stored = std::fs::read(path).unwrap();
    let mut bytes = Vec::new();
    match path.extension().and_then(|ending| ending.to_str()) {
        Some("zst") => zstd::stream::copy_decode(&stored[..], &mut bytes).unwrap(),
        Some("gz") => {
            _ = std::io::copy(&mut flate2::read::MultiGzDecoder::new(&stored[..]), &mut bytes).unwrap()
        }
        _ => return stored,
    }
    bytes
}

pub fn case(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cases").join(path)
}

pub fn into(events: &mut Vec<Event>) -> impl FnMut(&[Event], u64) {
    |decoded, _| events.extend_from_slice(decoded)
}

/// The events of sound pieces.
#[track_caller]
pub fn decode(decoder: &mut Decoder, pieces: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Vec<Event> {
    let mut events = Vec::new();
    for piece in pieces {
        decoder.decode(piece.as_ref(), 0, into(&mut events)).unwrap();
    }
    events
}

#[track_caller]
pub fn decode_to_end(
    decoder: &mut Decoder,
    pieces: impl IntoIterator<Item = impl AsRef<[u8]>>,
) -> Vec<Event> {
    let mut events = decode(decoder, pieces);
    decoder.finish(into(&mut events)).unwrap();
    events
}

/// The status of each tick.
pub fn statuses(events: &[Event]) -> Vec<Status> {
    let mut market = Market::growing(Limits::default()).unwrap();
    events.iter().filter_map(|event| Some(market.apply(event).ok()??.status)).collect()
}
