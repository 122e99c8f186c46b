//! Which symbols there are, and where each lives. The control writes this, and the feeding thread reads it.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

use crate::predictions::Shape;

/// No id is this large.
const VACANT: u64 = u64::MAX;

/// A symbol's shard, and its slot there.
#[derive(Clone, Copy)]
pub struct Place {
    pub shard: usize,
    pub slot: usize,
}

pub struct SymbolIds {
    shape: Shape,
    /// By the ring's slots, which are dealt out among the shards in turn.
    ids: Box<[AtomicU64]>,
}

impl SymbolIds {
    pub fn new(shape: Shape) -> Self {
        Self { shape, ids: (0..shape.id_stride()).map(|_| AtomicU64::new(VACANT)).collect() }
    }

    pub fn slots_per_shard(&self) -> usize {
        self.shape.max_symbols.div_ceil(self.shape.lanes)
    }

    /// Where a symbol with this id is, or would be.
    #[inline]
    pub fn place(&self, symbol: u32) -> Place {
        // Dividing 32 bits is the quicker.
        let ring_slot = self.shape.slot_of(symbol) as u32;
        let shards = self.shape.lanes as u32;
        Place { shard: (ring_slot % shards) as usize, slot: (ring_slot / shards) as usize }
    }

    #[inline]
    pub fn contains(&self, symbol: u32) -> bool {
        self.ids[self.shape.slot_of(symbol)].load(Acquire) == u64::from(symbol)
    }

    pub fn add(&self, symbol: u32) {
        self.ids[self.shape.slot_of(symbol)].store(symbol.into(), Release);
    }

    pub fn remove(&self, symbol: u32) {
        self.ids[self.shape.slot_of(symbol)].store(VACANT, Release);
    }
}
