//! The streams that send the best levels whole. The deepest is the book, unless the recording has full depth.
//!
//! A recording's first lines may be of any of its streams, so these wait a little to see what else it has.

use super::listing::name_in;
use super::message::Decoded;
use super::sync::{Levels, Market, push_levels};
use crate::Event;
use crate::decode::account::Item;
use crate::files::sink::Sink;

/// Depth streams send at least once a second while a book changes.
const PATIENCE_NS: i64 = 3_000_000_000;
const PATIENCE_MESSAGES: usize = 10_000;
const FULL_DEPTH: usize = usize::MAX;
const SHALLOWER: &str = "of a stream with fewer levels than another";

pub struct Top {
    pub name: String,
    pub market: Market,
    pub time_ns: i64,
    /// That of its stream.
    pub depth: usize,
    pub levels: Levels,
}

#[derive(Default)]
pub struct Tops {
    /// The depth of the deepest stream so far.
    deepest: usize,
    is_decided: bool,
    waiting: Vec<Top>,
}

impl Tops {
    /// Whether a message of this depth could be used. If not, it is entered in the account.
    pub fn admits(&self, depth: usize, levels_needed: usize, label: &str, sink: &mut Sink) -> bool {
        let reason = match depth {
            _ if depth < self.deepest => SHALLOWER,
            _ if depth < levels_needed => "with fewer levels than the features need",
            _ => return true,
        };
        sink.account.pass_over(Item::Message, reason, label);
        false
    }

    pub fn take(&mut self, top: Top, sink: &mut Sink) -> Decoded<()> {
        self.deepen(top.depth, sink);
        let waited_ns = self.waiting.first().map_or(0, |first| top.time_ns.saturating_sub(first.time_ns));
        self.waiting.push(top);
        if self.is_decided || waited_ns >= PATIENCE_NS || self.waiting.len() >= PATIENCE_MESSAGES {
            self.decide(sink)?;
        }
        Ok(())
    }

    /// The recording has snapshots or diffs.
    #[inline]
    pub fn give_way(&mut self, sink: &mut Sink) {
        self.deepen(FULL_DEPTH, sink);
    }

    /// Takes the deepest stream so far as the book.
    pub fn decide(&mut self, sink: &mut Sink) -> Decoded<()> {
        self.is_decided = true;
        for Top { name, market, time_ns, levels, .. } in self.waiting.drain(..) {
            let full_name = name_in(&name, market, sink);
            if let Some(symbol) = sink.symbols.qualified_slot(name.as_bytes(), &full_name)? {
                sink.events.push(Event::clear(symbol, time_ns).more());
                push_levels(&levels, symbol, time_ns, &mut sink.events);
            }
        }
        Ok(())
    }

    #[inline]
    fn deepen(&mut self, depth: usize, sink: &mut Sink) {
        if depth > self.deepest {
            self.deepest = depth;
            sink.account.pass_over_many(self.waiting.len() as u64, Item::Message, SHALLOWER, b"");
            self.waiting.clear();
        }
    }
}
