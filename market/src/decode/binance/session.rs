//! Binance's messages into events, each with or without a local time before it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::backlog::{Backlog, PriceLevel};
use super::book::DepthSnapshot;
use super::framing::EndFinder;
use super::listing::Listing;
use super::message::{Clocks, Message, Stream, is_book_ticker};
use super::tops::{CONTENTS, Top, Tops};
use super::trade::{TradeStream, TradeWatch};
use crate::decode::account::Item;
use crate::decode::error::{Decoded, shown};
use crate::decode::needs::{Contents, Needs};
use crate::decode::output::Output;
use crate::decode::protocol::{Protocol, StreamProtocol};

const WHOSE_SNAPSHOT: &str =
    "expected a \"symbol\" field in each snapshot of a feed with several symbols, found one without";
pub const ANOTHER_VENUE: &str = "expected a known feed format, found JSON lines of another kind; to bring \
    another venue's data, save it as a table of level updates (time, symbol, side, price, size) or of \
    books, and name its columns with --rename";
/// A feed is refused once it has begun with this many lines that are not Binance's.
const MAX_FOREIGN_LINES: u64 = 1000;
/// The deepest snapshot that Binance gives has this many, over both sides.
const RESERVED_LEVELS: usize = 10_000;

/// A snapshot that waits for the next message to give it a symbol or a time.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Unplaced {
    snapshot: DepthSnapshot,
    listing: Option<usize>,
    time_ns: Option<i64>,
}

/// What is known of the current file or connection. A snapshot names no symbol, so it is of the only one.
#[derive(Default, Serialize, Deserialize)]
struct SoFar {
    listing: Option<usize>,
    has_several_symbols: bool,
    has_unnamed_snapshot: bool,
    any_json: bool,
    is_binance: bool,
    foreign_lines: u64,
    clocks: Clocks,
}

/// The listing of each symbol that has been met.
#[derive(Default, Serialize, Deserialize)]
struct Listings {
    all: Vec<Listing>,
    /// By name, in capitals.
    places: BTreeMap<String, usize>,
    #[serde(skip)]
    capitals: String,
}

impl Listings {
    /// For a symbol as a message spells it.
    fn place_of(&mut self, symbol: &str) -> usize {
        if let Some(&place) = self.places.get(symbol).filter(|_| !symbol.contains(char::is_lowercase)) {
            return place;
        }
        let mut capitals = std::mem::take(&mut self.capitals);
        capitals.clear();
        capitals.extend(symbol.chars().flat_map(char::to_uppercase));
        let place = self.place_of_exact(&capitals);
        self.capitals = capitals;
        place
    }

