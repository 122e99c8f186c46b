//! The simulated day that every writer records.

use std::io;

use crate::{Book, Event, Kind, Limits, Market, Simulation, Simulator};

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

/// A simulated fill or hidden trade as a trade, whose side is the aggressor's.
pub fn as_trade(event: &Event) -> Option<Event> {
    match event.kind {
        Kind::Trade => Some(*event),
        Kind::Fill => Some(Event { kind: Kind::Trade, side: event.side.opposite(), ..*event }),
        _ => None,
    }
}

/// Calls `write` with the last event, the trades and the book of each tick.
pub fn for_each_book(
    events: impl Iterator<Item = Event>,
    mut write: impl FnMut(&Event, &[Event], Book<'_>) -> io::Result<()>,
) -> io::Result<()> {
    let mut market = Market::growing(Limits::default()).map_err(io::Error::other)?;
    let mut trades = Vec::new();
    for event in events {
        trades.extend(as_trade(&event));
        if let Some(tick) = market.apply(&event).map_err(io::Error::other)? {
            write(&event, &trades, tick.book())?;
            trades.clear();
        }
    }
    Ok(())
}

/// The price and size of the ask and then the bid at each recorded level.
pub fn top_levels(book: Book<'_>) -> impl Iterator<Item = Option<(i64, f64)>> {
    let levels = (0..LEVELS).flat_map(move |depth| [book.asks.get(depth), book.bids.get(depth)]);
    levels.map(|level| level.map(|level| (level.price, level.size)))
}

pub fn level_names() -> impl Iterator<Item = String> {
    (1..=LEVELS).flat_map(|level| {
        ["ask_price", "ask_size", "bid_price", "bid_size"].map(|part| format!("{part}_{level}"))
    })
}
