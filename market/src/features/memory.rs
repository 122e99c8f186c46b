//! What one recipe remembers of many symbols. A symbol's place here is its slot, or its place in the basket.

use std::ops::Range;

use super::activity::{Activity, Totals};
use super::history::History;
use super::layout::{Layout, Strides};
use super::scaling::Moments;
use super::top::Top;
use crate::book::Level;
use crate::limits::MarketError;
use crate::memory::{addresses, prefault, reserve};

/// `stride` items for each symbol.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct PerSymbol<T> {
    pub items: Vec<T>,
    pub stride: usize,
}

impl<T: Copy + Default> PerSymbol<T> {
    fn new(symbols: usize, stride: usize) -> Result<Self, MarketError> {
        Ok(Self { items: reserve(symbols.saturating_mul(stride), "values of feature state")?, stride })
    }

    #[inline]
    pub fn of(&self, place: usize) -> &[T] {
        &self.items[place * self.stride..][..self.stride]
    }

    #[inline]
    pub fn of_mut(&mut self, place: usize) -> &mut [T] {
        &mut self.items[place * self.stride..][..self.stride]
    }

    fn open(&mut self, symbols: usize) {
        self.items.resize(symbols * self.stride, T::default());
    }

    fn clear(&mut self, place: usize) {
        self.of_mut(place).fill(T::default());
    }

