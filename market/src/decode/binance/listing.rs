//! The books that go by one symbol's name: spot's, futures', or both.
//!
//! An update says which it is of. A snapshot does not, so it goes to the book whose ids are near its own, or waits
//! for an update that has such ids.

use super::message::Decoded;
use super::sync::{Book, Market, Snapshot, Update};
use crate::decode::account::Item;
use crate::files::sink::Sink;

struct Listed {
    /// `None` if the filter leaves it out.
    book: Option<Book>,
    full_name: Vec<u8>,
    /// Unknown until its first update.
    market: Option<Market>,
    /// What its snapshots have looked like.
    likely_market: Market,
    newest_id: u64,
}

#[derive(Default)]
pub struct Listing {
    books: Vec<Listed>,
    /// A snapshot that fits no book so far, with its time.
    held: Option<(Snapshot, i64)>,
}

/// Ids count changes since a market opened, so those of one recording differ by a small share.
fn are_near(left: u64, right: u64) -> bool {
    const YOUNG_MARKET_IDS: u64 = 100_000;
    left.abs_diff(right) <= left.min(right).max(YOUNG_MARKET_IDS)
}

/// The name of a symbol's book in a market: its own for the first, and `NAME@market` for the other.
pub fn name_in(name: &str, market: Market, sink: &mut Sink) -> Vec<u8> {
    sink.symbols.name_at(name.as_bytes(), label(market).as_bytes())
}

fn label(market: Market) -> &'static str {
    if market == Market::Spot { "spot" } else { "futures" }
}

impl Listing {
    pub fn update(&mut self, name: &str, update: Update, time_ns: i64, sink: &mut Sink) -> Decoded<()> {
        let market = update.market();
        let may_claim = |listed: &Listed| {
            let looks_right = self.held.is_none() && listed.likely_market == market;
            listed.market.is_none() && (looks_right || are_near(listed.newest_id, update.last))
        };
        let own = self.books.iter().position(|listed| listed.market == Some(market));
        let place = match own.or_else(|| self.books.iter().position(may_claim)) {
            Some(place) => place,
            None => self.add(name, market, sink)?,
        };
        let listed = &mut self.books[place];
        if let Some((snapshot, time_ns)) = self.held.take_if(|(held, _)| are_near(held.last, update.last)) {
            listed.snapshot(&snapshot, time_ns, sink);
        }
        listed.market = Some(market);
        listed.newest_id = update.last;
        if let Some(book) = &mut listed.book {
            book.update(update, time_ns, sink);
        }
        Ok(())
    }

    pub fn snapshot(&mut self, name: &str, snapshot: Snapshot, time_ns: i64, sink: &mut Sink) -> Decoded<()> {
        if self.books.is_empty() {
            let place = self.add(name, snapshot.likely_market, sink)?;
            self.books[place].snapshot(&snapshot, time_ns, sink);
            return Ok(());
        }
        let fitting = self.books.iter_mut().filter(|listed| {
            listed.likely_market == snapshot.likely_market && are_near(listed.newest_id, snapshot.last)
        });
        if let Some(listed) = fitting.min_by_key(|listed| listed.newest_id.abs_diff(snapshot.last)) {
            listed.snapshot(&snapshot, time_ns, sink);
        } else {
            self.release_held(name, sink);
            self.held = Some((snapshot, time_ns));
        }
        Ok(())
    }

    /// Ends the recording, and tells whether some book of it has never had a snapshot.
    pub fn settle(&mut self, name: &str, sink: &mut Sink) -> bool {
        self.release_held(name, sink);
        let mut any_unstarted = false;
        for listed in &mut self.books {
            if listed.book.as_mut().is_some_and(|book| book.drop_waiting(sink)) {
                sink.account.pass_over(Item::Symbol, "with updates but no snapshot", &listed.full_name);
                any_unstarted = true;
            }
        }
        any_unstarted
    }

    /// With no update to claim it, a snapshot can only be of the one book, if that has ids near its own.
    fn release_held(&mut self, name: &str, sink: &mut Sink) {
        let Some((snapshot, time_ns)) = self.held.take() else { return };
        match &mut self.books[..] {
            [only] if are_near(only.newest_id, snapshot.last) => only.snapshot(&snapshot, time_ns, sink),
            _ => sink.account.pass_over(Item::Message, "whose ids fit no stream of updates", name),
        }
    }

    fn add(&mut self, name: &str, market: Market, sink: &mut Sink) -> Decoded<usize> {
        let mut full_name = name_in(name, market, sink);
        // The first book's market may have been guessed wrong from a snapshot.
        while self.books.iter().any(|listed| listed.full_name == full_name) {
            full_name.extend(format!("@{}", label(market)).bytes());
        }
        let book = sink.symbols.qualified_slot(name.as_bytes(), &full_name)?.map(Book::new);
        self.books.push(Listed { book, full_name, market: None, likely_market: market, newest_id: 0 });
        Ok(self.books.len() - 1)
    }
}

impl Listed {
    fn snapshot(&mut self, snapshot: &Snapshot, time_ns: i64, sink: &mut Sink) {
        self.likely_market = snapshot.likely_market;
        self.newest_id = snapshot.last;
        if let Some(book) = &mut self.book {
            book.snapshot(snapshot, time_ns, sink);
        }
    }
}
