//! Keeps what the next tick needs in the caches while there is no tick, a short slice at a time.
//!
//! Weights and a stream's rings are warmed by reading a byte of each line. Code is warmed only by running it,
//! so each stage is rehearsed on a spare row and a spare state: whole if it is quick, else briefly.

use super::frame::Run;
use super::memory::{Memory, Packed, touch};
use super::program::Rehearsal;
use super::runner::Cpu;
use super::stream::Stream;
use attick_process::Spans;
use std::io;
use std::sync::Arc;

/// What main memory delivers to one core in about a microsecond.
const SLICE_BYTES: usize = 16 << 10;

/// Where one thread stands in its round of code, weights and one stream's cache.
pub struct Warmer {
    cpu: Arc<Cpu>,
    slices: Vec<Slice>,
    /// The next slice. Those past the list are the stream's.
    next: usize,
    /// Scratch for one row, and then the first worker's state. Empty for a window.
    spare: Memory,
}

enum Slice {
    Rehearse(usize),
    Read(Packed<u8>),
}

impl Warmer {
    /// Prepares to keep this model warm, with all the memory that this needs.
    pub fn new(cpu: Arc<Cpu>) -> io::Result<Self> {
        let program = &cpu.programs[0];
        // A window's stages take many rows, so none is short enough to rehearse.
        let rehearses = cpu.plan.window.is_none();
        let mut slices = Vec::new();
        for (index, needs) in program.needs.iter().enumerate() {
            let rehearsal = if rehearses { needs.rehearsal } else { Rehearsal::Never };
            if rehearsal != Rehearsal::Whole {
                let pieces = needs.weights.iter().flat_map(|weights| weights.pieces(SLICE_BYTES));
                slices.extend(pieces.map(Slice::Read));
            }
            if rehearsal != Rehearsal::Never {
                slices.push(Slice::Rehearse(index));
            }
        }
        let spare = Memory::new(if rehearses { program.scratch_bytes(1) + program.state.len() } else { 0 })?;
        Ok(Self { cpu, slices, next: 0, spare })
    }

    /// Adds all that a slice writes, apart from the warmer itself.
    pub fn list_memory(&mut self, spans: &mut Spans) {
        spans.add(self.spare.bytes());
    }

    /// Does about a microsecond of the round, and says whether that ended it. It changes no stream.
    pub fn slice(&mut self, stream: Option<&Stream>) -> bool {
        let program = &self.cpu.programs[0];
        // The other workers' rings belong in their own cores' caches.
        let own_bytes = |stream: &Stream| stream.cpu.stream_scratch_bytes + stream.cpu.programs[0].state.end;
        let cache = stream.map_or(&[][..], |stream| &stream.memory.view()[..own_bytes(stream)]);
        match self.slices.get(self.next) {
            Some(Slice::Read(weights)) => touch(weights),
            Some(&Slice::Rehearse(stage)) => {
                let (scratch, state) = self.spare.bytes().split_at_mut(program.scratch_bytes(1));
                // SAFETY: the state is borrowed until the rehearsal ends, and nothing else touches it.
                program.rehearse(stage, unsafe { Run::new(state, 0, 0..1) }, scratch);
            }
            None => cache.chunks(SLICE_BYTES).nth(self.next - self.slices.len()).into_iter().for_each(touch),
        }
        self.next += 1;
        let has_ended = self.next >= self.slices.len() + cache.len().div_ceil(SLICE_BYTES);
        if has_ended {
            self.next = 0;
        }
        has_ended
    }
}
