//! The pinned threads that help the caller's thread with each tick.
//!
//! The caller leads: it posts a job, runs its own part, and meets the helpers at each exchange. A thread that
//! panics leaves the [`Board`], so the others run to the end of the job without it. The team is then closed for good.

use super::exchange::{Board, wait_until};
use super::fault::Fault;
use super::memory::Memory;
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
    /// One count for each helper.
    jobs_done: Vec<CachePadded<AtomicU64>>,
}

struct Posting {
    jobs_posted: AtomicU64,
    job: UnsafeCell<Option<NonNull<Job<'static>>>>,
}

/// What each helper does, given its number as a worker and its scratch.
pub type Job<'a> = dyn Fn(usize, &mut [u8]) + Sync + 'a;

// SAFETY: `job` is written only while no helper reads it or uses its pointers: see `Team::together`.
unsafe impl Sync for Posting {}
// SAFETY: as above.
unsafe impl Send for Posting {}

impl Team {
    /// Starts a thread for each worker after the lead, on the highest cores that the calling thread may use.
    pub fn new(workers: usize, scratch_bytes: usize, board: &Arc<Board>) -> io::Result<Self> {
        let posting = Posting { jobs_posted: AtomicU64::new(0), job: UnsafeCell::new(None) };
        let jobs_done = (1..workers).map(|_| CachePadded::default()).collect();
        let shared = Arc::new(Shared { posting: posting.into(), is_busy: Default::default(), jobs_done });
        let mut spans = Spans::default();
        spans.add(&*shared);
        spans.add(&shared.jobs_done[..]);
        board.list_memory(&mut spans);
        let mut team = Self {
            shared,
            board: board.clone(),
            process: Process::current(),
            helpers: Vec::new(),
            _footprint: Footprint::shared_with_children(spans),
        };
        let cores = allowed_cores();
        for worker in LEAD + 1..workers {
            let freest = cores.iter().rev().min_by_key(|&&core| spinners_on(core));
            let core = *freest.ok_or_else(|| io::Error::other("this system does not list its cores"))?;
            let helper = Helper {
                shared: team.shared.clone(),
                board: board.clone(),
                worker,
                scratch: Memory::new(scratch_bytes)?,
            };
            let thread = Thread::spawn("attick-helper", Role::Tick { core }, move || helper.help());
            team.helpers.push(thread.map_err(io::Error::other)?);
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

    /// Runs `job` on every helper beside `lead`. However it ends, no helper is in `job` afterwards.
    #[inline]
    pub fn together<R>(&self, job: &Job, lead: impl FnOnce() -> R) -> Result<R, Fault> {
        let Shared { posting, is_busy, jobs_done } = &*self.shared;
        // A lead that has panicked, or that a fork has left behind, never ends its turn.
        wait_until(|| self.check().is_err() || !is_busy.swap(true, Ordering::Acquire));
        self.check()?;
        // SAFETY: only the lifetime changes, and this call outlasts every use of the job.
        let job = unsafe { std::mem::transmute::<NonNull<Job>, NonNull<Job<'static>>>(job.into()) };
        // SAFETY: the last job is done, and `is_busy` keeps other leads out.
        unsafe { *posting.job.get() = Some(job) };
        let number = posting.jobs_posted.fetch_add(1, Ordering::Release) + 1;

        let on_failure = Disband(&self.board);
        let result = lead();
        let are_done = || jobs_done.iter().all(|done| done.load(Ordering::Acquire) == number);
        wait_until(|| are_done() || self.board.is_closed());
        self.check()?;
        std::mem::forget(on_failure);
        is_busy.store(false, Ordering::Release);
        Ok(result)
    }
}

impl Drop for Team {
    fn drop(&mut self) {
        self.board.leave(LEAD);
        self.helpers.clear();
    }
}

/// Holds up a lead that fails or unwinds, and so may free what it has lent, until every helper has left.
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
            // SAFETY: the job is not replaced before this thread has done it, or has left.
            let job = unsafe { *posting.job.get() }.expect("a job was posted");
            // SAFETY: the lead lends the job until then.
            (unsafe { job.as_ref() })(self.worker, self.scratch.bytes());
            self.shared.jobs_done[self.worker - 1].store(next, Ordering::Release);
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
    use super::*;
    use attick_models::testing::Transformer;
    use attick_models::{Plan, Split};
    use std::panic::{AssertUnwindSafe, catch_unwind};

    fn team(workers: usize) -> Team {
        let graph = Transformer::new(48, 6, 2, 96, 8).graph(0);
        let plan = Plan::new(&graph, Split { workers, min_bytes: 0 }).unwrap();
        assert_eq!(plan.workers, workers);
        Team::new(workers, 0, &Arc::new(Board::new(&plan))).unwrap()
    }

    #[test]
    fn a_panic_in_the_lead_waits_for_the_helpers_and_fails_every_later_tick() {
        for team in [2, 3].map(team) {
            catch_unwind(AssertUnwindSafe(|| team.together(&|_, _| {}, || panic!("in the lead"))))
                .unwrap_err();
            assert!(team.board.have_all_left());
            assert_eq!(team.together(&|_, _| {}, || {}), Err(Fault::Panicked));
        }
    }

    #[test]
    fn a_panic_in_a_helper_is_an_error_and_never_an_answer() {
        for team in [2, 3].map(team) {
            for _ in 0..2 {
                assert_eq!(team.together(&|worker, _| assert_ne!(worker, 1), || {}), Err(Fault::Panicked));
            }
        }
    }
}
