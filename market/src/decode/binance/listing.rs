//! The books that go by one symbol's name: spot's, futures', or both.
//!
//! An update says which it is of. A snapshot does not, so it goes to the book whose ids are near its own, or
//! waits for an update that has such ids.

use serde::{Deserialize, Serialize};

use super::backlog::{Backlog, PriceLevel};
use super::book::{DepthBook, DepthSnapshot, DepthUpdate, MarketKind};
use super::trade::{ReportedTrade, TRADES_WITHOUT_BOOK, TradeStream};
use crate::decode::account::Item;
use crate::decode::error::Decoded;
use crate::decode::output::Output;
use crate::decode::symbols::Slot;
use crate::event::{Event, Kind};

#[derive(Serialize, Deserialize)]
struct Listed {
    /// `None` if it is not read.
    book: Option<DepthBook>,
    full_name: Vec<u8>,
    /// Unknown until its first update.
    market: Option<MarketKind>,
    /// What its snapshots have looked like.
    likely_market: MarketKind,
    newest_id: u64,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Listing {
    pub name: String,
    books: Vec<Listed>,
    /// At most one snapshot that fits no book so far, with its time.
    held: Backlog<(DepthSnapshot, i64)>,
    /// By market, the full name of a book that a stream of the best levels gives, once one has.
    top_names: [Option<Vec<u8>>; 2],
    /// By market, the stream that its trades are taken from.
    trade_streams: [Option<TradeStream>; 2],
}

/// Ids count changes since a market opened, so those of one recording differ by a small share.
fn are_near(left: u64, right: u64) -> bool {
    const YOUNG_MARKET_IDS: u64 = 100_000;
    left.abs_diff(right) <= left.min(right).max(YOUNG_MARKET_IDS)
}

impl Listing {
    pub fn new(name: &str) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    pub fn update(
        &mut self,
        update: DepthUpdate,
        levels: &[PriceLevel],
        time_ns: i64,
        output: &mut Output,
    ) -> Decoded<()> {
        let market = update.market();
        let may_claim = |listed: &Listed| {
            let looks_right = self.held.is_empty() && listed.likely_market == market;
            listed.market.is_none() && (looks_right || are_near(listed.newest_id, update.last))
        };
        let own = self.books.iter().position(|listed| listed.market == Some(market));
        let place = match own.or_else(|| self.books.iter().position(may_claim)) {
            Some(place) => place,
            None => self.add(market, output)?,
        };
        let listed = &mut self.books[place];
        if self.held.oldest().is_some_and(|(held, _)| are_near(held.last, update.last)) {
            self.held.drain(|(snapshot, time_ns), levels| listed.snapshot(snapshot, levels, time_ns, output));
        }
        listed.market = Some(market);
        listed.newest_id = update.last;
        if let Some(book) = &mut listed.book {
            book.update(update, levels, time_ns, output);
        }
        Ok(())
    }

    pub fn snapshot(
        &mut self,
        snapshot: DepthSnapshot,
        levels: &[PriceLevel],
        time_ns: i64,
        output: &mut Output,
    ) -> Decoded<()> {
        if self.books.is_empty() {
            let place = self.add(snapshot.likely_market, output)?;
            self.books[place].snapshot(snapshot, levels, time_ns, output);
            return Ok(());
        }
        let fitting = self.books.iter_mut().filter(|listed| {
            listed.likely_market == snapshot.likely_market && are_near(listed.newest_id, snapshot.last)
        });
        if let Some(listed) = fitting.min_by_key(|listed| listed.newest_id.abs_diff(snapshot.last)) {
            listed.snapshot(snapshot, levels, time_ns, output);
        } else {
            self.release_held(output);
            self.held.push((snapshot, time_ns), levels);
        }
        Ok(())
    }

    /// Whether a market's trades are taken from this stream.
    pub fn takes_trades_from(&mut self, stream: TradeStream, market: MarketKind) -> bool {
        *self.trade_streams[market as usize].get_or_insert(stream) == stream
    }

    pub fn forget_trade_streams(&mut self) {
        self.trade_streams = [None; 2];
    }

