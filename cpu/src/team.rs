//! The pinned threads that help the caller's thread with each tick.
//!
//! The caller leads: it posts a job, runs its own part, and meets the helpers at each exchange. A thread that
//! panics leaves the [`Board`], so the others run to the end of the job without it. The team is then closed for good.

use super::BURST_ROWS;
use super::exchange::{Board, wait_until};
use super::memory::Memory;
use super::program::Program;
use crate::Fault;
use attick_process::{Footprint, Process, Role, Spans, Thread, allowed_cores, spinners_on};
use crossbeam_utils::CachePadded;
use std::cell::UnsafeCell;
use std::io;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

const LEAD: usize = 0;

pub struct Team {
    shared: Arc<Shared>,
    board: Arc<Board>,
    /// The only one in which the helpers exist.
    process: Process,
    helpers: Vec<Thread>,
    _footprint: Footprint,
}

struct Shared {
    posting: CachePadded<Posting>,
    /// Held by the lead, since the streams of one runner take turns.
    is_busy: CachePadded<AtomicBool>,
}

struct Posting {
    jobs_posted: AtomicU64,
    job: UnsafeCell<Option<Job>>,
}

#[derive(Clone, Copy)]
struct Job {
    input: NonNull<[f32]>,
    position: u64,
    /// The helpers' rings, one after another.
    rings: NonNull<u8>,
}

// SAFETY: `job` is written only while no helper reads it or uses its pointers: see `Team::together`.
unsafe impl Sync for Posting {}
// SAFETY: as above.
unsafe impl Send for Posting {}

impl Team {
    /// Starts a thread for each program after the lead's, on the highest cores that the calling thread may use.
    pub fn new(programs: &[Arc<Program>], board: &Arc<Board>) -> io::Result<Self> {
        let posting = Posting { jobs_posted: AtomicU64::new(0), job: UnsafeCell::new(None) };
        let shared = Arc::new(Shared { posting: posting.into(), is_busy: Default::default() });
        let mut spans = Spans::default();
        spans.add(&*shared);
        board.list_memory(&mut spans);
        let mut team = Self {
            shared,
            board: board.clone(),
            process: Process::current(),
            helpers: Vec::new(),
            _footprint: Footprint::shared_with_children(spans),
        };
        let cores = allowed_cores();
        let mut ring_offset = 0;
        for (worker, program) in programs.iter().enumerate().skip(LEAD + 1) {
            let freest = cores.iter().rev().min_by_key(|&&core| spinners_on(core));
            let core = *freest.ok_or_else(|| io::Error::other("this system does not list its cores"))?;
            let helper = Helper {
                shared: team.shared.clone(),
                board: board.clone(),
                worker,
                program: program.clone(),
                ring_offset,
                scratch: Memory::new(program.scratch_bytes(BURST_ROWS))?,
            };
            let thread = Thread::spawn("attick-helper", Role::Tick { core }, move || helper.help());
            team.helpers.push(thread.map_err(io::Error::other)?);
            ring_offset += program.ring_bytes;
        }
        Ok(team)
    }

    /// Whether all the threads are still there.
    #[inline]
    pub fn check(&self) -> Result<(), Fault> {
        if self.process.is_forked() {
            Err(Fault::Forked)
        } else if self.board.is_closed() {
            Err(Fault::Panicked)
        } else {
            Ok(())
        }
    }

    /// Runs the helpers' programs beside `lead`. However it ends, no helper uses `input` or `rings` afterwards.
    ///
    /// # Safety
    /// `rings` holds all of their rings, and `lead` runs the first worker's program on the same input, or panics.
    /// That returns only after the last exchange, which no helper reaches before it is done with the job.
    #[inline]
    pub unsafe fn together<R>(
        &self,
        input: &[f32],
        position: u64,
        rings: &mut [u8],
        lead: impl FnOnce() -> R,
    ) -> Result<R, Fault> {
        let Shared { posting, is_busy } = &*self.shared;
        // A lead that has panicked, or that a fork has left behind, never ends its turn.
        wait_until(|| self.check().is_err() || !is_busy.swap(true, Ordering::Acquire));
        self.check()?;
        let job = Job { input: input.into(), position, rings: NonNull::from(rings).cast() };
        // SAFETY: the last job is done, and `is_busy` keeps other leads out.
        unsafe { *posting.job.get() = Some(job) };
        posting.jobs_posted.fetch_add(1, Ordering::Release);

        let on_panic = Disband(&self.board);
        let result = lead();
        std::mem::forget(on_panic);
        is_busy.store(false, Ordering::Release);
        self.check().map(|()| result)
    }
}

