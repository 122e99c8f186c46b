//! What a stream remembers between ticks, and its form apart from any device or split.

use super::program::Plan;
use super::ring::Ring;
use crate::Error;
use std::collections::BTreeMap;

/// One number in one worker's ring.
#[derive(Clone, Copy, Debug)]
pub struct Place {
    pub ring: usize,
    pub worker: usize,
    pub slot: usize,
    pub column: usize,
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
    /// Collects a device's rings through `read`. A ring that all workers repeat is read from the first.
    pub fn save(&self, position: u64, mut read: impl FnMut(Place) -> f32) -> State {
        let mut rings: Vec<_> = self.owners.iter().map(|owner| vec![0.0; owner.rows * owner.width]).collect();
        self.visit(position, |ring| ring.columns.0.len(), |place, ring, at| rings[ring][at] = read(place));
        State { position, rings }
    }

    /// Fills a device's rings through `write`, which is not called if the state does not fit.
    pub fn restore(&self, state: &State, mut write: impl FnMut(Place, f32)) -> Result<(), Error> {
        state.require_rings(&self.owners.iter().map(|owner| owner.rows * owner.width).collect::<Vec<_>>())?;
        self.visit(
            state.position,
            |ring| ring.workers,
            |place, ring, at| write(place, state.rings[ring][at]),
        );
        Ok(())
    }

    /// Calls `visit` with each written place, and its ring and index in a [`State`].
    fn visit(&self, position: u64, workers: fn(&Ring) -> usize, mut visit: impl FnMut(Place, usize, usize)) {
        let saved: BTreeMap<_, _> = self.owners.iter().zip(0..).collect();
        for (index, ring) in self.rings.iter().enumerate() {
            let saved = saved[&ring.owner];
            for worker in 0..workers(ring) {
                for slot in 0..position.min(ring.rows as u64) as usize {
                    for (column, origin) in ring.columns.of(worker).iter().enumerate() {
                        visit(
                            Place { ring: index, worker, slot, column },
                            saved,
                            slot * ring.owner.width + origin,
                        );
                    }
                }
            }
        }
    }
}
