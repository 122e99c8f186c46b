//! What the feeding thread can read at once, with no ring, if the engine has no workers.

use attick_market::Book;

use super::parts::Engine;
use crate::control::handle::Control;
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
