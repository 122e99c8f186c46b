//! Where the threads of a team wait for each other.
//!
//! Each thread counts the meetings that it has reached, and waits until every count is as high. A thread that
//! ends or panics leaves, by setting its count to the highest, so nobody waits for it for ever.

use super::sync::{AtomicBool, AtomicU64, Ordering, wait_until};
use crossbeam_utils::CachePadded;

/// The count of a thread that has left.
const LEFT: u64 = u64::MAX;

pub struct Barrier {
    arrivals: Box<[CachePadded<AtomicU64>]>,
    /// A thread has left, so the others' results lack its part from then on.
    is_closed: CachePadded<AtomicBool>,
}

impl Barrier {
    pub fn new(threads: usize) -> Self {
        Self {
            arrivals: (0..threads).map(|_| AtomicU64::new(0).into()).collect(),
            is_closed: AtomicBool::new(false).into(),
        }
    }

    pub fn threads(&self) -> usize {
        self.arrivals.len()
    }

    /// The number of the meeting that `thread` comes to next, counting from 1.
    #[inline]
    pub fn next_meeting(&self, thread: usize) -> u64 {
        self.arrivals[thread].load(Ordering::Relaxed) + 1
    }

    /// Returns once every thread has come or has left. All that they wrote before is then visible.
    #[inline]
    pub fn meet(&self, thread: usize) {
        let meeting = self.next_meeting(thread);
        self.arrivals[thread].store(meeting, Ordering::Release);
        wait_until(|| self.arrivals.iter().all(|count| count.load(Ordering::Acquire) >= meeting));
    }

    /// Says that a thread will touch nothing shared again. Whoever passes a meeting because of that also sees
    /// the barrier closed.
    pub fn leave(&self, thread: usize) {
        self.is_closed.store(true, Ordering::Relaxed);
        self.arrivals[thread].store(LEFT, Ordering::Release);
    }

    #[inline]
    pub fn is_closed(&self) -> bool {
        self.is_closed.load(Ordering::Relaxed)
    }

    pub fn have_all_left(&self) -> bool {
        self.arrivals.iter().all(|count| count.load(Ordering::Acquire) == LEFT)
    }

    /// What a meeting writes.
    pub fn memory(&self) -> &[CachePadded<AtomicU64>] {
        &self.arrivals
    }
}
