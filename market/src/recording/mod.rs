//! Writes a simulated day in each feed format, for tests and benchmarks of the readers.

mod binary;
mod text;

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

pub use binary::{itch_message, mold_packet, pcap_file, udp_frame};

use crate::{Book, Event, Format, Limits, Market, Simulation, Simulator};

/// The start of the recorded day, for formats that count from the Unix epoch: 2 January 2024.
pub const MIDNIGHT_NS: i64 = 1_704_153_600_000_000_000;
/// The depth written in formats that keep only the top of the book.
pub const LEVELS: usize = 10;

/// The simulation's events, each venue event in a microsecond of its own, since no format is coarser.
pub fn events(simulation: Simulation) -> impl Iterator<Item = Event> {
    let mut earliest_us = 0;
    Simulator::new(simulation).map(move |event| {
        let time_us = (event.time_ns / 1000).max(earliest_us);
        earliest_us = time_us + i64::from(event.last);
        Event { time_ns: time_us * 1000, ..event }
    })
}

/// Writes the simulation into `folder`, and gives the path to read. LOBSTER holds one symbol only.
pub fn record(format: Format, simulation: Simulation, folder: &Path) -> io::Result<PathBuf> {
    let create = |path: &Path| File::create(path).map(BufWriter::new);
    let path = folder.join(if format == Format::Lobster { "SIM_message.csv" } else { format.name() });
    let mut file = create(&path)?;
    match format {
        Format::Lobster => {
            let mut books = create(&folder.join("SIM_orderbook.csv"))?;
            text::lobster(simulation, &mut file, &mut books)?;
            books.flush()?;
        }
        Format::Dbn => binary::dbn(simulation, &mut file)?,
        Format::DatabentoCsv => binary::databento_csv(simulation, &mut file)?,
        Format::Itch => binary::itch(simulation, &mut file)?,
        Format::Pcap => binary::pcap(simulation, &mut file)?,
        Format::Tardis => text::tardis(simulation, &mut file)?,
        Format::Binance => text::binance(simulation, &mut file)?,
        Format::Csv => text::table(simulation, &mut file)?,
        Format::Parquet => binary::parquet(simulation, &mut file)?,
    }
    file.flush()?;
    Ok(path)
}

/// Calls `write` with the last event and the book of each tick.
fn for_each_book(
    simulation: Simulation,
    mut write: impl FnMut(&Event, Book<'_>) -> io::Result<()>,
) -> io::Result<()> {
    let mut market = Market::new(Limits::default()).map_err(io::Error::other)?;
    for event in events(simulation) {
        if let Some(tick) = market.apply(&event).map_err(io::Error::other)? {
            write(&event, tick.book())?;
        }
    }
    Ok(())
}

/// The price and size of the ask and then the bid at each recorded level.
fn top_levels(book: Book<'_>) -> impl Iterator<Item = Option<(i64, f64)>> {
    let levels = (0..LEVELS).flat_map(move |depth| [book.asks.get(depth), book.bids.get(depth)]);
    levels.map(|level| level.map(|level| (level.price, level.size)))
}

fn level_names() -> impl Iterator<Item = String> {
    (1..=LEVELS).flat_map(|level| {
        ["ask_price", "ask_size", "bid_price", "bid_size"].map(|part| format!("{part}_{level}"))
    })
}

fn currency(price: i64) -> f64 {
    price as f64 / crate::PRICE_SCALE as f64
}
