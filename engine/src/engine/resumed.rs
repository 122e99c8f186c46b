//! What an engine knows of the symbols that it had before a restart.

use attick_market::{Event, Kind};

use crate::predictions::Shape;

#[derive(Clone, Copy)]
struct ResumedSymbol {
    id: u32,
    /// Of its last input before the restart.
    last_tag: u64,
    /// Its book has had an event since.
    is_fed: bool,
}

pub struct ResumedSymbols {
    shape: Shape,
    /// By the ring's slots. Empty in a new engine, which so pays one comparison an event.
    symbols: Box<[Option<ResumedSymbol>]>,
}

impl ResumedSymbols {
    /// Takes the id and the last tag of each symbol that has had an input.
    pub fn new(shape: Shape, tags: impl Iterator<Item = (u32, u64)>) -> Self {
        let mut symbols = Vec::new();
        for (id, last_tag) in tags {
            symbols.resize(shape.id_stride(), None);
            symbols[shape.slot_of(id)] = Some(ResumedSymbol { id, last_tag, is_fed: false });
        }
        Self { shape, symbols: symbols.into() }
    }

    #[inline]
    fn get(&self, id: u32) -> Option<ResumedSymbol> {
        (*self.symbols.get(self.shape.slot_of(id))?).filter(|symbol| symbol.id == id)
    }

    pub fn last_tag(&self, id: u32) -> Option<u64> {
        Some(self.get(id)?.last_tag)
    }

    /// Whether the symbol's book is still as the restart found it.
    #[inline]
    pub fn is_unfed(&self, id: u32) -> bool {
        self.get(id).is_some_and(|symbol| !symbol.is_fed)
    }

    #[inline]
    pub fn note(&mut self, event: &Event) {
        // An extra column is the gateway's own number, and says nothing of the feed.
        if let Some(Some(symbol)) = self.symbols.get_mut(self.shape.slot_of(event.symbol))
            && event.kind != Kind::Extra
        {
            symbol.is_fed = true;
        }
    }
}
