//! How the caller's thread, the lead, lends a job to its helpers and gets it back.
//!
//! The lead posts the job, does its own part, and returns only when each helper has counted the job as done
//! or has left the [`Barrier`] for good. So a job may borrow from the lead's stack, whichever thread panics.

use super::barrier::Barrier;
use super::sync::{AtomicBool, AtomicU64, Ordering, Shared, wait_until};
use crossbeam_utils::CachePadded;
use std::ptr::NonNull;

/// The lead's number. Helpers count from 1.
pub const LEAD: usize = 0;

/// What each helper does, given its number and its scratch.
pub type Job<'a> = dyn Fn(usize, &mut [u8]) + Sync + 'a;

pub struct Jobs {
    posting: CachePadded<Posting>,
    /// Held by the lead, since the streams of one runner take turns.
    is_busy: CachePadded<AtomicBool>,
    /// One count for each helper.
    done: Box<[CachePadded<AtomicU64>]>,
}

struct Posting {
    count: AtomicU64,
    job: Shared<Option<NonNull<Job<'static>>>>,
}

// SAFETY: `job` is written only while no helper reads it or runs it: see `Jobs::lead`.
unsafe impl Sync for Posting {}
// SAFETY: as above, and a job is `Sync`.
unsafe impl Send for Posting {}

impl Jobs {
    pub fn new(helpers: usize) -> Self {
        Self {
            posting: Posting { count: AtomicU64::new(0), job: Shared::new(None) }.into(),
            is_busy: AtomicBool::new(false).into(),
            done: (0..helpers).map(|_| AtomicU64::new(0).into()).collect(),
        }
    }

    /// Runs `job` on every helper beside `own_part`; `None` if a thread has left. However it ends, no helper
    /// is in `job` afterwards.
    #[inline]
    pub fn lead<R>(&self, barrier: &Barrier, job: &Job, own_part: impl FnOnce() -> R) -> Option<R> {
        // A lead that has failed never ends its turn.
        let mut has_turn = false;
        wait_until(|| {
            has_turn = !self.is_busy.swap(true, Ordering::Acquire);
            has_turn || barrier.is_closed()
        });
        if !has_turn {
            return None;
        }
        // SAFETY: only the lifetime changes, and this call outlasts every use of the job.
        let job = unsafe { std::mem::transmute::<NonNull<Job>, NonNull<Job<'static>>>(job.into()) };
        // SAFETY: the last job is done, and `is_busy` keeps other leads out.
        unsafe { self.posting.job.set(Some(job)) };
        let number = self.posting.count.fetch_add(1, Ordering::Release) + 1;

        let on_failure = Disband(barrier);
        let result = own_part();
        let are_done = || self.done.iter().all(|done| done.load(Ordering::Acquire) == number);
        wait_until(|| are_done() || barrier.is_closed());
        if barrier.is_closed() {
            return None;
        }
        std::mem::forget(on_failure);
        self.is_busy.store(false, Ordering::Release);
        Some(result)
    }

    /// Does helper `thread`'s part of each job, until the barrier closes. The caller then has to leave it,
    /// also if a job panics.
    pub fn help(&self, barrier: &Barrier, thread: usize, scratch: &mut [u8]) {
        for number in 1.. {
            let mut is_posted = false;
            wait_until(|| {
                is_posted = self.posting.count.load(Ordering::Acquire) == number;
                is_posted || barrier.is_closed()
            });
            if !is_posted {
                return;
            }
            // SAFETY: the job is not replaced before this thread has done it, or has left.
            let job = unsafe { self.posting.job.get() }.expect("a job was posted");
            // SAFETY: the lead lends the job until then.
            (unsafe { job.as_ref() })(thread, scratch);
            self.done[thread - 1].store(number, Ordering::Release);
        }
    }

    /// What a job writes, beside this struct.
    pub fn memory(&self) -> &[CachePadded<AtomicU64>] {
        &self.done
    }
}

/// Holds up a lead that fails or unwinds, and so may free what it has lent, until every helper has left.
struct Disband<'a>(&'a Barrier);

impl Drop for Disband<'_> {
    fn drop(&mut self) {
        self.0.leave(LEAD);
        wait_until(|| self.0.have_all_left());
    }
}
