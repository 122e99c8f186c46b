//! One symbol's memory, and the ticks that it takes on its own.

use super::fault::Fault;
use super::frame::{BURST_ROWS, Half, Run};
use super::memory::{Memory, copy_past_caches, on_stack};
use super::pool::Pool;
use super::runner::Cpu;
use super::team::Team;
use super::window::{self, Window};
use super::window_batch::Segments;
use attick_models::State;
use attick_models::device::DeviceStream;
use attick_models::plan::{LastTicks, Slot};
use attick_process::Spans;
use std::io;
use std::ops::Range;
use std::sync::Arc;

/// One symbol's state, which takes its ticks.
pub struct Stream {
    pub(super) cpu: Arc<Cpu>,
    /// Scratch for one tick, unless that is on the stack, and then each worker's state.
    pub(super) memory: Memory,
    pub(super) window: Option<LastTicks>,
    pub(super) position: u64,
    /// Whether the state holds a stream plan's work ahead for `position`.
    pub(super) is_ahead: bool,
    /// Where a running batch keeps the memory that it has borrowed.
    pub(super) loan: Option<usize>,
}

impl Stream {
    /// A stream at position 0, with all the memory that its steps need.
    pub fn new(cpu: Arc<Cpu>) -> io::Result<Self> {
        let memory = Memory::new(cpu.stream_scratch_bytes + cpu.state_bytes)?;
        Ok(Self::in_memory(cpu, memory))
    }

    /// One of many streams that come and go together. Making it and dropping it take a lock.
    pub fn in_pool(cpu: Arc<Cpu>, pool: &Pool) -> io::Result<Self> {
        let memory = Memory::in_pool(cpu.stream_scratch_bytes + cpu.state_bytes, pool)?;
        Ok(Self::in_memory(cpu, memory))
    }

    fn in_memory(cpu: Arc<Cpu>, mut memory: Memory) -> Self {
        window::place_constants(&cpu, memory.bytes());
        let window = LastTicks::new(&cpu.plan);
        Self { memory, window, cpu, position: 0, is_ahead: false, loan: None }
    }

    /// The packed model that runs its ticks.
    pub fn cpu(&self) -> &Arc<Cpu> {
        &self.cpu
    }

    /// The ticks that [`DeviceStream::run`] should be given at a time, if it batches this plan's windows.
    pub fn window_piece_ticks(&self) -> Option<usize> {
        Segments::new(&self.cpu).map(|segments| segments.piece_ticks)
    }

    /// Fails once the helper threads are gone, or may have left the rings half written.
    pub fn check_team(&self) -> Result<(), Fault> {
        self.cpu.team.as_ref().map_or(Ok(()), Team::check)
    }

    /// Adds all that a tick writes, apart from the stream itself.
    pub fn list_memory(&mut self, spans: &mut Spans) {
        spans.add(self.memory.bytes());
        self.window.iter().for_each(|last_ticks| spans.add(last_ticks.memory()));
    }

    /// As [`DeviceStream::run`] for a stream plan, in [`Cpu::burst_scratch_bytes`] of the caller's scratch.
    pub fn run_with(&mut self, scratch: &mut [u8], rows: &[f32], answers: &mut [f32]) -> Result<(), Fault> {
        let plan = &self.cpu.plan;
        let bursts = rows.chunks(BURST_ROWS * plan.input.len);
        for (rows, answers) in bursts.zip(answers.chunks_mut(BURST_ROWS * plan.output.len)) {
            let state = &mut self.memory.bytes()[self.cpu.stream_scratch_bytes..];
            let was_ahead = std::mem::take(&mut self.is_ahead);
            self.position += take_ticks(&self.cpu, state, self.position, was_ahead, scratch, rows, answers)?;
        }
        Ok(())
    }

    /// The size of what [`Self::copy_part_from`] copies.
    pub fn copy_bytes(&self) -> usize {
        if self.window.is_some() { 0 } else { self.cpu.state_bytes }
    }

    /// Copies some bytes of the state of a stream of the same [`Cpu`], and with the last of them its
    /// position. The copy is for [`DeviceStream::state`]; a window's cannot take ticks before a reset or a
    /// restore.
    pub fn copy_part_from(&mut self, source: &Self, part: Range<usize>) {
        assert!(Arc::ptr_eq(&self.cpu, &source.cpu), "expected two streams of one runner");
        let start = self.cpu.stream_scratch_bytes;
        let from = &source.memory.view()[start..][part.clone()];
        copy_past_caches(&mut self.memory.bytes()[start..][part.clone()], from);
        if part.end == self.copy_bytes() {
            self.position = source.position;
            self.is_ahead = false;
            self.window.iter_mut().zip(&source.window).for_each(|(to, from)| to.copy_from(from));
        }
    }

