//! Binance spot and futures books, as JSON lines with or without a local time before each.

use std::collections::BTreeMap;

use super::listing::Listing;
use super::message::{Clocks, Decoded, Message, Stream};
use super::sync::Snapshot;
use super::tops::{Top, Tops};
use crate::decode::account::Item;
use crate::decode::error::{FeedError, Result, shown};
use crate::files::sink::Sink;

const WHOSE_SNAPSHOT: &str =
    "expected a \"symbol\" field in each snapshot of a file with several symbols, found one without";
pub const ANOTHER_VENUE: &str = "expected a known feed format, found JSON lines of another kind; to bring another \
    venue's data, save it as a table of level updates (time, symbol, side, price, size) or of books, and name its \
    columns with --rename";
/// A file is refused once it has begun with this many lines that are not Binance's.
const MAX_FOREIGN_LINES: u64 = 1000;

/// A snapshot that waits for the next message to give it a symbol or a time.
pub struct Unplaced {
    snapshot: Snapshot,
    name: Option<String>,
    time_ns: Option<i64>,
}

/// The state that runs on from one file to the next.
#[derive(Default)]
pub struct Recording {
    pub listings: BTreeMap<String, Listing>,
    pub tops: Tops,
    pub unplaced: Option<Unplaced>,
    /// For a snapshot that nothing else names: the last file's symbol, or the name of the first file.
    pub fallback_name: String,
    /// Of the last message that had a book and a time.
    pub time_ns: i64,
    /// The name of the last file.
    pub file: String,
}

/// What is known of the current file. Binance's snapshots name no symbol, so they are of the file's only one.
#[derive(Default)]
pub struct FileSoFar {
    pub symbol: Option<String>,
    pub has_several_symbols: bool,
    pub has_unnamed_snapshot: bool,
    pub any_json: bool,
    pub is_binance: bool,
    pub foreign_lines: u64,
}

pub struct Decoder {
    pub recording: Recording,
    pub file: FileSoFar,
    pub clocks: Clocks,
    pub levels_needed: usize,
}

impl Recording {
    /// Gives the ticks that were waiting for more to be known, and names what never got a snapshot.
    pub fn settle(&mut self, sink: &mut Sink) -> Result<()> {
        let placed = self.place_snapshot(None, sink).and_then(|()| self.tops.decide(sink));
        placed.map_err(|problem| FeedError::new(&self.file, problem))?;
        for (name, listing) in &mut self.listings {
            if listing.settle(name, sink) {
                let problem = "expected a snapshot (a line with lastUpdateId) to start the book from, found only updates";
                sink.account.explain_emptiness(FeedError::new(&self.file, problem));
            }
        }
        Ok(())
    }

    /// Hands on the snapshot that waits, with the latest time if it has none, and as `symbol`'s if it names none.
    fn place_snapshot(&mut self, symbol: Option<&String>, sink: &mut Sink) -> Decoded<()> {
        let Some(Unplaced { snapshot, name, time_ns }) = self.unplaced.take() else { return Ok(()) };
        let name = name.as_ref().or(symbol).unwrap_or(&self.fallback_name);
        let listing = self.listings.entry(name.clone()).or_default();
        listing.snapshot(name, snapshot, time_ns.unwrap_or(self.time_ns), sink)
    }
}

impl Decoder {
    pub fn decode(&mut self, line: &[u8], sink: &mut Sink) -> Decoded<()> {
        let Some(message) = Message::parse(line, self.file.is_binance)? else {
            let is_title = !self.file.any_json || line.trim_ascii().is_empty();
            return if is_title {
                Ok(())
            } else {
                Err(format!("expected a JSON object, found {}", shown(line)))
            };
        };
        self.file.any_json = true;
        self.file.is_binance |= message.stream != Stream::Foreign;
        match message.stream {
            Stream::Diffs => self.update(&message, sink),
            Stream::Snapshots => self.snapshot(&message, sink),
            Stream::Top(depth) => self.top(&message, depth, sink),
            Stream::Other | Stream::Foreign => {
                sink.account.pass_over(
                    Item::Message,
                    "of streams that leave the book alone",
                    message.label(),
                );
                self.file.foreign_lines += u64::from(!self.file.is_binance);
                if self.file.foreign_lines == MAX_FOREIGN_LINES { Err(ANOTHER_VENUE.into()) } else { Ok(()) }
            }
        }
    }

    fn update(&mut self, message: &Message<'_>, sink: &mut Sink) -> Decoded<()> {
        let update = message.update()?;
        if let Some(depth) = message.disguised_top(&update) {
            return self.top(message, depth, sink);
        }
        let (Some(name), Some(time_ns)) = (message.symbol(), message.time_ns(&mut self.clocks)?) else {
            return Err("expected the fields s and E in a depth update, found some missing".into());
        };
        self.advance(Some(&name), Some(time_ns), sink)?;
        match self.recording.listings.get_mut(&name) {
            Some(listing) => listing.update(&name, update, time_ns, sink),
            None => {
                self.recording.listings.entry(name.clone()).or_default().update(&name, update, time_ns, sink)
            }
        }
    }

    fn snapshot(&mut self, message: &Message<'_>, sink: &mut Sink) -> Decoded<()> {
        let name = message.symbol();
        let time_ns = message.time_ns(&mut self.clocks)?;
        let snapshot = message.snapshot()?;
        self.advance(name.as_ref(), time_ns, sink)?;
        let name = name.or_else(|| self.file.symbol.clone());
        let is_placed = name.is_some() && time_ns.is_some();
        self.recording.unplaced = Some(Unplaced { snapshot, name, time_ns });
        if is_placed { self.recording.place_snapshot(None, sink) } else { Ok(()) }
    }

    /// Learns what a snapshot or an update says of the file, which may be what the snapshot before it lacked.
    fn advance(&mut self, name: Option<&String>, time_ns: Option<i64>, sink: &mut Sink) -> Decoded<()> {
        let Self { file, recording, .. } = self;
        match name {
            Some(name) => file.has_several_symbols |= file.symbol.get_or_insert_with(|| name.clone()) != name,
            None => file.has_unnamed_snapshot = true,
        }
        if file.has_unnamed_snapshot && file.has_several_symbols {
            return Err(WHOSE_SNAPSHOT.into());
        }
        recording.time_ns = time_ns.unwrap_or(recording.time_ns);
        recording.tops.give_way(sink);
        recording.place_snapshot(file.symbol.as_ref(), sink)
    }

    fn top(&mut self, message: &Message<'_>, depth: usize, sink: &mut Sink) -> Decoded<()> {
        let recording = &mut self.recording;
        if !recording.tops.admits(depth, self.levels_needed, message.label(), sink) {
            return Ok(());
        }
        recording.time_ns = message.time_ns(&mut self.clocks)?.unwrap_or(recording.time_ns);
        let top = Top {
            name: message.symbol().unwrap_or_else(|| recording.fallback_name.clone()),
            market: message.likely_market(),
            time_ns: recording.time_ns,
            depth,
            levels: message.levels()?,
        };
        recording.tops.take(top, sink)
    }
}
