//! The streams that send the best levels whole. The deepest is the book, unless the recording has full depth.
//!
//! A recording's first lines may be of any of its streams, so these wait a little to see what else it has.

use serde::{Deserialize, Serialize};

use super::backlog::{Backlog, PriceLevel, push_levels};
use super::book::MarketKind;
use super::listing::Listing;
use super::trade::{ReportedTrade, TRADES_WITHOUT_BOOK};
use crate::decode::account::Item;
use crate::decode::clock::SECOND_NS;
use crate::decode::error::Decoded;
use crate::decode::needs::{Contents, Needs, TOO_POOR, TOO_SHALLOW};
use crate::decode::output::Output;
use crate::event::Event;

/// Depth streams send at least once a second while a book changes.
const PATIENCE_NS: i64 = 3 * SECOND_NS;
const PATIENCE_MESSAGES: usize = 10_000;
const FULL_DEPTH: usize = usize::MAX;
/// What the fullest of Binance's feeds has.
pub const CONTENTS: Contents = Contents { order_counts: false, ..Contents::ALL };
const SHALLOWER: &str = "of a stream with fewer levels than another";

/// A message of the best levels, or a trade that must keep its place among them.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Top {
    /// The place of its symbol's listing.
    pub listing: usize,
    pub market: MarketKind,
    pub time_ns: i64,
    pub trade: Option<ReportedTrade>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Tops {
    /// The depth of the deepest stream so far.
    deepest: usize,
    is_decided: bool,
    waiting: Backlog<Top>,
    /// Of those that wait, the messages of levels. Only they count towards the patience.
    waiting_books: usize,
}

impl Tops {
    /// Why a message of this depth cannot be used, if it cannot.
    pub fn reason_against(&self, depth: usize, needs: Needs) -> Option<&'static str> {
        match () {
            () if depth < self.deepest => Some(SHALLOWER),
            () if depth < needs.levels => Some(TOO_SHALLOW),
            () if needs.contents.order_flow => Some(TOO_POOR),
            () => None,
        }
    }

    /// That of the deepest stream, had it trades beside it. `None` until a book has come.
    pub fn supply(&self) -> Option<Needs> {
        let contents = Contents { order_flow: !self.are_books(), ..CONTENTS };
        (self.deepest > 0).then(|| Needs { levels: self.deepest.min(Needs::ALL.levels), contents })
    }

    /// Whether the books so far come from these streams.
    pub fn are_books(&self) -> bool {
        (1..FULL_DEPTH).contains(&self.deepest)
    }

    /// `depth` is that of the message's stream.
    pub fn take(
        &mut self,
        top: Top,
        depth: usize,
        levels: &[PriceLevel],
        listings: &mut [Listing],
        output: &mut Output,
    ) -> Decoded<()> {
        self.deepen(depth, output);
        if self.is_decided {
            return push_top(top, levels, listings, output);
        }
        let waited_ns = self.waiting.oldest().map_or(0, |first| top.time_ns.saturating_sub(first.time_ns));
        self.waiting.push(top, levels);
        self.waiting_books += usize::from(top.trade.is_none());
        let has_waited = waited_ns >= PATIENCE_NS || self.waiting_books >= PATIENCE_MESSAGES;
        if has_waited && top.trade.is_none() { self.decide(listings, output) } else { Ok(()) }
    }

    /// The recording has snapshots or diffs.
    #[inline]
    pub fn give_way(&mut self, output: &mut Output) {
        self.deepen(FULL_DEPTH, output);
    }

    /// Takes the deepest stream so far as the book.
    pub fn decide(&mut self, listings: &mut [Listing], output: &mut Output) -> Decoded<()> {
        self.is_decided = true;
        self.waiting_books = 0;
        let mut outcome = Ok(());
        self.waiting.drain(|top, levels| {
            if outcome.is_ok() {
                outcome = push_top(top, levels, listings, output);
            }
        });
        outcome
    }

    #[inline]
    fn deepen(&mut self, depth: usize, output: &mut Output) {
        if depth > self.deepest {
            self.deepest = depth;
            let books = std::mem::take(&mut self.waiting_books);
            let trades = self.waiting.len() - books;
            output.account.pass_over_many(books as u64, Item::Message, SHALLOWER, b"");
            output.account.pass_over_many(trades as u64, Item::Message, TRADES_WITHOUT_BOOK, b"");
            self.waiting.clear();
        }
    }
}

fn push_top(top: Top, levels: &[PriceLevel], listings: &mut [Listing], output: &mut Output) -> Decoded<()> {
    let listing = &mut listings[top.listing];
    if top.trade.is_some() && !listing.has_top(top.market) {
        output.account.pass_over(Item::Message, TRADES_WITHOUT_BOOK, &listing.name);
        return Ok(());
    }
    let Some(symbol) = listing.top_slot(top.market, output)? else { return Ok(()) };
    match top.trade {
        Some(trade) => output.events.push(trade.event(symbol, top.time_ns)),
        None => {
            output.events.push(Event::clear(symbol, top.time_ns).more());
            push_levels(levels, symbol, top.time_ns, &mut output.events);
        }
    }
    Ok(())
}
