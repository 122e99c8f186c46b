//! Copies, which go round the mailbox on a queue of their own. Bursts use the same queue.

use crate::driver::{Address, Mapped, Queue};
use crate::error::Error;
use crate::watchdog::Watchdog;

/// Addresses given to it must lie in its session's memory. Every method waits until its work is done.
pub(crate) struct Transfer {
    pub queue: Queue,
    /// Copies from ordinary memory would block with no deadline.
    staging: Mapped,
}

impl Transfer {
    /// # Safety
    /// The staging memory must outlive it, and be used for nothing else. It may not be used after an error.
    pub const unsafe fn new(queue: Queue, staging: Mapped) -> Self {
        Self { queue, staging }
    }

    fn staged(&mut self) -> &mut [u8] {
        // SAFETY: the promise made to `new`. No copy is under way, since each is waited for.
        unsafe { std::slice::from_raw_parts_mut(self.staging.address as *mut u8, self.staging.bytes) }
    }

    fn copy(&mut self, watchdog: &Watchdog, to: Address, from: Address, bytes: usize) -> Result<(), Error> {
        // SAFETY: one range is the staging memory and the other the session's; this waits until the copy is
        // done.
        let queued = unsafe { self.queue.copy(to, from, bytes) };
        watchdog.lose_on_error(queued)?;
        self.wait(watchdog)
    }

    /// Waits until all queued work is done.
    pub fn wait(&self, watchdog: &Watchdog) -> Result<(), Error> {
        let is_done = || self.queue.is_idle().map(|is_idle| is_idle.then_some(())).transpose();
        watchdog.lose_on_error(watchdog.queue_wait().until(is_done).map_err(Error::from).flatten())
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
}
