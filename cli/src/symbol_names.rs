//! The names behind the symbol ids in a ring.

use std::collections::HashMap;

use attick::Subscriber;

pub struct SymbolNames {
    /// A reader of its own, since a prediction borrows the one that it came from.
    directory: Subscriber,
    known: HashMap<u32, String>,
}

impl SymbolNames {
    pub fn new(subscriber: &Subscriber) -> Self {
        Self { directory: subscriber.clone(), known: HashMap::new() }
    }

    pub fn of(&mut self, symbol: u32) -> &str {
        self.known.entry(symbol).or_insert_with(|| self.directory.symbol_label(symbol))
    }
}
