//! The one way from a market's updates to a model's rows, for replay, Python and the engine.
//!
//! A tick goes through three steps. Its symbol takes it in. Then a row is drafted, which changes nothing that
//! is remembered. Only if the row is finite, and sampling wants it, is it recorded. A basket's members each
//! have the memory of a lone symbol, and draft and record their parts of the row together.

use std::ops::Range;

use super::book_columns;
use super::draft::Filler;
use super::flow_columns;
use super::memory::kept_sides;
use super::recipe::{Every, Sampling, Scaling};
use super::scaling::{scale_fixed, scale_moving};
use super::streams::Features;
use super::top::Top;
use crate::book::Level;
use crate::market::{Tick, Update};
use crate::status::Status;
use crate::vectors::{all_finite, with_wide_vectors};

/// What a tick means for a model.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Outcome {
    /// The sequence of rows that this one belongs to: the symbol's slot, or 0 for a basket.
    pub stream: u32,
    /// The tick's status, which for a basket is the worst of its members', or else `Invalid` or `Skipped`.
    /// Whoever runs the model takes `status.max(Status::Warming)` while it warms up.
    pub status: Status,
    /// The model must forget its history before it reads the row.
    pub reset_model: bool,
}

impl Features {
    /// Takes a market's next update; it must see every one. For a tick, tells what it means, and writes `row`
    /// if the status reaches the model. The market is left as it was, but for logarithms cached in its book.
    ///
    /// # Panics
    /// If the slot is beyond those given to [`Features::new`], or a tick's `row` is not the recipe's width.
    #[inline(always)]
    pub fn apply(&mut self, update: &mut Update<'_>, row: &mut [f32]) -> Option<Outcome> {
        if self.layout.reads_messages {
            self.note_messages(update);
        }
        update.is_tick().then(|| self.take_tick(&mut update.tick.reborrow(), row))
    }

    #[inline(always)]
    fn note_messages(&mut self, update: &Update<'_>) {
        if let Some(place) = self.open_place(update.tick.symbol) {
            let activity = &mut self.memory.activities.items[place];
            update.for_each_message(|message| activity.note(message, self.layout.levels));
        }
    }

    #[inline]
    fn take_tick(&mut self, tick: &mut Tick<'_>, row: &mut [f32]) -> Outcome {
        let stream = if self.layout.is_basket { 0 } else { tick.symbol };
        let made = match self.open_place(tick.symbol) {
            None => Err(Status::Skipped),
            Some(place) if self.layout.has_activity() => with_wide_vectors(
                #[inline(always)]
                || self.make_row::<true>(place, tick, row),
            ),
            Some(place) => with_wide_vectors(
                #[inline(always)]
                || self.make_row::<false>(place, tick, row),
            ),
        };
        let (status, reset_model) = made.unwrap_or_else(|status| (status, false));
        Outcome { stream, status, reset_model }
    }

    /// The row's status and whether it resets the model, or the status that says why there is no row. A
    /// recipe of plain book columns has no `ACTIVITY`, and its code is compiled without the rest.
    #[inline(always)]
    fn make_row<const ACTIVITY: bool>(
        &mut self,
        place: usize,
        tick: &mut Tick<'_>,
        row: &mut [f32],
    ) -> Result<(Status, bool), Status> {
        let is_basket = ACTIVITY && self.layout.is_basket;
        let places = if is_basket { self.places_with(place) } else { place..place + 1 };
        let mut status = tick.status_at(self.layout.levels_needed);
        let ends_silence = ACTIVITY && self.ends_silence(places.start, tick.time_ns);
        if status.reaches_model() && (tick.restarts || ends_silence) {
            self.reset_places(place, true);
            if is_basket {
                self.drop_old_books(tick, ends_silence);
            }
        }
        if ACTIVITY {
            self.take_in(place, places.start, tick, status);
        }
        if is_basket {
            status = self.worst_status(tick);
        }
        if !status.reaches_model() {
            return Err(status);
        }

        assert_eq!(
            row.len(),
            self.layout.width * places.len() + self.member_slots.len(),
            "the width of a row"
        );
        self.draft_row::<ACTIVITY>(places.clone(), tick, row);
        if !all_finite(row) {
            if ACTIVITY {
                places.for_each(|place| self.memory.drop_overflow(place));
            }
            return Err(Status::Invalid);
        }
        let book = tick.book();
        let top = Top::of(&book.bids[0], &book.asks[0]);
        if !self.is_sampled(place, places.start, tick) {
            self.memory.histories.items[place].add_flow(top);
            let ticks = &mut self.memory.histories.items[places.start].ticks;
            *ticks = ticks.wrapping_add(1);
            return Err(Status::Skipped);
        }
        let reset_model = self.memory.histories.items[places.start].restarted;
        self.record_row::<ACTIVITY>(places, top, tick.time_ns);
        Ok((status, reset_model))
    }

