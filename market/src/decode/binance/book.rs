//! Binance's rules for joining depth updates to a snapshot, and for noticing that some were lost.

use serde::{Deserialize, Serialize};

use super::backlog::{Backlog, PriceLevel, push_levels};
use crate::decode::levels::WITHOUT_SNAPSHOT;
use crate::decode::output::Output;
use crate::event::{Event, Kind, Side};
use crate::new_day::is_new_day;

/// Levels kept for one symbol while it waits for a snapshot. The oldest updates go first, as it will cover
/// them.
const MAX_WAITING_LEVELS: usize = 1 << 18;
/// The depths of the streams that send the best levels whole. The first is also the least that a snapshot is
/// cut to.
pub const PARTIAL_DEPTHS: [usize; 3] = [5, 10, 20];
const STALE: &str = "whose changes the book had already";

/// Each has its own book of a symbol, and its own ids.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum MarketKind {
    Spot,
    Futures,
}

impl MarketKind {
    pub fn name(self) -> &'static str {
        if self == Self::Spot { "spot" } else { "futures" }
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct DepthUpdate {
    /// The ids of its first and last change: `U` and `u`.
    pub first: u64,
    pub last: u64,
    /// The `u` of the update before it, which only futures state.
    pub previous: Option<u64>,
}

impl DepthUpdate {
    pub fn market(self) -> MarketKind {
        if self.previous.is_some() { MarketKind::Futures } else { MarketKind::Spot }
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct DepthSnapshot {
    pub last: u64,
    pub likely_market: MarketKind,
}

fn prices(levels: &[PriceLevel], side: Side) -> impl Iterator<Item = i64> {
    levels.iter().filter(move |level| level.is_bid == (side == Side::Bid)).map(|level| level.price)
}

/// The levels of a snapshot's longer side.
fn depth_of(levels: &[PriceLevel]) -> usize {
    prices(levels, Side::Bid).count().max(prices(levels, Side::Ask).count())
}

/// The deepest price of each side that may have been cut. A snapshot does not say what limit was asked for,
/// so only a side that is shorter than the other, or than any limit, is sure to be whole.
fn cuts(levels: &[PriceLevel]) -> impl Iterator<Item = (Side, i64)> {
    let depth = depth_of(levels).max(PARTIAL_DEPTHS[0]);
    let deepest =
        [(Side::Bid, prices(levels, Side::Bid).min()), (Side::Ask, prices(levels, Side::Ask).max())];
    let cut = deepest.into_iter().filter(move |&(side, _)| prices(levels, side).count() == depth);
    cut.filter_map(|(side, price)| Some((side, price?)))
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum State {
    NoSnapshot,
    /// The book is a snapshot with this id.
    AtSnapshot(u64),
    /// The book includes all changes up to this id.
    Following(u64),
    Gap,
}

#[derive(Serialize, Deserialize)]
pub struct DepthBook {
    symbol: u32,
    state: State,
    /// The depth of the snapshot that it started from.
    depth: usize,
    /// Of the last message that was not stale.
    time_ns: i64,
    waiting: Backlog<DepthUpdate>,
    /// Takes the place of `waiting` while that is worked off, since an update may have to wait again.
    #[serde(skip)]
    spare: Backlog<DepthUpdate>,
}

impl DepthBook {
    pub fn new(symbol: u32) -> Self {
        Self {
            symbol,
            state: State::NoSnapshot,
            depth: 0,
            time_ns: i64::MIN,
            waiting: Backlog::default(),
            spare: Backlog::default(),
        }
    }

    pub fn update(&mut self, update: DepthUpdate, levels: &[PriceLevel], time_ns: i64, output: &mut Output) {
        let (is_stale, joins) = match (self.state, update.previous) {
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
        if is_stale && goes_back {
            // It may be the start of an earlier recording, whose snapshot is yet to come.
            return self.wait(update, levels, output);
        }
        if is_stale {
            return output.pass_over_messages(1, STALE, self.symbol);
        }
        self.time_ns = time_ns;
        if goes_back || self.id().is_some() {
            self.drop_waiting(output);
        }
        if joins {
            self.state = State::Following(update.last);
            return push_levels(levels, self.symbol, time_ns, &mut output.events);
        }
        if self.has_started() {
            self.state = State::Gap;
            output.events.push(Event::new(Kind::Gap, self.symbol, time_ns));
        }
        self.wait(update, levels, output);
    }

    /// Updates that were waiting for the snapshot take its time, as that is when they could be known.
    pub fn snapshot(&mut self, last_id: u64, levels: &[PriceLevel], time_ns: i64, output: &mut Output) {
        let symbol = self.symbol;
        let depth = depth_of(levels);
        if is_new_day(self.time_ns, time_ns) {
            if self.waiting.oldest().is_some_and(|update| update.first > last_id.saturating_add(1)) {
                self.drop_waiting(output);
            }
        } else if self.id().is_some() && depth < self.depth && PARTIAL_DEPTHS.contains(&depth) {
            let reason = "with only the best levels of a book that is known deeper";
            return output.pass_over_messages(1, reason, symbol);
        } else if self.id().is_some_and(|id| last_id < id) {
            return output.pass_over_messages(1, STALE, symbol);
        }
        self.state = State::AtSnapshot(last_id);
        self.depth = depth;
        self.time_ns = time_ns;
        output.events.push(Event::clear(symbol, time_ns).more());
        output
            .events
            .extend(cuts(levels).map(|(side, price)| Event::known_to(symbol, time_ns, side, price).more()));
        push_levels(levels, symbol, time_ns, &mut output.events);

        let mut waited = std::mem::replace(&mut self.waiting, std::mem::take(&mut self.spare));
        waited.drain(|update, levels| self.update(update, levels, time_ns, output));
        self.spare = waited;
    }

    /// The symbol, and the earliest time that an event of it may have without seeming to begin a new day.
    /// `None` before the first snapshot.
    pub fn started(&self) -> Option<(u32, i64)> {
        self.has_started().then_some((self.symbol, self.time_ns))
    }

    pub fn has_started(&self) -> bool {
        self.state != State::NoSnapshot
    }

    /// The book is in a gap until the next snapshot.
    pub fn lose_messages(&mut self, output: &mut Output) {
        if self.has_started() {
            self.state = State::Gap;
            output.events.push(Event::new(Kind::Gap, self.symbol, self.time_ns));
        }
    }

    /// Gives up the updates that wait.
    #[inline]
    pub fn drop_waiting(&mut self, output: &mut Output) {
        if !self.waiting.is_empty() {
            let reason = if self.id().is_some() { STALE } else { WITHOUT_SNAPSHOT };
            output.pass_over_messages(self.waiting.len(), reason, self.symbol);
            self.waiting.clear();
        }
    }

    /// The id up to which the book is right, if it is.
    fn id(&self) -> Option<u64> {
        match self.state {
            State::AtSnapshot(id) | State::Following(id) => Some(id),
            State::NoSnapshot | State::Gap => None,
        }
    }

    fn wait(&mut self, update: DepthUpdate, levels: &[PriceLevel], output: &mut Output) {
        self.waiting.push(update, levels);
        while self.waiting.items() > MAX_WAITING_LEVELS {
            self.waiting.drop_oldest();
            output.pass_over_messages(1, WITHOUT_SNAPSHOT, self.symbol);
        }
    }
}
