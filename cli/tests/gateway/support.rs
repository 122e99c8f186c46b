//! An engine with a journal, what is handed to it, and a way to alter the journal.

use std::fs;
use std::io::Read;
use std::path::Path;

use attick::market::{FeedError, FeedOptions, Side, WireFormat, play_as_mold};
use attick::{Config, Engine, Event};
use rand::{Rng, SeedableRng};

use crate::folder::Folder;

pub fn config(folder: &Folder) -> Config {
    Config {
        max_symbols: Some(4),
        publish: Some(folder.path("ring")),
        ring_capacity: 1 << 16,
        journal: Some(folder.path("day.journal")),
        ..Config::default()
    }
}

pub fn quote(engine: &mut Engine, symbol: u32, ticks: i64) {
    for tick in 0..ticks {
        let (side, price) = if tick % 2 == 0 { (Side::Bid, 99) } else { (Side::Ask, 101) };
        engine.on_event(&Event::level(symbol, tick + 1, side, price, (1 + tick % 7) as f64)).unwrap();
    }
}

/// What comes over the wire: datagrams, or a stream cut at random.
pub fn pieces(feed: &Path, format: WireFormat) -> Vec<Vec<u8>> {
    let mut pieces = Vec::new();
    if format == WireFormat::Mold {
        let keep = play_as_mold(&[feed], FeedOptions::default(), |packet| {
            pieces.push(packet.bytes.to_vec());
            Ok::<_, FeedError>(())
        });
        keep.unwrap();
        // Now and then a packet comes after the next, as from the other line.
        pieces.chunks_exact_mut(10).for_each(|run| run.swap(4, 5));
        return pieces;
    }
    let file = fs::File::open(feed).unwrap();
    let mut stream: Box<dyn Read> = match feed.extension().and_then(|extension| extension.to_str()) {
        Some("gz") => Box::new(flate2::read::MultiGzDecoder::new(file)),
        Some("zst") => Box::new(zstd::Decoder::new(file).unwrap()),
        _ => Box::new(file),
    };
    let mut random = rand_pcg::Pcg64::seed_from_u64(1);
    loop {
        let mut piece = Vec::new();
        if (&mut stream).take(random.random_range(1..3000)).read_to_end(&mut piece).unwrap() == 0 {
            return pieces;
        }
        pieces.push(piece);
    }
}

/// Follows the layout that the docs give.
pub fn renew_checksums(journal: &mut [u8]) {
    let mut offset = 16;
    while let Some((header, rest)) = journal[offset..].split_first_chunk_mut::<24>() {
        let length = u64::from_le_bytes(header[..8].try_into().unwrap()) as usize;
        header[8..16].copy_from_slice(&xxhash_rust::xxh3::xxh3_64(&rest[..length]).to_le_bytes());
        let checksum = xxhash_rust::xxh3::xxh3_64_with_seed(&header[..16], offset as u64);
        header[16..].copy_from_slice(&checksum.to_le_bytes());
        offset += header.len() + length;
    }
}
