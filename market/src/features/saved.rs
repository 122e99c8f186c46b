//! What a recipe remembers of one stream, apart from any market.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::activity::Activity;
use super::history::History;
use super::layout::Layout;
use super::memory::{Memory, PerSymbol};
use super::recipe::{Recipe, RecipeError};
use super::scaling::Moments;
use super::streams::Features;
use crate::book::Level;

/// A copy of what [`Features`] remembers of one symbol, or of a whole basket.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "Stored", into = "Stored")]
pub struct FeatureState(Memory);

/// A state in a file. The first three fields are all that a recipe of plain book columns has.
#[derive(Serialize, Deserialize)]
struct Stored {
    history: History,
    moments: Vec<Moments>,
    watched: Vec<(i64, f64)>,
    /// Of a basket's members after the first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    more_histories: Vec<History>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    activities: Vec<Activity>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    level_flows: Vec<f64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    decayed: Vec<f64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    kept_levels: Vec<Level>,
}

impl From<FeatureState> for Stored {
    fn from(FeatureState(mut memory): FeatureState) -> Self {
        Self {
            history: memory.histories.items.remove(0),
            moments: memory.moments.items,
            watched: memory.watched.items,
            more_histories: memory.histories.items,
            activities: memory.activities.items,
            level_flows: memory.level_flows.items,
            decayed: memory.decayed.items,
            kept_levels: memory.kept_levels.items,
        }
    }
}

impl From<Stored> for FeatureState {
    fn from(mut stored: Stored) -> Self {
        fn among<T>(symbols: usize, items: Vec<T>) -> PerSymbol<T> {
            PerSymbol { stride: items.len() / symbols, items }
        }
        stored.more_histories.insert(0, stored.history);
        let symbols = stored.more_histories.len();
        Self(Memory {
            histories: among(symbols, stored.more_histories),
            moments: among(symbols, stored.moments),
            watched: among(symbols, stored.watched),
            activities: among(symbols, stored.activities),
            level_flows: among(symbols, stored.level_flows),
            decayed: among(symbols, stored.decayed),
            kept_levels: among(symbols, stored.kept_levels),
        })
    }
}

impl FeatureState {
    /// The state of a stream that has had no tick, for [`Features::save_into`] to fill.
    pub fn new(recipe: &Recipe) -> Self {
        let layout = Layout::new(recipe);
        let mut memory =
            Memory::new(layout.strides, layout.symbols_in_row).expect("memory for one row's state");
        memory.open(layout.symbols_in_row);
        Self(memory)
    }

    /// The rows made since the start or the last reset.
    pub fn rows(&self) -> u64 {
        self.0.histories.items[0].rows
    }

    /// Whether each symbol that is said to have levels has them, on both sides.
    fn has_its_levels(&self) -> bool {
        let depths = 1..=self.0.kept_levels.stride / 2;
        let mut kept = self.0.activities.items.iter().filter(|activity| activity.kept_status.is_some());
        kept.all(|activity| activity.kept_counts.iter().all(|count| depths.contains(count)))
    }
}

impl Features {
    /// The state of a slot's stream. For a basket that is the whole basket's, whatever the slot.
    pub fn save(&mut self, slot: u32) -> FeatureState {
        let mut state = FeatureState::new(&self.recipe);
        self.save_into(slot, &mut state);
        state
    }

    /// Like [`save`](Self::save), with no allocation.
    ///
    /// # Panics
    /// If `state` was made for a recipe of another shape.
    pub fn save_into(&mut self, slot: u32, state: &mut FeatureState) {
        let places = self.open_stream(slot);
        state.0.copy(0..places.len(), &self.memory, places.start);
    }

    /// Puts back a state that was saved under the same recipe. A basket's members must have been added.
    pub fn restore(&mut self, slot: u32, state: &FeatureState) -> Result<(), RecipeError> {
        if !self.memory.fits(&state.0, self.layout.symbols_in_row) || !state.has_its_levels() {
            return Err(RecipeError("the saved state belongs to another recipe".into()));
        }
        let places = self.open_stream(slot);
        self.memory.copy(places, &state.0, 0);
        Ok(())
    }

    /// Makes a slot's stream as it is in `other`, with no allocation.
    ///
    /// # Panics
    /// If `other` has a recipe of another shape.
    pub fn copy_from(&mut self, other: &Self, slot: u32) {
        let places = self.open_stream(slot);
        if places.end <= other.memory.open_symbols() {
            self.memory.copy(places.clone(), &other.memory, places.start);
        } else {
            self.memory.clear(places.start);
        }
    }

    fn open_stream(&mut self, slot: u32) -> Range<usize> {
        let place = self.open_place(slot).unwrap_or(0);
        self.places_with(place)
    }
}
