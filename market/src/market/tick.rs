//! What a market hands to its readers after each event.

use super::extras::Extras;
use super::symbol::Symbol;
use crate::book::{Book, BookHandle, Books, Level, Message};
use crate::event::Event;
use crate::new_day::is_new_day;
use crate::status::Status;

/// A symbol's book at the end of one venue event.
pub struct Tick<'a> {
    /// The symbol's slot, as in its events.
    pub symbol: u32,
    /// The time of the venue event's last event, on the feed's clock.
    pub time_ns: i64,
    /// What the book alone decides, for a reader of its best levels: `Ok`, `Partial`, `Crossed`, `OneSided`,
    /// `Halted` or `Gap`.
    pub status: Status,
    /// This is the first usable tick after a gap, a `Reset` event or a new day: earlier ticks must be
    /// forgotten.
    pub restarts: bool,
    /// How many levels of each side are sure to be right.
    pub(super) known_levels: usize,
    pub(super) books: &'a mut Books,
    pub(super) handle: &'a BookHandle,
    pub(super) symbols: &'a [Symbol],
    pub(super) extras: &'a Extras,
}

impl<'a> Tick<'a> {
    /// The status for a reader of this many levels a side: `Partial` if they reach past what is known.
    #[inline]
    pub fn status_at(&self, levels: usize) -> Status {
        if levels > self.known_levels { self.status.max(Status::Partial) } else { self.status }
    }

    /// The levels of both sides, borrowed and not copied.
    #[inline]
    pub fn book(&self) -> Book<'_> {
        self.books.view(self.handle)
    }

    /// The same tick, for a call that is not inlined. Lending this one instead would make the compiler write
    /// it to memory on every event, and not only on those that are ticks.
    #[inline(always)]
    pub(crate) fn reborrow(&mut self) -> Tick<'_> {
        Tick { books: self.books, ..*self }
    }

    #[inline]
    pub(crate) fn sides_mut(&mut self) -> [&mut [Level]; 2] {
        self.books.sides_mut(self.handle)
    }

    /// How any symbol stands, which may be between two of its ticks.
    #[inline]
    pub(crate) fn status_of(&self, symbol: u32) -> Status {
        self.symbols.get(symbol as usize).map_or(Status::OneSided, Symbol::status)
    }

    /// Whether any symbol's last tick was on the day before this one.
    pub(crate) fn is_day_over_for(&self, symbol: u32) -> bool {
        self.symbols.get(symbol as usize).is_some_and(|other| is_new_day(other.last_tick_ns, self.time_ns))
    }

    /// Any symbol's extra columns with these ids. One that has not been set is NaN.
    #[inline]
    pub(crate) fn extras_of<'b>(
        &self,
        symbol: u32,
        ids: &'b [u64],
    ) -> impl Iterator<Item = f64> + use<'a, 'b> {
        let extras = self.extras;
        ids.iter().enumerate().map(move |(place, &id)| extras.get(symbol, id, place))
    }
}

/// What one event did to a market. Any number of [`Features`](crate::Features) can read it.
pub struct Update<'a> {
    /// Only its symbol, its time and its book mean anything unless the event is a last one.
    pub(crate) tick: Tick<'a>,
    pub(super) event: Event,
}

impl<'a> Update<'a> {
    /// Whether the event ended a venue event.
    #[inline]
    pub fn is_tick(&self) -> bool {
        self.event.last
    }

    /// The book of the event's symbol.
    #[inline]
    pub fn book(&self) -> Book<'_> {
        self.tick.book()
    }

    /// The tick, if the event was the last of its venue event. Until then the book may be half changed.
    #[inline]
    pub fn into_tick(self) -> Option<Tick<'a>> {
        self.event.last.then_some(self.tick)
    }

    /// Visits the adds, cancels and trades that the event meant.
    #[inline(always)]
    pub(crate) fn for_each_message(&self, visit: impl FnMut(Message)) {
        self.tick.books.effect.for_each_message(&self.event, visit);
    }
}
