//! One recipe's streams of rows: which slot belongs to which, and starting them afresh.

use std::ops::Range;

use super::draft::Draft;
use super::layout::Layout;
use super::memory::Memory;
use super::recipe::Recipe;
use crate::limits::MarketError;
use crate::memory::{addresses, prefault, reserve};

/// One recipe's rows for many symbols. Nothing allocates after [`Features::new`], except to
/// [`save`](Self::save) a state.
///
/// Several, with different recipes, can read the updates of one [`Market`](crate::Market).
pub struct Features {
    pub(super) recipe: Recipe,
    pub(super) layout: Layout,
    pub(super) memory: Memory,
    slot_limit: usize,
    /// For a basket: each slot's place in it, and each member's slot.
    members: Vec<Option<u32>>,
    pub(super) member_slots: Vec<Option<u32>>,
    pub(super) draft: Draft,
    /// One symbol's values before scaling, in float64: float32 cannot tell cents apart at 150,000.
    pub(super) unscaled: Vec<f64>,
}

impl Features {
    /// Has room for the symbol slots below `slots`.
    pub fn new(recipe: &Recipe, slots: usize) -> Result<Self, MarketError> {
        let layout = Layout::new(recipe);
        let member_count = recipe.basket().len();
        let mut memory = Memory::new(layout.strides, if layout.is_basket { member_count } else { slots })?;
        memory.open(member_count);
        Ok(Self {
            recipe: recipe.clone(),
            memory,
            slot_limit: slots,
            members: reserve(if layout.is_basket { slots } else { 0 }, "symbols")?,
            member_slots: vec![None; member_count],
            draft: Draft::new(&layout),
            unscaled: vec![0.0; layout.width],
            layout,
        })
    }

    /// The recipe whose rows these are.
    pub fn recipe(&self) -> &Recipe {
        &self.recipe
    }

    /// Touches all reserved memory, so that no later tick waits for a page fault.
    pub fn prefault(&mut self) {
        self.memory.prefault();
        prefault(&mut self.members);
        std::hint::black_box(&mut self.draft.decayed).fill(0.0);
        std::hint::black_box(&mut self.unscaled).fill(0.0);
    }

    /// The addresses that a tick writes, apart from this value itself. They never change.
    pub fn memory(&self) -> impl Iterator<Item = Range<usize>> {
        self.memory.addresses().into_iter().chain([
            addresses(&self.members),
            addresses(&self.member_slots),
            addresses(&self.draft.moments),
            addresses(&self.draft.decayed),
            addresses(&self.draft.flows),
            addresses(&self.unscaled),
        ])
    }

    /// Starts a slot afresh, for a symbol that is this [member](Recipe::member) of the basket. Without a
    /// basket, a slot that has never been used needs no call.
    ///
    /// # Panics
    /// If the slot is beyond those given to [`Features::new`], or the member beyond the basket.
    pub fn add_symbol(&mut self, slot: u32, member: Option<usize>) {
        self.remove_symbol(slot);
        let Some(member) = member.filter(|_| self.layout.is_basket) else { return };
        if let Some(earlier_slot) = self.member_slots[member] {
            self.remove_symbol(earlier_slot);
        }
        self.check_slot(slot);
        self.members.resize(self.members.len().max(slot as usize + 1), None);
        self.members[slot as usize] = Some(member as u32);
        self.member_slots[member] = Some(slot);
    }

    /// Forgets all about a slot. A basket that loses a member starts afresh once it has another.
    pub fn remove_symbol(&mut self, slot: u32) {
        let Some(place) = self.open_place(slot) else { return };
        let had_rows = self.memory.histories.items[place].rows > 0;
        if self.layout.is_basket {
            self.members[slot as usize] = None;
            self.member_slots[place] = None;
            let is_restart = had_rows || self.memory.histories.items[0].restarted;
            self.memory.clear(place);
            self.reset_places(place, is_restart);
        } else {
            self.memory.clear(place);
        }
    }

    /// The stream that a slot's rows belong to. `None` for a symbol that is not in the basket.
    #[inline]
    pub fn stream_of(&self, slot: u32) -> Option<u32> {
        if self.layout.is_basket { self.member_of(slot).map(|_| 0) } else { Some(slot) }
    }

    /// Every stream is below this.
    pub fn streams(&self) -> usize {
        if self.layout.is_basket { 1 } else { self.slot_limit }
    }

    /// The rows that a slot's stream has had since its start or its last reset.
    pub fn rows(&self, slot: u32) -> u64 {
        let place = if self.layout.is_basket { self.member_of(slot) } else { Some(slot as usize) };
        place.and_then(|place| self.memory.histories.items.get(place)).map_or(0, |history| history.rows)
    }

    /// Forgets the past rows of a slot's stream: moving scalers, flows, decays and the count for sampling.
    pub fn reset(&mut self, slot: u32) {
        if let Some(place) = self.open_place(slot) {
            self.reset_places(place, false);
        }
    }

    /// Forgets the past of the stream that has this place. After a restart, its next row resets the model.
    #[cold]
    pub(super) fn reset_places(&mut self, place: usize, is_restart: bool) {
        for place in self.places_with(place) {
            self.memory.reset(place);
            self.memory.histories.items[place].restarted = is_restart;
        }
    }

    /// The places of all symbols that share their rows with this one.
    #[inline]
    pub(super) fn places_with(&self, place: usize) -> Range<usize> {
        if self.layout.is_basket { 0..self.layout.symbols_in_row } else { place..place + 1 }
    }

    #[inline]
    fn member_of(&self, slot: u32) -> Option<usize> {
        self.members.get(slot as usize).copied().flatten().map(|member| member as usize)
    }

    /// A slot's place in the memory. `None` for a symbol that is not in the basket.
    #[inline]
    pub(super) fn open_place(&mut self, slot: u32) -> Option<usize> {
        if self.layout.is_basket {
            return self.member_of(slot);
        }
        if slot as usize >= self.memory.open_symbols() {
            self.open_slots_up_to(slot);
        }
        Some(slot as usize)
    }

    #[cold]
    fn open_slots_up_to(&mut self, slot: u32) {
        self.check_slot(slot);
        self.memory.open(slot as usize + 1);
    }

    fn check_slot(&self, slot: u32) {
        assert!((slot as usize) < self.slot_limit, "slot {slot} is beyond the {} reserved", self.slot_limit);
    }
}
