//! Copying a whole shard as it was at one instant, while ticks go on changing it.
//!
//! The instant is that of the command, which copies nothing. From then on a symbol is copied just before
//! anything changes it, and the rest in slices between ticks. Copying a stream reads what its tick is about
//! to read anyway, and a book is copied bit by bit under its events, so no tick pays for much more than
//! itself.

use attick_market::{BookCopy, Event};

use super::stream_copy::StreamCopy;
use super::tables::{Symbol, Tables};

/// An order or a level takes about as long to copy as this much of a stream.
const BYTES_PER_BOOK_ITEM: usize = 128;
/// The same for starting on a symbol.
const BYTES_PER_SYMBOL: usize = 2 << 10;
/// An event adds up to three notes to its book's copy, so a busy book's copy must move on faster than that.
const BOOK_ITEMS_PER_EVENT: usize = 8;

pub struct SymbolCopy {
    /// `None` until the copy has begun.
    pub symbol: Option<Symbol>,
    pub book: BookCopy,
    is_book_done: bool,
}

impl SymbolCopy {
    pub fn new(book_items: usize) -> Self {
        Self { symbol: None, book: BookCopy::with_room(book_items), is_book_done: false }
    }
}

/// The streams of one served model, by key.
pub struct ModelCopy {
    pub topic: u32,
    pub is_basket: bool,
    pub streams: Vec<Option<StreamCopy>>,
}

impl ModelCopy {
    fn of_slot(&mut self, slot: usize) -> Option<&mut StreamCopy> {
        self.streams[if self.is_basket { 0 } else { slot }].as_mut()
    }
}

pub struct Snapshot {
    /// By slot.
    pub symbols: Vec<Option<SymbolCopy>>,
    pub models: Vec<ModelCopy>,
    /// What may be copied after a batch: a small share of the time of a tick.
    bytes_per_batch: usize,
    /// The slots before this one are done.
    next_slot: usize,
    /// Whether the batch has had to copy a stream, and so has done its share.
    has_batch_paid: bool,
}

impl Snapshot {
    pub fn new(
        symbols: Vec<Option<SymbolCopy>>,
        models: Vec<ModelCopy>,
        bytes_per_batch: usize,
    ) -> Box<Self> {
        Box::new(Self { symbols, models, bytes_per_batch, next_slot: 0, has_batch_paid: false })
    }

    pub fn is_done(&self) -> bool {
        self.next_slot == self.symbols.len()
    }

    /// Comes before the market is given an event, whose symbol is a slot.
    pub fn before_event(&mut self, tables: &mut Tables, event: &Event) {
        let slot = event.symbol as usize;
        self.begin(tables, slot);
        if let Some(copy) = self.symbols[slot].as_mut().filter(|copy| !copy.is_book_done) {
            copy.book.preserve(&tables.market, event);
            copy.is_book_done = copy.book.advance(&tables.market, BOOK_ITEMS_PER_EVENT);
        }
        if event.last {
            self.before_row(tables, slot);
        }
    }

    /// Comes before a symbol's streams are given a row.
    pub fn before_row(&mut self, tables: &mut Tables, slot: usize) {
        self.begin(tables, slot);
        self.has_batch_paid |= self.copy_streams(tables, slot, usize::MAX) > 0;
    }

    /// Comes before a command changes a symbol in any way.
    pub fn before_command(&mut self, tables: &mut Tables, slot: usize) {
        self.before_row(tables, slot);
        self.copy_book(tables, slot, usize::MAX);
    }

    pub fn after_batch(&mut self, tables: &mut Tables) {
        if !std::mem::take(&mut self.has_batch_paid) {
            self.advance(tables, self.bytes_per_batch);
        }
    }

    /// Copies about `max_bytes` more.
    pub fn advance(&mut self, tables: &mut Tables, max_bytes: usize) {
        let mut left = max_bytes;
        while left > 0 && !self.is_done() {
            let slot = self.next_slot;
            self.begin(tables, slot);
            left = left.saturating_sub(self.copy_streams(tables, slot, left));
            if left == 0 {
                return;
            }
            let items = tables.market.book_items(slot as u32);
            if !self.copy_book(tables, slot, left.div_ceil(BYTES_PER_BOOK_ITEM)) {
                return;
            }
            left = left.saturating_sub(BYTES_PER_SYMBOL + items * BYTES_PER_BOOK_ITEM);
            self.next_slot += 1;
        }
    }

    /// Copies the little that any event changes, unless that is done.
    fn begin(&mut self, tables: &mut Tables, slot: usize) {
        if let Some(copy) = self.symbols[slot].as_mut().filter(|copy| copy.symbol.is_none()) {
            copy.symbol = tables.symbols[slot];
            copy.book.start(&tables.market, slot as u32);
        }
        for model in &mut self.models {
            let topic = model.topic;
            if let Some(copy) = model.of_slot(slot).filter(|copy| copy.progress.is_none()) {
                copy.begin(tables.topic(topic));
            }
        }
    }

    /// Gives the bytes that it copied. Fewer than `max_bytes` mean that the slot's streams are done.
    fn copy_streams(&mut self, tables: &mut Tables, slot: usize, max_bytes: usize) -> usize {
        let mut copied: usize = 0;
        for model in &mut self.models {
            let topic = model.topic;
            if let Some(copy) = model.of_slot(slot).filter(|copy| !copy.is_done) {
                let allowed = if max_bytes == usize::MAX { max_bytes } else { max_bytes - copied };
                if allowed > 0 {
                    copied = copied.saturating_add(copy.advance(tables.topic(topic), allowed));
                }
            }
        }
        copied
    }

    /// Tells whether the book is done.
    fn copy_book(&mut self, tables: &Tables, slot: usize, max_items: usize) -> bool {
        let Some(copy) = &mut self.symbols[slot] else { return true };
        copy.is_book_done = copy.is_book_done || copy.book.advance(&tables.market, max_items);
        copy.is_book_done
    }
}
