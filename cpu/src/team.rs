//! The pinned threads that help the caller's thread with each tick.
//!
//! A thread that panics leaves the barrier, so the others run to the end of the job without it. The team is
//! then closed for good.

use super::exchange::Board;
use super::fault::Fault;
use super::jobs::{Job, Jobs, LEAD};
use super::memory::Memory;
use attick_process::{Footprint, Process, Role, Spans, Thread, allowed_cores, spinners_on};
use std::io;
use std::sync::Arc;

pub struct Team {
    jobs: Arc<Jobs>,
    board: Arc<Board>,
    /// The only one in which the helpers exist.
    process: Process,
    helpers: Vec<Thread>,
    _footprint: Footprint,
}

impl Team {
    /// Starts all the board's threads but the lead, on the highest cores that the calling thread may use.
    pub fn new(scratch_bytes: usize, board: &Arc<Board>) -> io::Result<Self> {
        let threads = board.barrier.threads();
        let jobs = Arc::new(Jobs::new(threads - 1));
        let mut spans = Spans::default();
        spans.add(&*jobs);
        spans.add(jobs.memory());
        board.list_memory(&mut spans);
        let mut team = Self {
            jobs,
            board: board.clone(),
            process: Process::current(),
            helpers: Vec::new(),
            _footprint: Footprint::shared_with_children(spans),
        };
        let cores = allowed_cores();
        for thread in LEAD + 1..threads {
            let freest = cores.iter().rev().min_by_key(|&&core| spinners_on(core));
            let core = *freest.ok_or_else(|| io::Error::other("this system does not list its cores"))?;
            let helper = Helper {
                jobs: team.jobs.clone(),
                board: board.clone(),
                thread,
                scratch: Memory::new(scratch_bytes)?,
            };
            let started = Thread::spawn("attick-helper", Role::Tick { core }, move || helper.help());
            team.helpers.push(started.map_err(io::Error::other)?);
        }
        Ok(team)
    }

    /// Whether all the threads are still there.
    #[inline]
    pub fn check(&self) -> Result<(), Fault> {
        if self.process.is_forked() {
            Err(Fault::Forked)
        } else if self.board.barrier.is_closed() {
            Err(Fault::Panicked)
        } else {
            Ok(())
        }
    }

    /// Runs `job` on every helper beside `lead`. However it ends, no helper is in `job` afterwards.
    #[inline]
    pub fn together<R>(&self, job: &Job, lead: impl FnOnce() -> R) -> Result<R, Fault> {
        self.check()?;
        self.jobs.lead(&self.board.barrier, job, lead).ok_or(Fault::Panicked)
    }

    /// Within a job, waits for all the other threads.
    #[inline]
    pub fn meet(&self, thread: usize) {
        self.board.barrier.meet(thread);
    }
}

impl Drop for Team {
    fn drop(&mut self) {
        self.board.barrier.leave(LEAD);
        self.helpers.clear();
    }
}

/// What a helper's thread owns. Dropping it leaves the barrier, after a panic as at the end.
struct Helper {
    jobs: Arc<Jobs>,
    board: Arc<Board>,
    thread: usize,
    scratch: Memory,
}

impl Helper {
    fn help(mut self) {
        let mut spans = Spans::default();
        spans.add(self.scratch.bytes());
        // SAFETY: the scratch outlives this local, and only this thread uses it, which no child has.
        let _footprint = unsafe { Footprint::new(spans) };
        self.jobs.help(&self.board.barrier, self.thread, self.scratch.bytes());
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        self.board.barrier.leave(self.thread);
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
        Team::new(0, &Arc::new(Board::new(&plan))).unwrap()
    }

    #[test]
    fn a_panic_in_the_lead_waits_for_the_helpers_and_fails_every_later_tick() {
        for team in [2, 3].map(team) {
            catch_unwind(AssertUnwindSafe(|| team.together(&|_, _| {}, || panic!("in the lead"))))
                .unwrap_err();
            assert!(team.board.barrier.have_all_left());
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