    #[inline]
    fn ends_silence(&self, first: usize, time_ns: i64) -> bool {
        let Some(silence) = &self.recipe.0.reset_after else { return false };
        let previous_ns = self.memory.activities.items[first].tick_time_ns;
        previous_ns.is_some_and(|previous_ns| time_ns.saturating_sub(previous_ns) >= silence.ns)
    }

    /// When one member begins a new day or ends a silence, the others have yet to, and their books are old.
    #[cold]
    fn drop_old_books(&mut self, tick: &Tick<'_>, ends_silence: bool) {
        for (slot, activity) in self.member_slots.iter().zip(&mut self.memory.activities.items) {
            if ends_silence || slot.is_some_and(|slot| tick.is_day_over_for(slot)) {
                activity.kept_status = None;
            }
        }
    }

    /// Remembers what a tick changes whether or not it becomes a row.
    #[inline(always)]
    fn take_in(&mut self, place: usize, first: usize, tick: &mut Tick<'_>, status: Status) {
        let activity = &mut self.memory.activities.items[place];
        activity.end_tick();
        if !status.reaches_model() {
            return;
        }
        activity.has_ticked = true;
        self.memory.activities.items[first].tick_time_ns = Some(tick.time_ns);
        if self.layout.strides.kept_levels > 0 {
            self.memory.activities.items[place].kept_status = Some(status);
            self.memory.keep_levels(&self.layout, place, tick.sides_mut());
        }
        if self.layout.is_basket {
            let book = tick.book();
            self.memory.histories.items[place].add_flow(Top::of(&book.bids[0], &book.asks[0]));
        }
    }

    /// A member that has had no usable tick has an empty book, as far as the basket knows. So has one whose
    /// last tick is a second or more later than this one, since its book would be from the future.
    fn worst_status(&self, tick: &Tick<'_>) -> Status {
        let members = self.member_slots.iter().zip(&self.memory.activities.items);
        let statuses = members.map(|(slot, activity)| {
            let slot = slot.filter(|&slot| slot == tick.symbol || !tick.is_day_over_for(slot));
            let in_market = slot.map_or(Status::OneSided, |slot| tick.status_of(slot));
            in_market.max(activity.kept_status.unwrap_or(Status::OneSided))
        });
        statuses.max().unwrap_or(Status::OneSided)
    }

