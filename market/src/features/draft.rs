//! Writing one symbol's part of a row, before it is known whether the row will be used.

use super::book_columns::{self, Value};
use super::flow_columns::{self, Sources};
use super::layout::Layout;
use super::memory::{Memory, kept_sides};
use super::recipe::MAX_DECAYS;
use super::scaling::Moments;
use super::top::Mid;
use crate::market::Tick;

/// What a drafted row would leave behind, for each of its symbols in turn.
pub(super) struct Draft {
    pub moments: Vec<Moments>,
    pub decayed: Vec<f64>,
    /// Of the symbol that is being drafted.
    pub flows: Vec<f64>,
    /// For each half-life, the share that is left since the previous row.
    pub factors: [f64; MAX_DECAYS],
}

impl Draft {
    pub fn new(layout: &Layout) -> Self {
        Self {
            moments: vec![Moments::default(); layout.strides.moments * layout.symbols_in_row],
            decayed: vec![0.0; layout.strides.decayed * layout.symbols_in_row],
            flows: vec![0.0; layout.flow_starts.len()],
            factors: [1.0; MAX_DECAYS],
        }
    }
}

/// Writes one symbol's values, before scaling.
pub(super) struct Filler<'a> {
    pub layout: &'a Layout,
    pub memory: &'a mut Memory,
    pub draft: &'a mut Draft,
    /// Which of the row's symbols it is.
    pub part: usize,
    pub place: usize,
    /// The slot of a basket's member, whose book is read from its kept levels.
    pub member_slot: Option<u32>,
}

impl Filler<'_> {
    #[inline(always)]
    pub fn fill<const ACTIVITY: bool, T: Value>(&mut self, tick: &mut Tick<'_>, values: &mut [T]) {
        let Self { layout, part, place, member_slot, .. } = *self;
        let Memory { histories, activities, level_flows, decayed, kept_levels, .. } = self.memory;
        let history = &histories.items[place];
        let time_ns = tick.time_ns;
        if !ACTIVITY {
            let sides = tick.sides_mut();
            return book_columns::fill(layout, history, time_ns, &Mid::of(&sides), sides, values);
        }
        let extras = tick.extras_of(member_slot.unwrap_or(tick.symbol), &layout.extra_ids);
        for (value, extra) in values[layout.width - layout.extra_ids.len()..].iter_mut().zip(extras) {
            *value = T::of(extra);
        }
        let activity = &activities.items[place];
        let sides = match member_slot {
            Some(_) => kept_sides(kept_levels.of_mut(place), activity),
            None => tick.sides_mut(),
        };
        let mid = Mid::of(&sides);
        let sources = Sources {
            mid: &mid,
            history,
            activity,
            level_flows: level_flows.of(place),
            decayed: decayed.of(place),
            factors: &self.draft.factors[..layout.decay_rates.len()],
        };
        let now_decayed = &mut self.draft.decayed[part * decayed.stride..];
        book_columns::fill(layout, history, time_ns, &mid, sides, values);
        flow_columns::fill(layout, sources, &mut self.draft.flows, now_decayed, values);
    }
}
