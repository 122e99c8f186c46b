//! Simulated days: as a folder of files, as C's `AttickEvent`s, or as the pieces that a socket would give.

use std::path::Path;

use anyhow::{Context, Result, anyhow};
use attick::Event;
use attick::market::{FeedOptions, Format, Kind, Side, Simulation, WireFormat, play_as_mold, recording};

const EVENT_BYTES: usize = 48;
const MBO_RECORD_BYTES: usize = 56;

/// `format` is `events`, `wire-` and a wire format, or a format of files, which fill a folder.
pub fn record(format: &str, simulation: Simulation, path: &Path) -> Result<()> {
    if format == "events" {
        return Ok(std::fs::write(path, recording::events(simulation).flat_map(to_c).collect::<Vec<_>>())?);
    }
    std::fs::create_dir_all(path)?;
    let Some(wire_format) = format.strip_prefix("wire-") else {
        recording::record(format.parse().map_err(|error| anyhow!("{error}"))?, simulation, path)?;
        return Ok(());
    };
    let pieces = record_pieces(wire_format.parse().map_err(|error| anyhow!("{error}"))?, simulation, path)?;
    std::fs::remove_dir_all(path)?;
    Ok(std::fs::write(path, pieces)?)
}

/// About a message each, after its length in four bytes. The `folder` gets a file on the way.
fn record_pieces(format: WireFormat, simulation: Simulation, folder: &Path) -> Result<Vec<u8>> {
    let file_format = match format {
        WireFormat::Itch | WireFormat::Mold => Format::Itch,
        WireFormat::Dbn => Format::Dbn,
        WireFormat::Binance => Format::Binance,
    };
    let file = recording::record(file_format, simulation, folder)?;
    let bytes = std::fs::read(&file)?;
    let mut pieces = Vec::new();
    let mut add = |piece: &[u8]| pieces.extend((piece.len() as u32).to_le_bytes().iter().chain(piece));
    match format {
        WireFormat::Mold => play_as_mold(&[file], FeedOptions::default(), |packet| {
            add(packet.bytes);
            anyhow::Ok(())
        })?,
        WireFormat::Itch => {
            let mut rest = &bytes[..];
            while let Some(&length) = rest.first_chunk::<2>() {
                add(rest
                    .split_off(..2 + usize::from(u16::from_be_bytes(length)))
                    .context("a cut message")?);
            }
        }
        WireFormat::Dbn => bytes.chunks(MBO_RECORD_BYTES).for_each(add),
        WireFormat::Binance => bytes.split(|&byte| byte == b'\n').for_each(add),
    }
    Ok(pieces)
}

pub fn pieces_in(mut bytes: &[u8]) -> Vec<&[u8]> {
    let mut pieces = Vec::new();
    while let Some((&length, rest)) = bytes.split_first_chunk() {
        let (piece, later) = rest.split_at(u32::from_le_bytes(length) as usize);
        pieces.push(piece);
        bytes = later;
    }
    pieces
}

fn to_c(event: Event) -> [u8; EVENT_BYTES] {
    let Event { time_ns, order_id, new_order_id, price, size, symbol, kind, side, last } = event;
    let tail = u64::from(symbol) | (kind as u64) << 32 | (side as u64) << 40 | u64::from(!last) << 48;
    bytemuck::cast([time_ns as u64, order_id, new_order_id, price as u64, size.to_bits(), tail])
}

pub fn events_in(bytes: &[u8]) -> Result<Vec<Event>> {
    let from_c = |&bytes: &[u8; EVENT_BYTES]| {
        let [time_ns, order_id, new_order_id, price, size, tail]: [u64; 6] = bytemuck::cast(bytes);
        let [.., kind, side, more, _] = tail.to_le_bytes();
        Some(Event {
            time_ns: time_ns as i64,
            order_id,
            new_order_id,
            price: price as i64,
            size: f64::from_bits(size),
            symbol: tail as u32,
            kind: Kind::from_code(kind)?,
            side: Side::from_code(side)?,
            last: more == 0,
        })
    };
    bytes.as_chunks().0.iter().map(from_c).collect::<Option<_>>().context("an event of no known kind")
}
