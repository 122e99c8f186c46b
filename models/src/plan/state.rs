//! What a stream remembers between ticks, and its form apart from any device or split.

use super::program::Plan;
use crate::Error;
use std::collections::BTreeMap;

/// One number in one worker's ring.
#[derive(Clone, Copy, Debug)]
pub struct Place {
    /// A position in [`Plan::rings`].
    pub ring: usize,
    /// The worker that keeps it.
    pub worker: usize,
    /// The ring's row.
    pub slot: usize,
    /// The column, among those that this worker keeps.
    pub column: usize,
}

/// One row of one worker's ring.
#[derive(Clone, Copy, Debug)]
pub struct Slot {
    /// A position in [`Plan::rings`].
    pub ring: usize,
    /// The worker that keeps it.
    pub worker: usize,
    /// The ring's row.
    pub slot: usize,
}

impl Slot {
    const fn at(self, column: usize) -> Place {
        Place { ring: self.ring, worker: self.worker, slot: self.slot, column }
    }
}

/// A stream's whole state. It follows the graph alone, so it moves between devices and outlives plans.
#[derive(Clone, Debug, PartialEq)]
pub struct State {
    /// The ticks taken so far.
    pub position: u64,
    /// `[slots, columns]` for each ring, in the order of the graph's operations, keys before values.
    /// A window has one, of its last ticks.
    pub rings: Vec<Vec<f32>>,
}

impl State {
    pub(super) fn require_rings(&self, expected: &[usize]) -> Result<(), Error> {
        let found: Vec<_> = self.rings.iter().map(Vec::len).collect();
        if found != expected {
            return Err(Error::Model(format!(
                "expected a state with rings of {expected:?} numbers, found {found:?}"
            )));
        }
        Ok(())
    }
}

impl Plan {
    /// Collects a device's rings through `read`, which fills a slot's numbers. A ring that all workers repeat
    /// is read from the first.
    pub fn save_slots(&self, position: u64, mut read: impl FnMut(Slot, &mut [f32])) -> State {
        let mut rings: Vec<_> = self.owners.iter().map(|owner| vec![0.0; owner.rows * owner.width]).collect();
        for (index, (ring, saved)) in self.rings.iter().zip(self.saved_rings()).enumerate() {
            let mut numbers = vec![0.0; ring.width()];
            for (worker, columns) in ring.columns.0.iter().enumerate() {
                for (slot, row) in
                    rings[saved].chunks_mut(ring.owner.width).take(filled(position)).enumerate()
                {
                    read(Slot { ring: index, worker, slot }, &mut numbers);
                    columns.iter().zip(&numbers).for_each(|(&column, &number)| row[column] = number);
                }
            }
        }
        State { position, rings }
    }

    /// Fills a device's rings through `write`, which is not called if the state does not fit.
    pub fn restore_slots(&self, state: &State, mut write: impl FnMut(Slot, &[f32])) -> Result<(), Error> {
        state.require_rings(&self.owners.iter().map(|owner| owner.rows * owner.width).collect::<Vec<_>>())?;
        let mut numbers = Vec::new();
        for (index, (ring, saved)) in self.rings.iter().zip(self.saved_rings()).enumerate() {
            for worker in 0..ring.workers {
                let rows = state.rings[saved].chunks(ring.owner.width).take(filled(state.position));
                for (slot, row) in rows.enumerate() {
                    numbers.clear();
                    numbers.extend(ring.columns.of(worker).iter().map(|&column| row[column]));
                    write(Slot { ring: index, worker, slot }, &numbers);
                }
            }
        }
        Ok(())
    }

    /// As [`Self::save_slots`], a number at a time.
    pub fn save(&self, position: u64, mut read: impl FnMut(Place) -> f32) -> State {
        self.save_slots(position, |slot, numbers| {
            numbers.iter_mut().enumerate().for_each(|(column, number)| *number = read(slot.at(column)));
        })
    }

    /// As [`Self::restore_slots`], a number at a time.
    pub fn restore(&self, state: &State, mut write: impl FnMut(Place, f32)) -> Result<(), Error> {
        self.restore_slots(state, |slot, numbers| {
            numbers.iter().enumerate().for_each(|(column, &number)| write(slot.at(column), number));
        })
    }

    /// Where each of the plan's rings is in a [`State`].
    fn saved_rings(&self) -> Vec<usize> {
        let saved: BTreeMap<_, _> = self.owners.iter().zip(0..).collect();
        self.rings.iter().map(|ring| saved[&ring.owner]).collect()
    }
}

/// The most slots of a ring that ticks have written.
fn filled(position: u64) -> usize {
    position.try_into().unwrap_or(usize::MAX)
}