    #[inline(always)]
    fn draft_row<const ACTIVITY: bool>(
        &mut self,
        places: Range<usize>,
        tick: &mut Tick<'_>,
        row: &mut [f32],
    ) {
        let Self { recipe, layout, memory, member_slots, draft, unscaled, .. } = self;
        let history = &memory.histories.items[places.start];
        let rows = history.rows;
        if ACTIVITY {
            flow_columns::decay_factors(layout, history.elapsed_ns(tick.time_ns), &mut draft.factors);
            if rows == 0 {
                places.clone().for_each(|place| memory.clear_flows(place));
            }
        }
        let (parts, flags) = row.split_at_mut(layout.width * places.len());
        for (part, place) in places.enumerate() {
            let start = part * layout.width;
            let values = &mut parts[start..start + layout.width];
            let slot = if ACTIVITY && layout.is_basket { member_slots[place] } else { None };
            let mut filler = Filler { layout, memory, draft, part, place, member_slot: slot };
            match &recipe.0.scaling {
                None => filler.fill::<ACTIVITY, _>(tick, values),
                Some(scaling) => {
                    filler.fill::<ACTIVITY, _>(tick, unscaled);
                    if let Scaling::Fixed { mean, std } = scaling {
                        scale_fixed(unscaled, &mean[start..], &std[start..], values);
                    } else {
                        // Equal weights until the moving ones are larger, so that the first row does not
                        // linger.
                        let weight = layout.moving_weight.max(1.0 / (rows as f64 + 1.0));
                        scale_moving(
                            unscaled,
                            memory.moments.of(place),
                            weight,
                            &mut draft.moments[start..],
                            values,
                        );
                    }
                }
            }
            if let Some(at) = layout.time_at {
                let pieces = book_columns::time_pieces(tick.time_ns);
                values[at..at + pieces.len()].copy_from_slice(&pieces);
            }
            if ACTIVITY && layout.is_basket {
                flags[part] = f32::from(memory.activities.items[place].has_ticked);
            }
        }
    }

    #[inline(always)]
    fn is_sampled(&mut self, place: usize, first: usize, tick: &Tick<'_>) -> bool {
        let history = &self.memory.histories.items[first];
        match &self.recipe.0.sampling {
            Sampling::All => true,
            Sampling::Every(Every::Ticks(nth)) => history.ticks.is_multiple_of(*nth),
            Sampling::Every(Every::Period(period)) => {
                let rest_of_period_ns = period.ns - history.row_time_ns.rem_euclid(period.ns);
                history.rows == 0 || history.elapsed_ns(tick.time_ns) >= rest_of_period_ns
            }
            Sampling::Changes(levels) => {
                let book = tick.book();
                let (watched_bids, watched_asks) = self.memory.watched.of_mut(place).split_at_mut(*levels);
                watch_levels(watched_bids, book.bids) | watch_levels(watched_asks, book.asks)
            }
        }
    }

    /// `own_top` is that of the symbol that ticked.
    #[inline(always)]
    fn record_row<const ACTIVITY: bool>(&mut self, places: Range<usize>, own_top: Top, time_ns: i64) {
        let Self { layout, memory, draft, .. } = self;
        let strides = layout.strides;
        for (part, place) in places.enumerate() {
            let mut top = own_top;
            if strides.moments > 0 {
                let drafted = &draft.moments[part * strides.moments..][..strides.moments];
                memory.moments.of_mut(place).copy_from_slice(drafted);
            }
            if ACTIVITY {
                memory.clear_flows(place);
                let activity = &mut memory.activities.items[place];
                activity.has_ticked = false;
                let drafted = &draft.decayed[part * strides.decayed..][..strides.decayed];
                memory.decayed.of_mut(place).copy_from_slice(drafted);
                if layout.is_basket {
                    let [bids, asks] = kept_sides(memory.kept_levels.of_mut(place), activity);
                    top = Top::of(&bids[0], &asks[0]);
                    // Only the member that ticked has been looked at by sampling.
                    let watched = memory.watched.of_mut(place);
                    let (watched_bids, watched_asks) = watched.split_at_mut(strides.watched / 2);
                    watch_levels(watched_bids, bids);
                    watch_levels(watched_asks, asks);
                }
            }
            memory.histories.items[place].record_row(top, time_ns);
        }
    }
}

/// Stores the top of a side, and tells whether it differs from what was stored.
fn watch_levels(stored: &mut [(i64, f64)], levels: &[Level]) -> bool {
    stored.iter_mut().enumerate().fold(false, |changed, (depth, stored)| {
        let now = levels.get(depth).map_or((0, 0.0), |level| (level.price, level.size));
        changed | (std::mem::replace(stored, now) != now)
    })
}
