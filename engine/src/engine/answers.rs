//! What the feeding thread can read at once, with no ring, if the engine has no workers.

use std::collections::VecDeque;

use attick_market::Book;

use super::parts::Engine;
use crate::control::handle::Control;
use crate::tick::stream_place::StreamPlace;
use crate::tick::topic::Answer;

impl Engine {
    /// The first model's newest prediction, of any symbol, and the row from which it was made. `None` before
    /// the first tick, once it has been outdated, and with workers.
    #[inline]
    pub fn answer(&self) -> Option<Answer<'_>> {
        self.answer_of(&self.control)
    }

    /// Like [`answer`](Self::answer), from the model of that handle.
    #[inline]
    pub fn answer_of(&self, model: &Control) -> Option<Answer<'_>> {
        let topics = &self.own_shard().filter(|_| self.owns(model))?.tables.topics;
        topics.iter().find(|topic| topic.id == model.topic)?.answer()
    }

    /// From now on, keeps the [`StreamPlace`] of each prediction, of any model, for
    /// [`next_place`](Self::next_place). This allocates room for `capacity` of them at least, and those that
    /// find no room are dropped. It does nothing with workers.
    pub fn keep_places(&mut self, capacity: usize) {
        if let Some(shard) = self.own_shard_mut() {
            shard.places = Some(VecDeque::with_capacity(capacity));
        }
    }

    /// Takes the oldest of the places that were [kept](Self::keep_places).
    #[inline]
    pub fn next_place(&mut self) -> Option<StreamPlace> {
        self.own_shard_mut()?.places.as_mut()?.pop_front()
    }

    /// A symbol's book after the events so far. `None` for an unknown symbol, and with workers.
    #[inline]
    pub fn book(&self, symbol: u32) -> Option<Book<'_>> {
        let tables = &self.own_shard().filter(|_| self.facts.ids.contains(symbol))?.tables;
        let slot = self.facts.ids.place(symbol).slot;
        // Until the shard has taken a new symbol in, its slot may hold the book of an earlier one.
        let is_taken_in = tables.symbols[slot].is_some_and(|known| known.id == symbol);
        Some(if is_taken_in { tables.market.book(slot as u32) } else { Book::default() })
    }
}
