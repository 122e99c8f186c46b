//! Rows from any streams, run together so that each weight is read once.

use super::fault::Fault;
use super::frame::{BURST_ROWS, Half, Run, TILE_ROWS};
use super::memory::Memory;
use super::runner::Cpu;
use super::stream::Stream;
use attick_models::device::{self, DeviceBatch, Streams};
use attick_models::plan::Span;
use attick_process::Spans;
use std::io;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::Arc;

/// A row of scratch for each tick. The caller writes a tick where the first stage reads it.
pub struct Batch {
    cpu: Arc<Cpu>,
    scratch: Memory,
    /// While it runs, the batch holds each stream's memory, so that no caller can free it meanwhile.
    loans: Vec<Loan>,
    /// The runs of the burst in hand, with rows counted from its first.
    runs: Vec<Run>,
    /// Which loan each of the caller's runs uses.
    loan_of_run: Vec<usize>,
}

struct Loan {
    key: usize,
    memory: Memory,
    states: States,
    /// Where the stream is once all of its runs are done.
    next_position: u64,
}

/// All workers' states in a loan's memory. Every run of a stream gets a copy of this one pointer.
struct States(NonNull<[u8]>);

// SAFETY: it points into memory that its loan owns.
unsafe impl Send for States {}
// SAFETY: it is used only through an exclusive reference to the batch.
unsafe impl Sync for States {}

impl Batch {
    /// Room for `capacity` rows of a stream plan.
    pub fn new(cpu: Arc<Cpu>, capacity: usize) -> io::Result<Self> {
        Ok(Self {
            scratch: Memory::new(cpu.programs[0].scratch_bytes(capacity))?,
            cpu,
            loans: Vec::with_capacity(capacity),
            runs: Vec::with_capacity(BURST_ROWS),
            loan_of_run: Vec::with_capacity(capacity),
        })
    }

    /// The packed model that runs its rows.
    pub fn cpu(&self) -> &Arc<Cpu> {
        &self.cpu
    }

    /// Adds all that a run writes, apart from the batch itself and the streams.
    pub fn list_memory(&mut self, spans: &mut Spans) {
        spans.add(self.scratch.bytes());
        spans.add_capacity(&self.loans);
        spans.add_capacity(&self.runs);
        spans.add_capacity(&self.loan_of_run);
    }

    #[inline]
    fn numbers(&self, span: Span, row: usize) -> &[f32] {
        let spare_bytes = self.cpu.programs[0].scratch_bytes(0);
        &bytemuck::cast_slice(&self.scratch.view()[spare_bytes..])[span.after(row).range()]
    }

    /// A lone tick, which needs none of the bookkeeping.
    #[inline]
    fn run_one(&mut self, run: &device::Run, stream: &mut Stream) -> Result<(), Fault> {
        let is_ahead = std::mem::take(&mut stream.is_ahead) && run.position == stream.position;
        let state = &mut stream.memory.bytes()[self.cpu.stream_scratch_bytes..];
        let (spare, rows) = self.cpu.programs[0].split(self.scratch.bytes());
        // SAFETY: the stream is borrowed until this returns, and nothing else here touches its memory.
        let runs = [unsafe { Run::new(state, run.position, 0..1) }];
        let rows = &mut rows[run.first_row * self.cpu.plan.row_len..];
        self.cpu.run(&runs, if is_ahead { Half::Tick } else { Half::Both }, spare, rows)?;
        stream.position = run.position + 1;
        Ok(())
    }

    /// Takes each stream's memory, and says whether the work ahead of every row has been done.
    fn borrow(&mut self, runs: &[device::Run], streams: &mut (impl Streams<Stream> + ?Sized)) -> bool {
        let mut is_ahead = true;
        self.loan_of_run.clear();
        for run in runs {
            let stream = streams.stream(run.stream);
            is_ahead &=
                std::mem::take(&mut stream.is_ahead) && run.position == stream.position && run.rows == 1;
            let loan = *stream.loan.get_or_insert_with(|| {
                let mut memory = std::mem::take(&mut stream.memory);
                let states = States(NonNull::from(&mut memory.bytes()[self.cpu.stream_scratch_bytes..]));
                self.loans.push(Loan { key: run.stream, memory, states, next_position: 0 });
                self.loans.len() - 1
            });
            self.loans[loan].next_position = run.position + run.rows as u64;
            self.loan_of_run.push(loan);
        }
        is_ahead
    }

    /// Runs the part of `runs` that lies in `burst`.
    fn run_burst(&mut self, runs: &[device::Run], burst: Range<usize>, half: Half) -> Result<(), Fault> {
        self.runs.clear();
        let first = runs.partition_point(|run| run.first_row + run.rows <= burst.start);
        for (run, &loan) in runs.iter().zip(&self.loan_of_run).skip(first) {
            let start = run.first_row.max(burst.start);
            let end = burst.end.min(run.first_row + run.rows);
            if start >= end {
                break;
            }
            let position = run.position + (start - run.first_row) as u64;
            let rows = start - burst.start..end - burst.start;
            let state = self.loans[loan].states.0;
            // SAFETY: the batch holds the memory until every burst is done, and touches it in no other way.
            self.runs.push(unsafe { Run::new(state, position, rows) });
        }
        let (spare, rows) = self.cpu.programs[0].split(self.scratch.bytes());
        self.cpu.run(&self.runs, half, spare, &mut rows[burst.start * self.cpu.plan.row_len..])
    }
}

impl DeviceBatch for Batch {
    type Stream = Stream;

    #[inline]
    fn input_mut(&mut self, row: usize) -> &mut [f32] {
        &mut self.cpu.programs[0].split(self.scratch.bytes()).1[self.cpu.plan.input.after(row).range()]
    }

    #[inline]
    fn input(&self, row: usize) -> &[f32] {
        self.numbers(self.cpu.plan.input, row)
    }

    #[inline]
    fn answer(&self, row: usize) -> &[f32] {
        self.numbers(self.cpu.plan.output, row)
    }

    #[inline]
    fn run(
        &mut self,
        runs: &[device::Run],
        streams: &mut (impl Streams<Stream> + ?Sized),
    ) -> Result<(), Fault> {
        let rows = match runs {
            [] => return Ok(()),
            [run] if run.rows == 1 => return self.run_one(run, streams.stream(run.stream)),
            [first, ..] => first.first_row..first.first_row + runs.iter().map(|run| run.rows).sum::<usize>(),
        };
        let half = if self.borrow(runs, streams) { Half::Tick } else { Half::Both };
        // Bursts of nearly equal lengths, so that the last does not read all the weights for a few rows.
        let burst_rows = rows.len().div_ceil(rows.len().div_ceil(BURST_ROWS)).next_multiple_of(TILE_ROWS);
        let mut starts = rows.clone().step_by(burst_rows);
        let outcome =
            starts.try_for_each(|start| self.run_burst(runs, start..rows.end.min(start + burst_rows), half));
        for Loan { key, memory, next_position, .. } in self.loans.drain(..) {
            let stream = streams.stream(key);
            stream.memory = memory;
            stream.position = next_position;
            stream.loan = None;
        }
        outcome
    }
}
