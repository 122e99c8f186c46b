//! The card's memory for copies of streams' states.
//!
//! It is taken only when a copy is first wanted. It is kept until the session ends, and comes in a few blocks
//! of growing size, since every free waits for the whole card.

use std::sync::{Arc, Mutex, PoisonError};

use crate::driver::{Address, Allocation, Context};
use crate::error::Error;

/// Each block has room for this many times the states of the one before.
const GROWTH: usize = 8;

pub(crate) struct SpareStates {
    context: Arc<Context>,
    state_bytes: usize,
    max_streams: usize,
    memory: Mutex<Memory>,
}

#[derive(Default)]
struct Memory {
    blocks: Vec<Allocation>,
    states: usize,
    free: Vec<Address>,
}

impl SpareStates {
    pub fn new(context: Arc<Context>, state_bytes: usize, max_streams: usize) -> Self {
        Self { context, state_bytes, max_streams, memory: Mutex::default() }
    }

    pub fn take(&self) -> Result<Address, Error> {
        let mut memory = self.memory.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(address) = memory.free.pop() {
            return Ok(address);
        }
        // A block ends where there is room for one copy of every stream, which is all that a checkpoint takes.
        let lacking = self.max_streams - memory.states % self.max_streams;
        let states = (memory.states * GROWTH).clamp(1, lacking);
        // The driver refuses a block of no bytes, which a model without a state would ask for.
        let block = Allocation::new(&self.context, (states * self.state_bytes).max(1))?;
        let first = block.address;
        memory.free.extend((1..states).map(|index| first + (index * self.state_bytes) as u64));
        memory.states += states;
        memory.blocks.push(block);
        Ok(first)
    }

    pub fn give_back(&self, address: Address) {
        self.memory.lock().unwrap_or_else(PoisonError::into_inner).free.push(address);
    }
}
