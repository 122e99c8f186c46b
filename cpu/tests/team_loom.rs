//! The team's protocol under loom, which tries the interleavings and stale reads that the memory model
//! allows.
//!
//! loom also fails a test in which two threads touch a [`Shared`] with nothing to order them, so each test
//! checks who may touch what simply by touching it.

use loom::thread;
use std::sync::Arc;

#[path = "../src/barrier.rs"]
#[expect(dead_code, reason = "listing memory is no part of the protocol")]
mod barrier;
#[path = "../src/jobs.rs"]
#[expect(dead_code, reason = "listing memory is no part of the protocol")]
mod jobs;

use barrier::Barrier;
use jobs::{Jobs, LEAD};
use sync::Shared;

mod sync {
    pub use loom::sync::atomic::{AtomicBool, AtomicU64, Ordering};

    pub fn wait_until(mut is_ready: impl FnMut() -> bool) {
        while !is_ready() {
            loom::thread::yield_now();
        }
    }

    pub struct Shared<T>(loom::cell::UnsafeCell<T>);

    impl<T: Copy> Shared<T> {
        pub fn new(value: T) -> Self {
            Self(loom::cell::UnsafeCell::new(value))
        }

        pub unsafe fn get(&self) -> T {
            // SAFETY: loom runs one thread at a time.
            self.0.with(|value| unsafe { *value })
        }

        pub unsafe fn set(&self, new: T) {
            // SAFETY: as above.
            self.0.with_mut(|value| unsafe { *value = new });
        }
    }
}

/// A number that the lead lends to a job.
struct Lent(Shared<u32>);

// SAFETY: loom fails the test if two threads race for it.
unsafe impl Sync for Lent {}

impl Lent {
    fn new(number: u32) -> Self {
        Self(Shared::new(number))
    }

    fn get(&self) -> u32 {
        // SAFETY: loom checks it.
        unsafe { self.0.get() }
    }

    fn set(&self, number: u32) {
        // SAFETY: loom checks it.
        unsafe { self.0.set(number) }
    }
}

struct Team {
    jobs: Jobs,
    barrier: Barrier,
}

/// Runs `lead` with one helper, which `helper` plays, and then ends the team.
fn explore(helper: fn(&Team), lead: fn(&Arc<Team>)) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(3);
    builder.check(move || {
        let team = Arc::new(Team { jobs: Jobs::new(1), barrier: Barrier::new(2) });
        let theirs = team.clone();
        let helping = thread::spawn(move || {
            helper(&theirs);
            theirs.barrier.leave(1);
        });
        lead(&team);
        team.barrier.leave(LEAD);
        helping.join().unwrap();
    });
}

fn help(team: &Team) {
    team.jobs.help(&team.barrier, 1, &mut []);
}

#[test]
fn a_helper_is_done_with_what_it_was_lent_when_the_lead_returns() {
    explore(help, |team| {
        let number = Lent::new(0);
        for round in 1..=2 {
            number.set(10 * round);
            assert_eq!(team.jobs.lead(&team.barrier, &|_, _| number.set(number.get() + 1), || ()), Some(()));
            assert_eq!(number.get(), 10 * round + 1);
        }
    });
}

/// As the exchange stage does it: each thread has an outbox for odd meetings and one for even ones.
#[test]
fn outboxes_are_read_after_they_are_filled_and_before_they_are_filled_again() {
    explore(help, |team| {
        let outboxes = [(); 2].map(|()| [Lent::new(0), Lent::new(0)]);
        let exchanges = |thread: usize| {
            for number in 1..=3 {
                let side = team.barrier.next_meeting(thread) as usize % 2;
                outboxes[thread][side].set(number);
                team.barrier.meet(thread);
                assert_eq!(outboxes[1 - thread][side].get(), number);
            }
        };
        assert_eq!(
            team.jobs.lead(&team.barrier, &|thread, _| exchanges(thread), || exchanges(LEAD)),
            Some(())
        );
    });
}

#[test]
fn a_helper_that_leaves_fails_the_job_and_holds_nobody_up() {
    explore(
        |_| (),
        |team| {
            for _ in 0..2 {
                assert_eq!(team.jobs.lead(&team.barrier, &|_, _| (), || team.barrier.meet(LEAD)), None);
            }
            assert!(team.barrier.have_all_left());
        },
    );
}

/// A lead that panics leaves the barrier as it unwinds, and may then free all that it lent.
#[test]
fn a_lead_that_leaves_waits_for_a_helper_that_is_in_its_job() {
    explore(help, |team| {
        let number = Lent::new(0);
        let job = |thread: usize, _: &mut [u8]| {
            team.barrier.meet(thread);
            number.set(1);
        };
        assert_eq!(team.jobs.lead(&team.barrier, &job, || team.barrier.leave(LEAD)), None);
        number.set(2);
    });
}
