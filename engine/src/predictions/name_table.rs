//! The symbols' names in this process's own memory, where the feeding thread reads them with no lock.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::lane;
use super::layout::BLOCK_WORDS;
use super::name::{Name, NameRecord};

/// A stamped slot for each symbol slot, as in a ring. The stamp is the number of the change, from 1.
pub struct NameTable {
    changes: AtomicU64,
    slots: Box<[[AtomicU64; BLOCK_WORDS]]>,
}

impl NameTable {
    pub fn new(slots: usize) -> Self {
        Self { changes: 0.into(), slots: (0..slots).map(|_| Default::default()).collect() }
    }

    /// One thread at a time may write.
    pub fn write(&self, slot: usize, name: Name) {
        let change = self.changes.load(Relaxed);
        lane::write_slot(&self.slots[slot], change, &name.encode());
        self.changes.store(change + 1, Release);
    }

    /// Gives `take` each slot that has changed since `*seen` changes, and moves that count on. A slot may be
    /// given twice.
    #[inline]
    pub fn follow(&self, seen: &mut u64, take: impl FnMut(usize, Name)) {
        let changes = self.changes.load(Acquire);
        if changes != *seen {
            self.changed_since(std::mem::replace(seen, changes), take);
        }
    }

    /// A slot that is being written is passed over: its change has not been counted yet.
    #[cold]
    fn changed_since(&self, seen: u64, mut take: impl FnMut(usize, Name)) {
        let mut record = NameRecord::default();
        for (index, slot) in self.slots.iter().enumerate() {
            if slot[0].load(Acquire) > seen
                && lane::read_settled([slot; 2], &mut record)
                && let Some(name) = Name::decode(&record)
            {
                take(index, name);
            }
        }
    }
}
