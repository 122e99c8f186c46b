//! Runs a plan on the CPU: one executor for single ticks, bursts and windows, on one core or several.

mod activations;
mod attention;
mod cache;
mod conv;
mod elementwise;
mod exchange;
mod fault;
mod few_queries;
mod frame;
mod full_attention;
mod gather;
mod instructions;
mod linear;
mod matmul;
mod memory;
mod norm;
mod product;
mod program;
mod reduce;
mod ring;
mod rnn;
mod rope;
mod simd;
mod team;
#[cfg(test)]
mod tests;
mod window;

pub use fault::Fault;
pub use instructions::Instructions;
pub use memory::Memory;

use attick_models::plan::{Place, Recent};
use attick_models::{Plan, Split, State};
use attick_process::Spans;
use exchange::Board;
use memory::{STACK_BYTES, on_stack};
use program::Program;
use std::io;

use std::sync::Arc;
use team::Team;

/// The ticks of a burst that run together: enough to pay for reading the weights, few enough to stay in cache.
const BURST_ROWS: usize = 8 * product::TILE_ROWS;

/// An exchange between cores takes about as long as reading half of `min_bytes`.
pub const fn split(threads: usize) -> Split {
    Split { workers: threads, min_bytes: 64 << 10 }
}

pub struct Cpu {
    plan: Plan,
    instructions: Instructions,
    /// The caller's thread runs the first.
    programs: Vec<Arc<Program>>,
    team: Option<Team>,
    stream_scratch_bytes: usize,
}

/// How a runner uses the CPU.
pub struct CpuDetails<'a> {
    pub plan: &'a Plan,
    /// `avx512`, `avx2`, `neon` or `portable`.
    pub instructions: &'static str,
    /// One stream's cache, and its scratch unless that is on the stack.
    pub stream_bytes: usize,
}

/// One symbol's memory: scratch for one tick, unless that is on the stack, and then each worker's rings.
pub struct Stream {
    cpu: Arc<Cpu>,
    memory: Memory,
    window: Option<Recent>,
    pub position: u64,
}

impl Cpu {
    pub fn new(plan: Plan, instructions: Instructions) -> io::Result<Self> {
        let board = Arc::new(Board::new(&plan));
        let programs =
            (0..plan.workers).map(|worker| instructions.program(&plan, worker, &board).map(Arc::new));
        let programs = programs.collect::<io::Result<Vec<_>>>()?;
        let team = (plan.workers > 1).then(|| Team::new(&programs, &board)).transpose()?;
        // Scratch on the stack has to be zeroed each tick, so a stream keeps its own if that adds little to its size.
        let scratch_bytes = programs[0].scratch_bytes(1);
        let is_on_stack =
            plan.window.is_none() && scratch_bytes > plan.ring_bytes() / 12 && scratch_bytes <= STACK_BYTES;
        Ok(Self {
            plan,
            instructions,
            programs,
            team,
            stream_scratch_bytes: if is_on_stack { 0 } else { scratch_bytes },
        })
    }

    pub fn details(&self) -> CpuDetails<'_> {
        CpuDetails {
            plan: &self.plan,
            instructions: self.instructions.name(),
            stream_bytes: self.stream_bytes(),
        }
    }

    pub fn burst_scratch_bytes(&self) -> usize {
        if self.plan.window.is_some() { 0 } else { self.programs[0].scratch_bytes(BURST_ROWS) }
    }

    fn stream_bytes(&self) -> usize {
        self.rings_start(self.programs.len())
    }

    fn rings_start(&self, worker: usize) -> usize {
        self.stream_scratch_bytes
            + self.programs[..worker].iter().map(|program| program.ring_bytes).sum::<usize>()
    }

    /// Takes one tick or more, and all workers' rings.
    #[inline]
    fn run<'a>(
        &self,
        input: &[f32],
        position: u64,
        rings: &mut [u8],
        scratch: &'a mut [u8],
    ) -> Result<impl Iterator<Item = &'a [f32]> + use<'a>, Fault> {
        let lead = &self.programs[0];
        let (own, others) = rings.split_at_mut(lead.ring_bytes);
        match &self.team {
            // SAFETY: the team was made from the other programs, whose rings follow the first's.
            Some(team) => unsafe {
                team.together(input, position, others, || lead.run(input, position, own, scratch))
            },
            None => Ok(lead.run(input, position, own, scratch)),
        }
    }
}

impl Stream {
    pub fn new(cpu: Arc<Cpu>) -> io::Result<Self> {
        let (memory, window) = (Memory::new(cpu.stream_bytes())?, Recent::new(&cpu.plan));
        let mut stream = Self { memory, window, cpu, position: 0 };
        stream.place_constants();
        Ok(stream)
    }

    pub fn burst_scratch_bytes(&self) -> usize {
        self.cpu.burst_scratch_bytes()
    }

    /// Fails once the helper threads are gone, or may have left the rings half written.
    pub fn check_team(&self) -> Result<(), Fault> {
        self.cpu.team.as_ref().map_or(Ok(()), Team::check)
    }

    /// Adds all that a tick writes, apart from the stream itself.
    pub fn list_memory(&mut self, spans: &mut Spans) {
        spans.add(self.memory.bytes());
        self.window.iter().for_each(|recent| spans.add(recent.memory()));
    }

    /// Takes exactly one row of a stream model, and room for its answer.
    #[inline]
    pub fn step(&mut self, row: &[f32], answer: &mut [f32]) -> Result<(), Fault> {
        let (scratch, rings) = self.memory.bytes().split_at_mut(self.cpu.stream_scratch_bytes);
        let mut run = |scratch: &mut [u8]| {
            let answers = self.cpu.run(row, self.position, rings, scratch)?;
            answers.for_each(|computed| answer.copy_from_slice(computed));
            self.position += 1;
            Ok(())
        };
        if scratch.is_empty() { on_stack(self.cpu.programs[0].scratch_bytes(1), run) } else { run(scratch) }
    }

    /// Takes whole rows, room for as many answers, and at least `burst_scratch_bytes` of scratch.
    pub fn run(&mut self, rows: &[f32], answers: &mut [f32], scratch: &mut [u8]) -> Result<(), Fault> {
        let mut slots = answers.chunks_exact_mut(self.cpu.plan.output.len);
        let rings = &mut self.memory.bytes()[self.cpu.rings_start(0)..];
        for burst in rows.chunks(BURST_ROWS * self.cpu.plan.input.len) {
            for (answer, slot) in self.cpu.run(burst, self.position, rings, scratch)?.zip(&mut slots) {
                slot.copy_from_slice(answer);
                self.position += 1;
            }
        }
        Ok(())
    }

    pub fn state(&mut self) -> State {
        if let Some(window) = &self.window {
            return window.state(self.position);
        }
        let (cpu, memory) = (&self.cpu, self.memory.bytes());
        cpu.plan.save(self.position, |Place { ring, worker, slot, column }| {
            let layout =
                cpu.programs[worker].rings[ring].expect("a ring is saved from a worker that keeps it");
            layout.read(&mut memory[cpu.rings_start(worker)..], slot, column)
        })
    }

    pub fn restore(&mut self, state: &State) -> Result<(), attick_models::Error> {
        if self.window.is_some() {
            return self.replay(state);
        }
        let (cpu, memory) = (&self.cpu, self.memory.bytes());
        cpu.plan.restore(state, |Place { ring, worker, slot, column }, x| {
            if let Some(layout) = cpu.programs[worker].rings[ring] {
                layout.write(&mut memory[cpu.rings_start(worker)..], slot, column, x);
            }
        })?;
        self.position = state.position;
        Ok(())
    }
}