impl Drop for Team {
    fn drop(&mut self) {
        self.board.leave(LEAD);
        self.helpers.clear();
    }
}

/// Holds up a lead's unwinding, which may free what it has lent, until every helper has left.
struct Disband<'a>(&'a Board);

impl Drop for Disband<'_> {
    fn drop(&mut self) {
        self.0.leave(LEAD);
        wait_until(|| self.0.have_all_left());
    }
}

/// What a helper's thread owns. Dropping it leaves the board, after a panic as at the end.
struct Helper {
    shared: Arc<Shared>,
    board: Arc<Board>,
    worker: usize,
    program: Arc<Program>,
    ring_offset: usize,
    scratch: Memory,
}

impl Helper {
    fn help(mut self) {
        let mut spans = Spans::default();
        spans.add(self.scratch.bytes());
        // SAFETY: the scratch outlives this local, and only this thread uses it, which no child has.
        let _footprint = unsafe { Footprint::new(spans) };
        let posting = &*self.shared.posting;
        for next in 1.. {
            wait_until(|| posting.jobs_posted.load(Ordering::Acquire) == next || self.board.is_closed());
            if self.board.is_closed() {
                return;
            }
            // SAFETY: the job is not replaced before this thread has reached its last exchange, or has left.
            let job = unsafe { *posting.job.get() }.expect("a job was posted");
            // SAFETY: the lead lends the input until then.
            let input = unsafe { job.input.as_ref() };
            // SAFETY: the lead's rings hold those of every helper.
            let rings = unsafe { job.rings.add(self.ring_offset) };
            // SAFETY: they are lent for as long as the input, and this part is this thread's alone.
            let rings = unsafe { NonNull::slice_from_raw_parts(rings, self.program.ring_bytes).as_mut() };
            drop(self.program.run(input, job.position, rings, self.scratch.bytes()));
        }
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        self.board.leave(self.worker);
    }
}

#[cfg(test)]
mod tests {
    use super::super::{Cpu, Instructions, Stream};
    use super::*;
    use attick_models::testing::Transformer;
    use attick_models::{Plan, Split};
    use std::panic::{AssertUnwindSafe, catch_unwind};

    fn split_cpu(inputs: usize, workers: usize) -> Cpu {
        let graph = Transformer { inputs, ..Transformer::new(48, 6, 2, 96, 8) }.graph(0);
        let plan = Plan::new(&graph, Split { workers, min_bytes: 0 }).unwrap();
        assert_eq!(plan.workers, workers);
        Cpu::new(plan, Instructions::chosen().unwrap()).unwrap()
    }

    #[test]
    fn a_panic_in_the_lead_waits_for_the_helpers_and_fails_every_later_tick() {
        for workers in [2, 3] {
            let cpu = Arc::new(split_cpu(4, workers));
            let rows = cpu.plan.random_rows(0, BURST_ROWS);
            let mut answers = vec![0.0; BURST_ROWS * cpu.plan.output.len];
            let [mut first, mut second] = [(); 2].map(|()| Stream::new(cpu.clone()).unwrap());
            // With no scratch the lead panics at once, while the helpers have all of their part to do.
            catch_unwind(AssertUnwindSafe(|| first.run(&rows, &mut answers, &mut []))).unwrap_err();
            assert!(cpu.team.as_ref().unwrap().board.have_all_left());
            drop(first);
            let answer = &mut answers[..cpu.plan.output.len];
            assert_eq!(second.step(&rows[..4], answer), Err(Fault::Panicked));
            assert_eq!(second.check_team(), Err(Fault::Panicked));
        }
    }

    #[test]
    fn a_panic_in_a_helper_is_an_error_and_never_an_answer() {
        for workers in [2, 3] {
            let Cpu { plan, instructions, .. } = split_cpu(1000, workers);
            let board = Arc::new(Board::new(&plan));
            let program = |plan, worker| Arc::new(instructions.program(plan, worker, &board).unwrap());
            let mut programs: Vec<_> = (0..workers).map(|worker| program(&plan, worker)).collect();
            // This helper takes one row for a thousand, which its scratch cannot hold.
            let narrow = split_cpu(1, workers).plan;
            programs[1] = program(&narrow, 1);
            let team = Some(Team::new(&programs, &board).unwrap());
            let stream_scratch_bytes = programs[0].scratch_bytes(1);
            let row = plan.random_rows(0, 1);
            let mut answer = vec![0.0; plan.output.len];
            let cpu = Cpu { plan, instructions, programs, team, stream_scratch_bytes };
            let mut stream = Stream::new(Arc::new(cpu)).unwrap();
            for _ in 0..2 {
                assert_eq!(stream.step(&row, &mut answer), Err(Fault::Panicked));
            }
        }
    }
}
