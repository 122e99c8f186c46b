//! Binance's rules for joining depth updates to a snapshot, and for noticing that some were lost.

use std::collections::VecDeque;

use crate::decode::account::Item;
use crate::decode::levels::WITHOUT_SNAPSHOT;
use crate::files::sink::Sink;
use crate::{Event, Kind, Side, is_new_day};

/// Levels kept for one symbol while it waits for a snapshot. The oldest updates go first, as it will cover them.
const MAX_WAITING_LEVELS: usize = 1 << 18;
/// The depths of the streams that send the best levels whole. The first is also the least that a snapshot is cut to.
pub const PARTIAL_DEPTHS: [usize; 3] = [5, 10, 20];
const STALE: &str = "whose changes the book had already";

pub type Levels = Vec<(Side, i64, f64)>;

/// Each has its own book of a symbol, and its own ids.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Market {
    Spot,
    Futures,
}

pub struct Update {
    /// The ids of its first and last change: `U` and `u`.
    pub first: u64,
    pub last: u64,
    /// The `u` of the update before it, which only futures state.
    pub previous: Option<u64>,
    pub levels: Levels,
}

impl Update {
    pub fn market(&self) -> Market {
        if self.previous.is_some() { Market::Futures } else { Market::Spot }
    }
}

pub struct Snapshot {
    pub last: u64,
    pub likely_market: Market,
    pub levels: Levels,
}

impl Snapshot {
    fn prices(&self, side: Side) -> impl Iterator<Item = i64> {
        self.levels.iter().filter(move |level| level.0 == side).map(|&(_, price, _)| price)
    }

    /// The levels of its longer side.
    fn depth(&self) -> usize {
        self.prices(Side::Bid).count().max(self.prices(Side::Ask).count())
    }

    /// The deepest price of each side that may have been cut. A snapshot does not say what limit was asked for,
    /// so only a side that is shorter than the other, or than any limit, is sure to be whole.
    fn cuts(&self) -> impl Iterator<Item = (Side, i64)> {
        let depth = self.depth().max(PARTIAL_DEPTHS[0]);
        let deepest = [(Side::Bid, self.prices(Side::Bid).min()), (Side::Ask, self.prices(Side::Ask).max())];
        let cut = deepest.into_iter().filter(move |&(side, _)| self.prices(side).count() == depth);
        cut.filter_map(|(side, price)| Some((side, price?)))
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    #[default]
    NoSnapshot,
    /// The book is a snapshot with this id.
    AtSnapshot(u64),
    /// The book includes all changes up to this id.
    Following(u64),
    Gap,
}

pub struct Book {
    symbol: u32,
    state: State,
    /// The depth of the snapshot that it started from.
    depth: usize,
    /// Of the last message that was not stale.
    time_ns: i64,
    waiting: VecDeque<Update>,
    waiting_levels: usize,
}

impl Book {
    pub fn new(symbol: u32) -> Self {
        Self {
            symbol,
            state: State::NoSnapshot,
            depth: 0,
            time_ns: i64::MIN,
            waiting: VecDeque::new(),
            waiting_levels: 0,
        }
    }

    pub fn update(&mut self, update: Update, time_ns: i64, sink: &mut Sink) {
        let (stale, joins) = match (self.state, update.previous) {
            (State::NoSnapshot | State::Gap, _) => (false, false),
            (State::AtSnapshot(id) | State::Following(id), None) => {
                (update.last <= id, update.first <= id.saturating_add(1))
            }
            (State::AtSnapshot(id), Some(previous)) => {
                (update.last < id, update.first <= id || previous == id)
            }
            (State::Following(id), Some(previous)) => (update.last <= id, previous == id),
        };
        let goes_back = is_new_day(self.time_ns, time_ns);
        if stale {
            // It may be the start of an earlier recording, whose snapshot is yet to come.
            return if goes_back { self.wait(update, sink) } else { self.pass_over(1, STALE, sink) };
        }
        self.time_ns = time_ns;
        if goes_back || self.id().is_some() {
            self.drop_waiting(sink);
        }
        if joins {
            self.state = State::Following(update.last);
            return push_levels(&update.levels, self.symbol, time_ns, &mut sink.events);
        }
        if self.state != State::NoSnapshot {
            self.state = State::Gap;
            sink.events.push(Event::new(Kind::Gap, self.symbol, time_ns));
        }
        self.wait(update, sink);
    }

    /// Updates that were waiting for the snapshot take its time, as that is when they could be known.
    pub fn snapshot(&mut self, snapshot: &Snapshot, time_ns: i64, sink: &mut Sink) {
        let depth = snapshot.depth();
        if is_new_day(self.time_ns, time_ns) {
            if self.waiting.front().is_some_and(|update| update.first > snapshot.last.saturating_add(1)) {
                self.drop_waiting(sink);
            }
        } else if self.id().is_some() && depth < self.depth && PARTIAL_DEPTHS.contains(&depth) {
            return self.pass_over(1, "with only the best levels of a book that is known deeper", sink);
        } else if self.id().is_some_and(|id| snapshot.last < id) {
            return self.pass_over(1, STALE, sink);
        }
        self.state = State::AtSnapshot(snapshot.last);
        self.depth = depth;
        self.time_ns = time_ns;
        sink.events.push(Event::clear(self.symbol, time_ns).more());
        let cuts =
            snapshot.cuts().map(|(side, price)| Event::known_to(self.symbol, time_ns, side, price).more());
        sink.events.extend(cuts);
        push_levels(&snapshot.levels, self.symbol, time_ns, &mut sink.events);
        self.waiting_levels = 0;
        for update in std::mem::take(&mut self.waiting) {
            self.update(update, time_ns, sink);
        }
    }

    /// Gives up the updates that wait, and tells whether the book has never had a snapshot.
    pub fn drop_waiting(&mut self, sink: &mut Sink) -> bool {
        let reason = if self.id().is_some() { STALE } else { WITHOUT_SNAPSHOT };
        if !self.waiting.is_empty() {
            self.pass_over(self.waiting.len(), reason, sink);
            self.waiting.clear();
            self.waiting_levels = 0;
        }
        self.state == State::NoSnapshot
    }

    /// The id up to which the book is right, if it is.
    fn id(&self) -> Option<u64> {
        match self.state {
            State::AtSnapshot(id) | State::Following(id) => Some(id),
            State::NoSnapshot | State::Gap => None,
        }
    }

    fn wait(&mut self, update: Update, sink: &mut Sink) {
        self.waiting_levels += 1 + update.levels.len();
        self.waiting.push_back(update);
        while self.waiting_levels > MAX_WAITING_LEVELS
            && let Some(oldest) = self.waiting.pop_front()
        {
            self.waiting_levels -= 1 + oldest.levels.len();
            self.pass_over(1, WITHOUT_SNAPSHOT, sink);
        }
    }

    fn pass_over(&self, count: usize, reason: &'static str, sink: &mut Sink) {
        let name = sink.symbols.names[self.symbol as usize].as_bytes();
        sink.account.pass_over_many(count as u64, Item::Message, reason, name);
    }
}

/// Adds the levels, and the event that makes them a tick.
pub fn push_levels(levels: &Levels, symbol: u32, time_ns: i64, events: &mut Vec<Event>) {
    events.extend(
        levels.iter().map(|&(side, price, size)| Event::level(symbol, time_ns, side, price, size).more()),
    );
    events.push(Event::new(Kind::Nothing, symbol, time_ns));
}