    fn place_of_exact(&mut self, name: &str) -> usize {
        self.places.get(name).copied().unwrap_or_else(|| {
            self.places.insert(name.into(), self.all.len());
            self.all.push(Listing::new(name));
            self.all.len() - 1
        })
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct BinanceSession {
    listings: Listings,
    tops: Tops,
    /// At most one.
    unplaced: Backlog<Unplaced>,
    /// For a book that nothing else names: the last file's symbol, or the name of the first file.
    fallback: Option<usize>,
    /// Of the last message that had a book and a time.
    time_ns: i64,
    so_far: SoFar,
    needs: Needs,
    end_finder: EndFinder,
    #[serde(skip)]
    pub trades: TradeWatch,
    /// Those of the current message.
    #[serde(skip)]
    levels: Vec<PriceLevel>,
}

impl BinanceSession {
    /// A file may have a title before its first message, but a connection has none.
    pub fn live() -> Self {
        Self { so_far: SoFar { any_json: true, ..SoFar::default() }, ..Self::default() }
    }

    pub fn reserve(&mut self) {
        self.levels.reserve(RESERVED_LEVELS);
        self.trades.has_seen = self.listings.all.iter().any(Listing::has_had_trade);
    }

    /// The connection has broken, and the next may have the other stream of trades, or none.
    pub fn forget_trade_streams(&mut self) {
        self.listings.all.iter_mut().for_each(Listing::forget_trade_streams);
        self.trades.end_connection();
    }

    pub fn needs(&self) -> Needs {
        self.needs
    }

    /// Until a book has come, the feed may turn out to have any of Binance's streams.
    pub fn supply(&self) -> Needs {
        let Some(books) = self.tops.supply() else { return Needs { contents: CONTENTS, ..Needs::ALL } };
        Needs { contents: Contents { trades: self.trades.has_seen, ..books.contents }, ..books }
    }

    /// Reports a connection that brings no trades, if they are needed. A file is judged at its end.
    pub fn check_trades(&mut self, has_ended: bool) -> Decoded<()> {
        match self.supply().contents.trades || !self.needs.contents.trades || self.trades.awaits_book {
            true => Ok(()),
            false if has_ended => self.needs.check_contents(Contents { trades: false, ..CONTENTS }),
            false => self.trades.complain_if_overdue(self.time_ns),
        }
    }

    /// `name` is asked for the symbol of books that name none, unless an earlier file has given one.
    pub fn start_file(&mut self, needs: Needs, name: impl FnOnce() -> String) {
        self.fallback.get_or_insert_with(|| self.listings.place_of_exact(&name()));
        self.needs = needs;
    }

    /// Gives the count of the file's lines of JSON if none of them was Binance's.
    pub fn finish_file(&mut self) -> u64 {
        let file = std::mem::take(&mut self.so_far);
        self.fallback = file.listing.or(self.fallback);
        if file.is_binance { 0 } else { file.foreign_lines }
    }

    /// Gives the ticks that were waiting for more to be known, and tells whether a book never got a snapshot.
    pub fn end(&mut self, output: &mut Output) -> Decoded<bool> {
        self.place_snapshot(self.so_far.listing, output)?;
        self.tops.decide(&mut self.listings.all, output)?;
        let mut any_unstarted = false;
        for &place in self.listings.places.values() {
            any_unstarted |= self.listings.all[place].settle(output);
        }
        Ok(any_unstarted)
    }

    /// A line's time, with no other effect.
    pub fn time_of_line(&mut self, line: &[u8]) -> Decoded<Option<i64>> {
        let message = Message::parse(line, false, &mut self.levels)?;
        Ok(message.and_then(|message| message.time_ns(&mut self.so_far.clocks).ok().flatten()))
    }

    fn update(&mut self, message: &Message<'_>, output: &mut Output) -> Decoded<()> {
        let update = message.update()?;
        message.complete_levels(&mut self.levels)?;
        if let Some(depth) = message.disguised_top(&self.levels) {
            return self.top(message, depth, output);
        }
        let (Some(name), Some(time_ns)) = (message.symbol(), message.time_ns(&mut self.so_far.clocks)?)
        else {
            return Err("expected the fields s and E in a depth update, found some missing".into());
        };
        let place = self.listings.place_of(name);
        self.advance(Some(place), Some(time_ns), output)?;
        self.listings.all[place].update(update, &self.levels, time_ns, output)
    }

    fn snapshot(&mut self, message: &Message<'_>, output: &mut Output) -> Decoded<()> {
        let named = message.symbol().map(|name| self.listings.place_of(name));
        let time_ns = message.time_ns(&mut self.so_far.clocks)?;
        message.complete_levels(&mut self.levels)?;
        self.advance(named, time_ns, output)?;
        let snapshot = message.snapshot();
        match (named.or(self.so_far.listing), time_ns) {
            (Some(place), Some(time_ns)) => {
                self.listings.all[place].snapshot(snapshot, &self.levels, time_ns, output)?
            }
            (listing, time_ns) => self.unplaced.push(Unplaced { snapshot, listing, time_ns }, &self.levels),
        }
        Ok(())
    }

    /// Learns what a snapshot or an update says of the feed, which may be what the snapshot before it lacked.
    fn advance(&mut self, listing: Option<usize>, time_ns: Option<i64>, output: &mut Output) -> Decoded<()> {
        let so_far = &mut self.so_far;
        match listing {
            Some(place) => so_far.has_several_symbols |= *so_far.listing.get_or_insert(place) != place,
            None => so_far.has_unnamed_snapshot = true,
        }
        if so_far.has_several_symbols && std::mem::take(&mut so_far.has_unnamed_snapshot) {
            return Err(WHOSE_SNAPSHOT.into());
        }
        self.note_book(time_ns);
        self.tops.give_way(output);
        self.place_snapshot(self.so_far.listing, output)
    }

    fn note_book(&mut self, time_ns: Option<i64>) {
        self.time_ns = time_ns.unwrap_or(self.time_ns);
        // A spot snapshot has no time, and the last one known is from before the connection broke.
        self.trades.awaits_book &= time_ns.is_none() && self.time_ns != 0;
    }

    /// Hands on the snapshot that waits, with the latest time if it has none, and as `listing`'s if it names
    /// no symbol.
    #[inline]
    fn place_snapshot(&mut self, listing: Option<usize>, output: &mut Output) -> Decoded<()> {
        let Some(unplaced) = self.unplaced.oldest() else { return Ok(()) };
        let place = unplaced.listing.or(listing).map_or_else(|| self.unnamed_listing(output), Ok)?;
        let time_ns = unplaced.time_ns.unwrap_or(self.time_ns);
        let mut outcome = Ok(());
        self.unplaced.drain(|_, levels| {
            outcome = self.listings.all[place].snapshot(unplaced.snapshot, levels, time_ns, output);
        });
        outcome
    }

    /// The listing of a book that no message names. On the wire that is the only symbol served.
    fn unnamed_listing(&mut self, output: &Output) -> Decoded<usize> {
        let served = || Some(self.listings.place_of(output.symbols.only_served()?));
        self.fallback.or_else(served).ok_or_else(|| WHOSE_SNAPSHOT.into())
    }

    fn top(&mut self, message: &Message<'_>, depth: usize, output: &mut Output) -> Decoded<()> {
        if let Some(reason) = self.tops.reason_against(depth, self.needs) {
            output.account.pass_over(Item::Message, reason, message.label());
            return Ok(());
        }
        let time_ns = message.time_ns(&mut self.so_far.clocks)?;
        self.note_book(time_ns);
        let listing = match message.symbol() {
            Some(name) => self.listings.place_of(name),
            None => self.unnamed_listing(output)?,
        };
        message.complete_levels(&mut self.levels)?;
        let top = Top { listing, market: message.likely_market(), time_ns: self.time_ns, trade: None };
        self.tops.take(top, depth, &self.levels, &mut self.listings.all, output)
    }

    fn trade(&mut self, message: &Message<'_>, stream: TradeStream, output: &mut Output) -> Decoded<()> {
        let Some(trade) = message.trade()? else {
            output.account.pass_over(
                Item::Message,
                "of trades that took nothing from the book",
                message.label(),
            );
            return Ok(());
        };
        let place =
            self.listings.place_of(message.symbol().ok_or("expected the field s in a trade, found none")?);
        self.trades.has_seen = true;
        let listing = &mut self.listings.all[place];
        if !listing.takes_trades_from(stream, trade.market) {
            output.account.pass_over(Item::Message, "of trades that another stream has too", message.label());
            return Ok(());
        }
        let time_ns = message.time_ns(&mut self.so_far.clocks)?.unwrap_or(self.time_ns);
        if !self.tops.are_books() {
            listing.trade(trade, time_ns, output);
            return Ok(());
        }
        // A trade's time may lag its book's, and must not seem to begin a new day.
        let time_ns = time_ns.max(self.time_ns);
        let top = Top { listing: place, market: trade.market, time_ns, trade: Some(trade) };
        self.tops.take(top, 0, &[], &mut self.listings.all, output)
    }
}

impl Protocol for BinanceSession {
    fn set_needs(&mut self, needs: Needs) {
        self.needs = needs;
    }

    fn serve(&mut self, name: &[u8], slot: Option<u32>, _output: &mut Output) {
        self.listings.all.iter_mut().for_each(|listing| listing.serve(name, slot));
    }

    fn lose_messages(&mut self, output: &mut Output) {
        self.unplaced.clear();
        self.listings.all.iter_mut().for_each(|listing| listing.lose_messages(self.time_ns, output));
    }

    fn settle(&mut self, output: &mut Output) -> Decoded<()> {
        self.end(output).map(drop)
    }
}

impl StreamProtocol for BinanceSession {
    fn record_length(&mut self, bytes: &[u8]) -> Decoded<Option<usize>> {
        Ok(self.end_finder.find(bytes))
    }

    fn forget_half_record(&mut self) {
        self.end_finder = EndFinder::default();
    }

    fn is_filler(record: &[u8]) -> bool {
        record.trim_ascii_start().is_empty()
    }

    fn decode_record(&mut self, line: &[u8], output: &mut Output) -> Decoded<()> {
        if let Some(reason) = self.tops.reason_against(1, self.needs).filter(|_| self.so_far.is_binance)
            && is_book_ticker(line)
        {
            output.account.pass_over(Item::Message, reason, "bookTicker");
            return Ok(());
        }
        let Some(message) = Message::parse(line, self.so_far.is_binance, &mut self.levels)? else {
            let is_title = !self.so_far.any_json || Self::is_filler(line);
            return if is_title {
                Ok(())
            } else {
                Err(format!("expected a JSON object, found {}", shown(line)))
            };
        };
        self.needs.check_contents(CONTENTS)?;
        self.so_far.any_json = true;
        self.so_far.is_binance |= message.stream != Stream::Foreign;
        match message.stream {
            Stream::Diffs => self.update(&message, output),
            Stream::Snapshots => self.snapshot(&message, output),
            Stream::Top(depth) => self.top(&message, depth, output),
            Stream::Trades(stream) => self.trade(&message, stream, output),
            Stream::Other | Stream::Foreign => {
                output.account.pass_over(
                    Item::Message,
                    "of streams that leave the book alone",
                    message.label(),
                );
                self.so_far.foreign_lines += u64::from(!self.so_far.is_binance);
                let is_refused = !self.so_far.is_binance && self.so_far.foreign_lines >= MAX_FOREIGN_LINES;
                if is_refused { Err(ANOTHER_VENUE.into()) } else { Ok(()) }
            }
        }
    }
}
