//! Messages that wait, with their levels, in buffers that are used again.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use crate::event::{Event, Kind, Side};

/// The new size at one price.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct PriceLevel {
    pub is_bid: bool,
    pub price: i64,
    pub size: f64,
}

/// Adds the levels, and the event that makes them a tick.
#[inline]
pub fn push_levels(levels: &[PriceLevel], symbol: u32, time_ns: i64, events: &mut Vec<Event>) {
    events.extend(levels.iter().map(|level| {
        let side = if level.is_bid { Side::Bid } else { Side::Ask };
        Event::level(symbol, time_ns, side, level.price, level.size).more()
    }));
    events.push(Event::new(Kind::Nothing, symbol, time_ns));
}

#[derive(Serialize, Deserialize)]
pub struct Backlog<T> {
    /// Each with the count of its levels.
    messages: VecDeque<(T, usize)>,
    levels: VecDeque<PriceLevel>,
}

impl<T> Default for Backlog<T> {
    fn default() -> Self {
        Self { messages: VecDeque::new(), levels: VecDeque::new() }
    }
}

impl<T: Copy> Backlog<T> {
    pub fn len(&self) -> usize {
        self.messages.len()
    }

    pub fn is_empty(&self) -> bool {
        self.messages.is_empty()
    }

    /// The messages and their levels together, as a measure of the memory that they take.
    pub fn items(&self) -> usize {
        self.messages.len() + self.levels.len()
    }

    pub fn oldest(&self) -> Option<T> {
        self.messages.front().map(|&(message, _)| message)
    }

    pub fn push(&mut self, message: T, levels: &[PriceLevel]) {
        self.messages.push_back((message, levels.len()));
        self.levels.extend(levels);
    }

    pub fn drop_oldest(&mut self) {
        if let Some((_, count)) = self.messages.pop_front() {
            self.levels.drain(..count);
        }
    }

    pub fn clear(&mut self) {
        self.messages.clear();
        self.levels.clear();
    }

    /// Hands every message to `take`, the oldest first, and is then empty.
    pub fn drain(&mut self, mut take: impl FnMut(T, &[PriceLevel])) {
        let mut levels = &*self.levels.make_contiguous();
        for &(message, count) in &self.messages {
            let (own, later) = levels.split_at(count);
            take(message, own);
            levels = later;
        }
        self.clear();
    }
}
