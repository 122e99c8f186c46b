//! Copying a book as it stood at one instant, a slice at a time, while events go on changing it.
//!
//! The copy walks the orders by their hashes and the levels by their prices, neither of which any change
//! disturbs. Before an event changes something that the walk has yet to reach, its present value is noted, or
//! that it is absent. So the first note of each order and level is what it was at the start.

use bytemuck::Zeroable;

use super::apply::Market;
use super::extras::SymbolExtras;
use super::saved::{BookState, Head};
use super::symbol::Symbol;
use crate::book::{BookHandle, Books, HASH_END, Level, Order, rank};
use crate::event::{Event, Kind, Side};
use crate::memory::prefault;
use crate::new_day::is_new_day;

/// A rank of prices beyond all others.
const RANK_END: i128 = i128::MAX;

/// A [`BookCopy`] had too little room.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the copy of a book needed room for {needed} orders or levels")]
pub struct NoRoom {
    /// The room with which another try would have succeeded.
    pub needed: usize,
}

/// A list that never allocates. It counts what it has no room for.
struct Notes<T> {
    items: Vec<T>,
    count: usize,
}

impl<T> Notes<T> {
    fn with_room(room: usize) -> Self {
        let mut items = Vec::with_capacity(room);
        prefault(&mut items);
        Self { items, count: 0 }
    }

    fn clear(&mut self) {
        self.items.clear();
        self.count = 0;
    }

    #[inline]
    fn push(&mut self, item: T) {
        self.count += 1;
        if self.items.len() < self.items.capacity() {
            self.items.push(item);
        }
    }

    fn has_all(&self) -> bool {
        self.count == self.items.len()
    }

    /// The first note of each key, in the order of the keys.
    fn firsts<K: Ord>(&mut self, key: impl Fn(&T) -> K) -> &[T] {
        self.items.sort_by_key(&key);
        self.items.dedup_by_key(|item| key(item));
        self.count = self.items.len();
        &self.items
    }
}

#[derive(Clone, Copy)]
struct LevelNote {
    side: Side,
    is_present: bool,
    level: Level,
}

/// A copy of one symbol's book that is under way. Only [`with_room`](Self::with_room) and
/// [`finish`](Self::finish) allocate.
pub struct BookCopy {
    symbol: u32,
    head: Head,
    extras: SymbolExtras,
    /// An order that is absent has no size.
    orders: Notes<Order>,
    levels: Notes<LevelNote>,
    /// Where the walks have come to.
    next_hash: u64,
    next_ranks: [i128; 2],
}

impl BookCopy {
    /// Has room for this many orders and levels. Each event during a copy may take a few more.
    pub fn with_room(items: usize) -> Self {
        Self {
            symbol: 0,
            head: Head::new(&Symbol::new(), None),
            extras: SymbolExtras::zeroed(),
            orders: Notes::with_room(items),
            levels: Notes::with_room(items),
            next_hash: HASH_END,
            next_ranks: [RANK_END; 2],
        }
    }

    /// Begins a copy of the symbol as it is now, which may be in the middle of a venue event.
    pub fn start(&mut self, market: &Market, symbol: u32) {
        let slot = symbol as usize;
        self.symbol = symbol;
        self.head = Head::new(market.symbols.get(slot).unwrap_or(&Symbol::new()), market.known_to.get(slot));
        self.extras = market.extras.of(symbol).copied().unwrap_or(SymbolExtras::zeroed());
        self.orders.clear();
        self.levels.clear();
        self.next_hash = 0;
        self.next_ranks = [i64::MIN.into(); 2];
    }

    /// Whether the copy has been through all of the book's orders and levels.
    pub fn is_done(&self) -> bool {
        self.next_hash == HASH_END && self.next_ranks == [RANK_END; 2]
    }