    /// `None` for a stream plan.
    #[inline]
    fn as_window(&mut self) -> Option<Window<'_>> {
        let last_ticks = self.window.as_mut()?;
        Some(Window { cpu: &self.cpu, memory: self.memory.bytes(), last_ticks, position: &mut self.position })
    }

    /// Lends `work` the stream's state, and scratch for one row.
    #[inline]
    fn with_scratch<R>(&mut self, work: impl FnOnce(&Cpu, &mut [u8], &mut [u8]) -> R) -> R {
        let cpu = &*self.cpu;
        let (scratch, state) = self.memory.bytes().split_at_mut(cpu.stream_scratch_bytes);
        if scratch.is_empty() {
            on_stack(cpu.programs[0].scratch_bytes(1), |scratch| work(cpu, state, scratch))
        } else {
            work(cpu, state, scratch)
        }
    }
}

/// Runs up to [`BURST_ROWS`] ticks of one stream, and returns their count.
#[inline]
fn take_ticks(
    cpu: &Cpu,
    state: &mut [u8],
    position: u64,
    is_ahead: bool,
    scratch: &mut [u8],
    mut inputs: &[f32],
    mut answers: &mut [f32],
) -> Result<u64, Fault> {
    let (spare, rows) = cpu.programs[0].split(scratch);
    let mut count = 0;
    while let Some(input) = inputs.split_off(..cpu.plan.input.len) {
        rows[cpu.plan.input.after(count).range()].copy_from_slice(input);
        count += 1;
    }
    // SAFETY: the state is borrowed until this returns, and nothing else here touches it.
    let run = unsafe { Run::new(state, position, 0..count) };
    cpu.run(&[run], if is_ahead && count == 1 { Half::Tick } else { Half::Both }, spare, rows)?;
    for row in 0..count {
        let answer = answers.split_off_mut(..cpu.plan.output.len).expect("room for each row's answer");
        answer.copy_from_slice(&rows[cpu.plan.output.after(row).range()]);
    }
    Ok(count as u64)
}

impl DeviceStream for Stream {
    type Fault = Fault;
    type Error = attick_models::Error;

    #[inline]
    fn position(&self) -> u64 {
        self.position
    }

    #[inline]
    fn reset(&mut self) {
        self.position = 0;
        self.is_ahead = false;
    }

    #[inline]
    fn step(&mut self, row: &[f32], answer: &mut [f32]) -> Result<(), Fault> {
        if let Some(mut window) = self.as_window() {
            return window.slide(row, Some(answer));
        }
        let position = self.position;
        let was_ahead = std::mem::take(&mut self.is_ahead);
        self.position += self.with_scratch(|cpu, state, scratch| {
            take_ticks(cpu, state, position, was_ahead, scratch, row, answer)
        })?;
        Ok(())
    }

    fn skip(&mut self, row: &[f32]) -> Result<(), Fault> {
        self.as_window().expect("only a window skips ticks").slide(row, None)
    }

    fn run(&mut self, rows: &[f32], answers: &mut [f32]) -> Result<(), Fault> {
        if let Some(mut window) = self.as_window() {
            return window.run(rows, answers);
        }
        let mut scratch = Memory::new(self.cpu.burst_scratch_bytes()).expect("memory for a few dozen rows");
        self.run_with(scratch.bytes(), rows, answers)
    }

    fn work_ahead(&mut self) -> Result<(), Fault> {
        if let Some(mut window) = self.as_window() {
            window.work_ahead()?;
        } else if self.cpu.works_ahead && !self.is_ahead {
            let position = self.position;
            self.with_scratch(|cpu, state, scratch| {
                let (spare, rows) = cpu.programs[0].split(scratch);
                // SAFETY: the state is borrowed until this returns, and nothing else here touches it.
                cpu.run(&[unsafe { Run::new(state, position, 0..1) }], Half::Ahead, spare, rows)
            })?;
            self.is_ahead = true;
        }
        Ok(())
    }

    fn state(&mut self) -> Result<State, Self::Error> {
        if let Some(window) = &self.window {
            return Ok(window.state(self.position));
        }
        let states = &self.memory.view()[self.cpu.stream_scratch_bytes..];
        Ok(self.cpu.plan.save_slots(self.position, |Slot { ring, worker, slot }, numbers| {
            let program = &self.cpu.programs[worker];
            let layout = program.rings[ring].expect("a ring is saved from a worker that keeps it");
            layout.read(&states[program.state.clone()], slot, numbers);
        }))
    }

    fn restore(&mut self, state: &State) -> Result<(), Self::Error> {
        if let Some(mut window) = self.as_window() {
            return window.restore(state);
        }
        let states = &mut self.memory.bytes()[self.cpu.stream_scratch_bytes..];
        self.cpu.plan.restore_slots(state, |Slot { ring, worker, slot }, numbers| {
            let program = &self.cpu.programs[worker];
            if let Some(layout) = program.rings[ring] {
                layout.write(&mut states[program.state.clone()], slot, numbers);
            }
        })?;
        self.position = state.position;
        self.is_ahead = false;
        Ok(())
    }
}
