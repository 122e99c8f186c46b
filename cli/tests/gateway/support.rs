//! An engine with a journal, and a way to alter that.

use attick::market::Side;
use attick::{Config, Engine, Event};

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