    /// Must see each of the symbol's events before the market does, until the copy is done. An event that
    /// empties the book makes it copy all that is left.
    pub fn preserve(&mut self, market: &Market, event: &Event) {
        if event.symbol != self.symbol || self.is_done() {
            return;
        }
        let begins_day = market.last_tick_ns(self.symbol).is_some_and(|last| is_new_day(last, event.time_ns));
        if begins_day || matches!(event.kind, Kind::Clear | Kind::ClearSide | Kind::Reset) {
            self.advance(market, usize::MAX);
            return;
        }
        let book = self.handle(market);
        self.preserve_order(&market.books, &book, event.order_id);
        if event.kind == Kind::Replace {
            self.preserve_order(&market.books, &book, event.new_order_id);
        }
        // A replacement takes its side from the order.
        for side in Side::BOTH.into_iter().filter(|&side| side == event.side || event.kind == Kind::Replace) {
            self.preserve_level(&market.books, &book, side, event.price);
        }
    }

    /// Copies about this many more orders or levels, and tells whether the copy is done.
    pub fn advance(&mut self, market: &Market, items: usize) -> bool {
        let book = self.handle(market);
        let mut items = items.max(1);
        for side in Side::BOTH {
            let next_rank = &mut self.next_ranks[side as usize];
            let rank_of = |level: &Level| i128::from(rank(side, level.price));
            let levels = market.books.side(&book, side);
            let left = &levels[levels.partition_point(|level| rank_of(level) < *next_rank)..];
            let (copied, later) = left.split_at(items.min(left.len()));
            copied.iter().for_each(|&level| self.levels.push(LevelNote { side, is_present: true, level }));
            *next_rank = later.first().map_or(RANK_END, rank_of);
            items -= copied.len();
        }
        self.next_hash =
            market.books.visit_orders(&book, self.next_hash, items, |order| self.orders.push(order));
        self.is_done()
    }

    /// The book as it was at the start.
    ///
    /// # Panics
    /// If the copy is not done.
    pub fn finish(&mut self) -> Result<BookState, NoRoom> {
        assert!(self.is_done(), "a book's copy is finished only once it is done");
        if !self.orders.has_all() || !self.levels.has_all() {
            return Err(NoRoom { needed: self.orders.count.max(self.levels.count) });
        }
        let orders = self.orders.firsts(|order| order.id).iter().filter(|order| !order.is_unused());
        let levels = self.levels.firsts(|note| (note.side as u8, rank(note.side, note.level.price)));
        let levels_of = |side| {
            let present = levels.iter().filter(|note| note.side == side && note.is_present);
            present.map(|note| note.level.into()).collect()
        };
        Ok(BookState {
            head: self.head,
            extras: self.extras.as_slice().iter().map(|extra| (extra.id, extra.value.to_bits())).collect(),
            levels: Side::BOTH.map(levels_of),
            orders: orders.map(|&order| order.into()).collect(),
        })
    }

    fn handle(&self, market: &Market) -> BookHandle {
        market.symbols.get(self.symbol as usize).map(|symbol| symbol.book).unwrap_or_default()
    }

    fn preserve_order(&mut self, books: &Books, book: &BookHandle, id: u64) {
        let order = books.order(book, id);
        if books.hash_of(id) >= self.next_hash {
            self.orders.push(order.unwrap_or(Order { id, ..Order::UNUSED }));
        }
        if let Some(order) = order {
            self.preserve_level(books, book, order.side(), order.price);
        }
    }

    fn preserve_level(&mut self, books: &Books, book: &BookHandle, side: Side, price: i64) {
        if i128::from(rank(side, price)) >= self.next_ranks[side as usize] {
            let found = books.level(book, side, price);
            let level = found.unwrap_or(Level::new(price, 0.0, 0));
            self.levels.push(LevelNote { side, is_present: found.is_some(), level });
        }
    }
}

impl Market {
    /// The orders and levels that a symbol's book holds now.
    #[inline]
    pub fn book_items(&self, symbol: u32) -> usize {
        let orders = self.symbols.get(symbol as usize).map_or(0, |symbol| symbol.book.live_orders());
        let book = self.book(symbol);
        orders + book.bids.len() + book.asks.len()
    }

    /// A symbol's state, all at once. It allocates; a [`BookCopy`] does not.
    pub fn save(&self, symbol: u32) -> BookState {
        let mut copy = BookCopy::with_room(self.book_items(symbol));
        copy.start(self, symbol);
        copy.advance(self, usize::MAX);
        copy.finish().expect("the copy has room for all of the book")
    }
}
