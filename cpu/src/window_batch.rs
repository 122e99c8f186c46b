//! Answers a long run of a window model's ticks, several windows at a time.
//!
//! Each window needs the rows that the last one left, so neighbouring windows cannot run together. The run is
//! cut into segments instead. Each gets a copy of the stream's memory, fills its window from the ticks before
//! it, and then keeps step with the others. Threads take whole segments, and so never meet. On one thread, a
//! recurrent layer or a product with few rows reads each weight once for all of the thread's segments.

use super::fault::Fault;
use super::frame::{Copies, Frame, Run, Scratch, TILE_ROWS};
use super::jobs::LEAD;
use super::memory::Memory;
use super::runner::Cpu;
use attick_models::plan::Dependence;
use std::cell::Cell;
use std::sync::Mutex;

/// A segment's answers cost at least this many times as much as filling its window.
const ANSWERS_OVER_FILLING: usize = 4;
/// A thread takes several segments if at least one part in this many of a tick goes to few rows.
const FEW_ROWS_SHARE: usize = 3;
/// Several copies of a larger memory would push each other out of the caches.
const MOST_COPIED_BYTES: usize = 1 << 20;
/// The multiply-adds that a core does in about a quarter of a second.
const PIECE_COST: usize = 1 << 33;

/// How a run is cut.
#[derive(Clone, Copy)]
pub struct Segments {
    threads: usize,
    each_thread: usize,
    fewest_ticks: usize,
    /// The ticks of a run that gains nearly all that there is to gain, and still takes a fraction of a
    /// second.
    pub piece_ticks: usize,
}

impl Segments {
    /// `None` for a stream plan, and for a window plan that gains nothing.
    pub fn new(cpu: &Cpu) -> Option<Self> {
        let costs = cpu.plan.window_costs(TILE_ROWS)?;
        let threads = cpu.plan.window.as_ref()?.team_size();
        let gains = FEW_ROWS_SHARE * costs.few_rows >= costs.answered_tick;
        let each_thread = if gains && cpu.stream_scratch_bytes <= MOST_COPIED_BYTES { TILE_ROWS } else { 1 };
        let fewest_ticks = (ANSWERS_OVER_FILLING * costs.filling).div_ceil(costs.answered_tick);
        let piece_ticks = threads * PIECE_COST / costs.answered_tick;
        (threads * each_thread > 1).then_some(Self { threads, each_thread, fewest_ticks, piece_ticks })
    }

    /// How many of `ticks` can be shared evenly among the segments; 0 if they are too few to pay.
    pub const fn share_of(&self, ticks: usize) -> usize {
        let count = self.threads * self.each_thread;
        if ticks / count < self.fewest_ticks { 0 } else { ticks - ticks % count }
    }

    /// Fills `answers`, whose count is a [share](Self::share_of). `rows` holds their ticks, after those that
    /// fill the first one's window.
    pub fn answer(&self, cpu: &Cpu, rows: &[f32], answers: &mut [f32]) -> Result<(), Fault> {
        let thread_ticks = answers.len() / cpu.plan.output.len / self.threads;
        // Each thread locks only its own share. The lock is just how a shared job gets to write to it.
        let shares: Vec<_> = answers.chunks_mut(thread_ticks * cpu.plan.output.len).map(Mutex::new).collect();
        let answer_share = |thread: usize| {
            let rows = &rows[thread * thread_ticks * cpu.plan.input.len..];
            let mut answers = shares[thread].lock().expect("no other thread takes this share");
            SideBySide::new(cpu, self.each_thread).answer(rows, &mut answers);
        };
        match &cpu.team {
            Some(team) => team.together(&|thread, _| answer_share(thread), || answer_share(LEAD)),
            None => {
                answer_share(LEAD);
                Ok(())
            }
        }
    }
}

/// The memories of one thread's segments.
struct SideBySide<'a> {
    cpu: &'a Cpu,
    copies: Copies,
    /// The kernels' spare room, and then each segment's rows.
    scratch: Memory,
    states: Memory,
}

impl<'a> SideBySide<'a> {
    fn new(cpu: &'a Cpu, count: usize) -> Self {
        let memory = |bytes| Memory::new(bytes).expect("memory for a few windows");
        let copies =
            Copies { count, row_stride: cpu.plan.row_len, state_stride: cpu.state_bytes / size_of::<f32>() };
        let scratch = memory(cpu.programs[0].scratch_bytes(count));
        let mut all = Self { cpu, copies, scratch, states: memory(count * cpu.state_bytes) };
        for numbers in all.each_copy() {
            for (span, constants) in cpu.plan.window.iter().flat_map(|window| &window.constants) {
                numbers[span.range()].copy_from_slice(constants);
            }
        }
        all
    }

    fn each_copy(&mut self) -> impl Iterator<Item = &mut [f32]> {
        self.cpu.programs[0].split(self.scratch.bytes()).1.chunks_exact_mut(self.copies.row_stride)
    }

    fn answer(mut self, rows: &[f32], answers: &mut [f32]) {
        let input = self.cpu.plan.input;
        let output = self.cpu.plan.output;
        let filling = self.cpu.plan.reach as usize - 1;
        let segment_ticks = answers.len() / output.len / self.copies.count;
        for tick in 0..filling + segment_ticks {
            for (copy, numbers) in self.each_copy().enumerate() {
                let row = &rows[(copy * segment_ticks + tick) * input.len..][..input.len];
                numbers[input.range()].copy_from_slice(row);
            }
            self.run_stages(tick as u64, tick >= filling);
            for (copy, numbers) in self.each_copy().enumerate().filter(|_| tick >= filling) {
                let answer = &mut answers[(copy * segment_ticks + tick - filling) * output.len..];
                answer[..output.len].copy_from_slice(&numbers[output.range()]);
            }
        }
    }

    fn run_stages(&mut self, position: u64, is_answered: bool) {
        let program = &self.cpu.programs[0];
        let (spare, rows) = program.split(self.scratch.bytes());
        let [spare, rows] = [spare, rows].map(|numbers| Cell::from_mut(numbers).as_slice_of_cells());
        let states = self.states.bytes();
        let stages = self.cpu.plan.stages.iter().zip(&program.stages);
        for (stage, packed) in stages.filter(|(stage, _)| is_answered || stage.feeds_later) {
            let all_states = 0..states.len();
            // SAFETY: the states are borrowed until this returns, and nothing else here touches them.
            let runs = [unsafe { Run::new(&mut *states, position, 0..stage.rows) }];
            let frame = |rows| Frame::new(&runs, all_states.clone(), Scratch(rows), spare);
            let has_state = stage.kind.dependence() == Dependence::LastResult;
            if has_state || (stage.rows < self.copies.count && !stage.kind.matrices().is_empty()) {
                let mut frame = frame(rows);
                frame.copies = self.copies;
                packed.kernel.run(&mut frame);
            } else {
                rows.chunks_exact(self.copies.row_stride)
                    .for_each(|rows| packed.kernel.run(&mut frame(rows)));
            }
        }
    }
}
