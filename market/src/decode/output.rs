//! Where a decoder puts what it decodes.

use super::account::{Account, Item};
use super::symbols::Symbols;
use crate::event::Event;

#[derive(Default)]
pub struct Output {
    pub events: Vec<Event>,
    pub symbols: Symbols,
    pub account: Account,
}

impl Output {
    /// Counts messages of a symbol that were not used.
    pub fn pass_over_messages(&mut self, count: usize, reason: &'static str, symbol: u32) {
        self.account.pass_over_many(count as u64, Item::Message, reason, self.symbols.name(symbol));
    }
}

/// Takes the output after each message, with the message's number.
pub trait Deliver: FnMut(&mut Output, u64) {}

impl<F: FnMut(&mut Output, u64)> Deliver for F {}
