//! Binance's rules for joining depth updates to a snapshot, and for noticing that some were lost.

use std::collections::VecDeque;

use crate::{Event, Kind, Side};

/// Levels kept for one symbol while it waits for a snapshot. The oldest updates go first, as it will cover them.
const MAX_WAITING_LEVELS: usize = 1 << 18;

pub type Levels = Vec<(Side, i64, f64)>;

pub struct Update {
    /// The ids of its first and last change: `U` and `u`.
    pub first: u64,
    pub last: u64,
    /// The `u` of the update before it, which only futures state.
    pub previous: Option<u64>,
    pub levels: Levels,
}

pub struct Snapshot {
    pub last: u64,
    pub levels: Levels,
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

#[derive(Default)]
pub struct Book {
    state: State,
    waiting: VecDeque<Update>,
    waiting_levels: usize,
}

/// The books by slot, and what is needed to tell whose a snapshot is: Binance's own name no symbol.
#[derive(Default)]
pub struct Books {
    by_slot: Vec<Book>,
    pub first_symbol: Option<String>,
    pub several_symbols: bool,
    pub used_unnamed_snapshot: bool,
    pub last_time_ns: i64,
}

impl Books {
    pub fn of(&mut self, slot: u32) -> &mut Book {
        self.by_slot.resize_with(self.by_slot.len().max(slot as usize + 1), Book::default);
        &mut self.by_slot[slot as usize]
    }

    /// Whether there were updates and none had a snapshot to start from.
    pub fn never_started(&self) -> bool {
        self.by_slot.iter().any(|book| !book.waiting.is_empty())
            && self.by_slot.iter().all(|book| book.state == State::NoSnapshot)
    }
}

impl Book {
    /// `tick` is the event that ends each tick, with the symbol and the time.
    pub fn update(&mut self, update: Update, tick: Event, events: &mut Vec<Event>) {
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
        if stale {
            return;
        }
        if joins {
            self.state = State::Following(update.last);
            return push_levels(&update.levels, tick, events);
        }
        if self.state != State::NoSnapshot {
            self.state = State::Gap;
            events.push(Event { kind: Kind::Gap, ..tick });
        }
        self.waiting_levels += 1 + update.levels.len();
        self.waiting.push_back(update);
        while self.waiting_levels > MAX_WAITING_LEVELS
            && let Some(oldest) = self.waiting.pop_front()
        {
            self.waiting_levels -= 1 + oldest.levels.len();
        }
    }

    /// Updates that were waiting for the snapshot take its time, as that is when they could be known.
    pub fn snapshot(&mut self, snapshot: &Snapshot, tick: Event, events: &mut Vec<Event>) {
        let covered = |update: &Update| {
            update.last < snapshot.last || update.previous.is_none() && update.last == snapshot.last
        };
        if matches!(self.state, State::AtSnapshot(id) | State::Following(id) if snapshot.last < id) {
            return;
        }
        self.state = State::AtSnapshot(snapshot.last);
        events.push(Event { kind: Kind::Clear, ..tick.more() });
        push_levels(&snapshot.levels, tick, events);
        self.waiting_levels = 0;
        for update in std::mem::take(&mut self.waiting).into_iter().filter(|update| !covered(update)) {
            self.update(update, tick, events);
        }
    }
}

fn push_levels(levels: &Levels, tick: Event, events: &mut Vec<Event>) {
    events.extend(
        levels
            .iter()
            .map(|&(side, price, size)| Event::level(tick.symbol, tick.time_ns, side, price, size).more()),
    );
    events.push(tick);
}