    pub fn has_had_trade(&self) -> bool {
        self.trade_streams.iter().any(Option::is_some)
    }

    /// Gives a trade to its market's book of full depth.
    pub fn trade(&self, trade: ReportedTrade, time_ns: i64, output: &mut Output) {
        let own =
            self.books.iter().find(|listed| listed.market.unwrap_or(listed.likely_market) == trade.market);
        // A symbol that is not read is in the account as a whole.
        if own.is_some_and(|listed| listed.book.is_none()) {
            return;
        }
        match own.and_then(|listed| listed.book.as_ref()?.started()) {
            Some((symbol, book_ns)) => output.events.push(trade.event(symbol, time_ns.max(book_ns))),
            None => output.account.pass_over(Item::Message, TRADES_WITHOUT_BOOK, &self.name),
        }
    }

    /// The slot of the book that a stream of the best levels gives.
    pub fn top_slot(&mut self, market: MarketKind, output: &mut Output) -> Slot {
        let name = self.name.as_bytes();
        let full_name = self.top_names[market as usize]
            .get_or_insert_with(|| output.symbols.name_at(name, market.name().as_bytes()));
        output.symbols.qualified_slot(name, full_name)
    }

    pub fn has_top(&self, market: MarketKind) -> bool {
        self.top_names[market as usize].is_some()
    }

    pub fn serve(&mut self, full_name: &[u8], slot: Option<u32>) {
        for listed in self.books.iter_mut().filter(|listed| listed.full_name == full_name) {
            listed.book = slot.map(DepthBook::new);
        }
    }

    pub fn lose_messages(&mut self, time_ns: i64, output: &mut Output) {
        self.books
            .iter_mut()
            .filter_map(|listed| listed.book.as_mut())
            .for_each(|book| book.lose_messages(output));
        for full_name in self.top_names.iter().flatten() {
            let slot = output.symbols.served_slot(full_name);
            output.events.extend(slot.map(|symbol| Event::new(Kind::Gap, symbol, time_ns)));
        }
    }

    /// Ends the recording, and tells whether some book of it has never had a snapshot.
    pub fn settle(&mut self, output: &mut Output) -> bool {
        self.release_held(output);
        let mut any_unstarted = false;
        for listed in &mut self.books {
            let Some(book) = &mut listed.book else { continue };
            book.drop_waiting(output);
            if !book.has_started() {
                output.account.pass_over(Item::Symbol, "with updates but no snapshot", &listed.full_name);
                any_unstarted = true;
            }
        }
        any_unstarted
    }

    /// With no update to claim it, a snapshot can only be of the one book, if that has ids near its own.
    fn release_held(&mut self, output: &mut Output) {
        self.held.drain(|(snapshot, time_ns), levels| match &mut self.books[..] {
            [only] if are_near(only.newest_id, snapshot.last) => {
                only.snapshot(snapshot, levels, time_ns, output)
            }
            _ => output.account.pass_over(Item::Message, "whose ids fit no stream of updates", &self.name),
        });
    }

    /// The first book has the symbol's own name, and the other is `NAME@market`.
    fn add(&mut self, market: MarketKind, output: &mut Output) -> Decoded<usize> {
        let name = self.name.as_bytes();
        let mut full_name = output.symbols.name_at(name, market.name().as_bytes());
        // The first book's market may have been guessed wrong from a snapshot.
        while self.books.iter().any(|listed| listed.full_name == full_name) {
            full_name.extend(format!("@{}", market.name()).bytes());
        }
        let book = output.symbols.qualified_slot(name, &full_name)?.map(DepthBook::new);
        self.books.push(Listed { book, full_name, market: None, likely_market: market, newest_id: 0 });
        Ok(self.books.len() - 1)
    }
}

impl Listed {
    fn snapshot(
        &mut self,
        snapshot: DepthSnapshot,
        levels: &[PriceLevel],
        time_ns: i64,
        output: &mut Output,
    ) {
        self.likely_market = snapshot.likely_market;
        self.newest_id = snapshot.last;
        if let Some(book) = &mut self.book {
            book.snapshot(snapshot.last, levels, time_ns, output);
        }
    }
}