    fn copy(&mut self, place: usize, other: &Self, other_place: usize) {
        self.of_mut(place).copy_from_slice(other.of(other_place));
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Memory {
    pub histories: PerSymbol<History>,
    pub moments: PerSymbol<Moments>,
    /// Prices and sizes of the levels that sampling watches, as of the previous row, bids first.
    pub watched: PerSymbol<(i64, f64)>,
    pub activities: PerSymbol<Activity>,
    /// For each level, its order flow since the previous row.
    pub level_flows: PerSymbol<f64>,
    pub decayed: PerSymbol<f64>,
    /// The top of the book at the latest usable tick, bids first. A basket's row is made from these, since
    /// another member's own book may be in the middle of a venue event.
    pub kept_levels: PerSymbol<Level>,
}

/// Repeats the statement for each field of a [`Memory`].
macro_rules! for_each_field {
    ($each:ident) => {
        $each!(histories);
        $each!(moments);
        $each!(watched);
        $each!(activities);
        $each!(level_flows);
        $each!(decayed);
        $each!(kept_levels);
    };
}

impl Memory {
    /// Has room for this many symbols, none of which is open yet.
    pub fn new(strides: Strides, symbols: usize) -> Result<Self, MarketError> {
        Ok(Self {
            histories: PerSymbol::new(symbols, 1)?,
            moments: PerSymbol::new(symbols, strides.moments)?,
            watched: PerSymbol::new(symbols, strides.watched)?,
            activities: PerSymbol::new(symbols, strides.activities)?,
            level_flows: PerSymbol::new(symbols, strides.level_flows)?,
            decayed: PerSymbol::new(symbols, strides.decayed)?,
            kept_levels: PerSymbol::new(symbols, strides.kept_levels)?,
        })
    }

    #[inline]
    pub fn open_symbols(&self) -> usize {
        self.histories.items.len()
    }

    pub fn open(&mut self, symbols: usize) {
        macro_rules! open {
            ($field:ident) => {
                self.$field.open(symbols)
            };
        }
        for_each_field!(open);
    }

    pub fn prefault(&mut self) {
        macro_rules! touch {
            ($field:ident) => {
                prefault(&mut self.$field.items)
            };
        }
        for_each_field!(touch);
    }

    pub fn addresses(&self) -> Vec<Range<usize>> {
        let mut ranges = Vec::new();
        macro_rules! list {
            ($field:ident) => {
                ranges.extend([addresses(&self.$field.items)])
            };
        }
        for_each_field!(list);
        ranges
    }

    /// Whether each symbol has as many items of each kind here as in `other`, which holds this many symbols.
    pub fn fits(&self, other: &Self, symbols: usize) -> bool {
        let mut fits = true;
        macro_rules! compare {
            ($field:ident) => {
                fits &= other.$field.items.len() == symbols * self.$field.stride
            };
        }
        for_each_field!(compare);
        fits
    }

    /// Makes the symbols at `places` as those of `other` from `other_start` on are.
    pub fn copy(&mut self, places: Range<usize>, other: &Self, other_start: usize) {
        for (place, other_place) in places.zip(other_start..) {
            macro_rules! copy {
                ($field:ident) => {
                    self.$field.copy(place, &other.$field, other_place)
                };
            }
            for_each_field!(copy);
        }
    }

    /// Makes a symbol as new.
    pub fn clear(&mut self, place: usize) {
        macro_rules! clear {
            ($field:ident) => {
                self.$field.clear(place)
            };
        }
        for_each_field!(clear);
    }

    /// Forgets a symbol's past, but not the levels that it has now.
    pub fn reset(&mut self, place: usize) {
        self.histories.clear(place);
        self.moments.clear(place);
        self.watched.clear(place);
        self.level_flows.clear(place);
        self.decayed.clear(place);
        self.activities.of_mut(place).iter_mut().for_each(Activity::reset);
    }

    /// Keeps the top of a usable tick's book, and adds each level's order flow since the tick before.
    #[inline]
    pub fn keep_levels(&mut self, layout: &Layout, place: usize, [bids, asks]: [&mut [Level]; 2]) {
        let depth = self.kept_levels.stride / 2;
        if layout.keeps_logarithms {
            bids.iter_mut()
                .take(depth)
                .chain(asks.iter_mut().take(depth))
                .for_each(|level| _ = level.log_size());
        }
        // An absent level is infinitely far away, and empty.
        let no_bid = Level::new(i64::MIN, 0.0, 0);
        let no_ask = Level::new(i64::MAX, 0.0, 0);
        let (kept_bids, kept_asks) = self.kept_levels.of_mut(place).split_at_mut(depth);
        let flows = self.level_flows.of_mut(place);
        for (at, flow) in flows.iter_mut().enumerate() {
            let now = Top::of(bids.get(at).unwrap_or(&no_bid), asks.get(at).unwrap_or(&no_ask));
            *flow += now.flow_since(&Top::of(&kept_bids[at], &kept_asks[at]));
        }
        let counts = [keep_side(kept_bids, bids, no_bid), keep_side(kept_asks, asks, no_ask)];
        self.activities.items[place].kept_counts = counts;
    }

    /// Drops a symbol's sums since the previous row.
    #[inline]
    pub fn clear_flows(&mut self, place: usize) {
        self.activities.items[place].totals = Totals::default();
        self.level_flows.clear(place);
    }

    /// Drops the sums that no float32 can hold. They wait for a row, and would keep every row invalid.
    #[cold]
    pub fn drop_overflow(&mut self, place: usize) {
        let totals = &mut self.activities.items[place].totals;
        let skipped_flow = &mut self.histories.items[place].skipped_flow;
        let sums = [&mut totals.trade_flow, &mut totals.trade_volume, &mut totals.add_flow];
        let sums = sums.into_iter().chain([&mut totals.cancel_flow, skipped_flow]);
        for sum in sums.chain(self.level_flows.of_mut(place)).filter(|sum| !(**sum as f32).is_finite()) {
            *sum = 0.0;
        }
    }
}

/// Gives the number of levels that are not `absent`.
#[inline(always)]
fn keep_side(kept: &mut [Level], side: &[Level], absent: Level) -> usize {
    let count = side.len().min(kept.len());
    kept[..count].copy_from_slice(&side[..count]);
    kept[count..].fill(absent);
    count
}

/// The bids and the asks among a symbol's kept levels.
#[inline]
pub(super) fn kept_sides<'a>(kept: &'a mut [Level], activity: &Activity) -> [&'a mut [Level]; 2] {
    let (bids, asks) = kept.split_at_mut(kept.len() / 2);
    let [bid_count, ask_count] = activity.kept_counts;
    [&mut bids[..bid_count], &mut asks[..ask_count]]
}
