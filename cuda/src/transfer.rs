//! Copies and bursts, which go round the mailbox on a queue of their own.

use crate::driver::{Address, LaunchGraph, Mapped, Queue};
use crate::error::Error;
use crate::watchdog::Watchdog;

/// Addresses given to it must lie in its session's memory. Every method waits until its work is done.
pub(crate) struct Transfer {
    pub queue: Queue,
    /// Copies from ordinary memory would block with no deadline.
    staging: Mapped,
    /// The launches of a burst's parts. A window and a recurrent model have none.
    burst: Option<LaunchGraph>,
}

impl Transfer {
    /// # Safety
    /// The staging memory must outlive it, and be used for nothing else. It may not be used after an error.
    pub const unsafe fn new(queue: Queue, staging: Mapped, burst: Option<LaunchGraph>) -> Self {
        Self { queue, staging, burst }
    }

    fn staged(&mut self) -> &mut [u8] {
        // SAFETY: the promise made to `new`. No copy is under way, since each is waited for.
        unsafe { std::slice::from_raw_parts_mut(self.staging.address as *mut u8, self.staging.bytes) }
    }

    fn copy(&mut self, watchdog: &Watchdog, to: Address, from: Address, bytes: usize) -> Result<(), Error> {
        // SAFETY: one range is the staging memory and the other the session's; this waits until the copy is
        // done.
        let queued = unsafe { self.queue.copy(to, from, bytes) };
        let is_done = || self.queue.is_idle().map(|is_idle| is_idle.then_some(())).transpose();
        watchdog.lose_on_error(queued.and_then(|()| watchdog.queue_wait().until(is_done)?))
    }

    pub fn upload(&mut self, watchdog: &Watchdog, to: Address, bytes: &[u8]) -> Result<(), Error> {
        let Mapped { address, bytes: room } = self.staging;
        for (chunk, to) in bytes.chunks(room).zip((to..).step_by(room)) {
            self.staged()[..chunk.len()].copy_from_slice(chunk);
            self.copy(watchdog, to, address, chunk.len())?;
        }
        Ok(())
    }

    pub fn download(&mut self, watchdog: &Watchdog, from: Address, bytes: &mut [u8]) -> Result<(), Error> {
        let Mapped { address, bytes: room } = self.staging;
        for (chunk, from) in bytes.chunks_mut(room).zip((from..).step_by(room)) {
            self.copy(watchdog, address, from, chunk.len())?;
            chunk.copy_from_slice(&self.staged()[..chunk.len()]);
        }
        Ok(())
    }

    /// Queues a burst, which the next download waits for.
    ///
    /// # Safety
    /// The burst's area must hold no more rows than it has room for, each of which names a slot that exists.
    pub unsafe fn start_burst(&mut self, watchdog: &Watchdog) -> Result<(), Error> {
        let burst = self.burst.as_ref().expect("the model has bursts");
        // SAFETY: the caller's promise.
        watchdog.lose_on_error(unsafe { burst.launch(&self.queue) })
    }
}
