//! What the controls of one engine share: which symbol sits where, and under which model.

use std::collections::{HashMap, VecDeque};
use std::sync::atomic::{AtomicU8, AtomicU64};
use std::sync::{Arc, Mutex, PoisonError};

use attick_process::{Process, Thread};
use crossbeam_utils::CachePadded;

use super::counters::{Count, Tally};
use super::edition::{Edition, Scorer};
use super::orders::Outbox;
use super::shadow::{Findings, Watchlist};
use super::{Config, EngineError};
use crate::ring::{Ring, Shape};

/// In [`Shared::ids`], a slot with no symbol.
pub const VACANT: u64 = u64::MAX;

/// Rows made outside the engine follow one recipe, so giving rows and changing the recipe exclude each other.
/// [`Shared::feeding`] says which came first.
pub const UNDECIDED: u8 = 0;
pub const ROWS_GIVEN: u8 = 1;
pub const RECIPE_CHANGED: u8 = 2;

/// The tick path reads the fields here, and never takes the lock.
pub struct Shared {
    /// The only one in which the engine works.
    pub process: Process,
    pub config: Config,
    pub shape: Shape,
    /// The id of the symbol in each slot.
    pub ids: Box<[AtomicU64]>,
    pub feeding: AtomicU8,
    pub tallies: Vec<Arc<Tally>>,
    pub queue_full: CachePadded<Count>,
    pub findings: Arc<Findings>,
    /// `None` once the engine is dropped.
    pub registry: CachePadded<Mutex<Option<Registry>>>,
}

/// A symbol's shard, and its seat there.
#[derive(Clone, Copy)]
pub struct Place {
    pub shard: usize,
    pub seat: usize,
}

impl Shared {
    #[inline]
    pub fn place(&self, symbol: u32) -> Place {
        let (slot, shards) = (self.shape.slot_of(symbol) as u32, self.shape.lanes as u32);
        Place { shard: (slot % shards) as usize, seat: (slot / shards) as usize }
    }

    pub fn with_registry<T>(
        &self,
        action: impl FnOnce(&mut Registry) -> Result<T, EngineError>,
    ) -> Result<T, EngineError> {
        // Before the lock, which a thread of the parent may have held.
        if self.process.is_forked() {
            return Err(EngineError::Forked);
        }
        let mut registry = self.registry.lock().unwrap_or_else(PoisonError::into_inner);
        action(registry.as_mut().ok_or(EngineError::Stopped)?)
    }
}

pub struct Entry {
    pub name: String,
    pub statics: Vec<f32>,
    /// Still served by the model before [`Registry::edition`].
    pub swapping: bool,
}

/// Orders leave in the order in which this changes, so a shard always agrees with it when it reads one.
pub struct Registry {
    pub outboxes: Vec<Outbox>,
    /// The newest model.
    pub edition: Arc<Edition>,
    pub ring: Ring,
    pub entries: HashMap<u32, Entry>,
    pub ids_by_name: HashMap<String, u32>,
    /// The next id of each vacant slot, longest vacant first, so that ids count up for as long as they can.
    pub vacant_ids: VecDeque<u32>,
    pub swap: SwapProgress,
    pub watchlist: Option<Watchlist>,
    /// Each ends once the registry is gone.
    pub swap_threads: Vec<Thread>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum SwapProgress {
    Done,
    Warming,
    /// Symbols change model without waiting to be warm.
    Hurried,
}

impl Registry {
    pub fn entry(&mut self, symbol: u32) -> Result<&mut Entry, EngineError> {
        self.entries.get_mut(&symbol).ok_or(EngineError::UnknownSymbol(symbol))
    }

    /// A new state for a symbol, under the newest model.
    pub fn scorer(&self, shard: usize, statics: &[f32]) -> Result<Box<Scorer>, EngineError> {
        self.edition.scorer(shard, statics, self.watchlist.as_ref())
    }

    pub fn check_no_swap(&self) -> Result<(), EngineError> {
        match self.swap {
            SwapProgress::Done => Ok(()),
            _ => Err(EngineError::SwapUnderWay(self.symbols_swapping())),
        }
    }

    pub fn symbols_swapping(&self) -> usize {
        self.entries.values().filter(|entry| entry.swapping).count()
    }
}
