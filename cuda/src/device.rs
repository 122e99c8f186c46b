//! The seam between the runner and what runs its kernels: the driver, or the emulator.

use crate::Error;
use crate::program::Program;
use std::sync::atomic::AtomicU64;

/// A place in the device's memory or in mapped memory, which has the same address on both sides.
pub(crate) type Address = u64;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Card {
    /// The compute capability without its point: 90 for Hopper.
    pub architecture: u32,
    /// The most that one block may have.
    pub shared_bytes: usize,
    /// The rows that one launch of the graph takes.
    pub burst_rows: usize,
    /// The most blocks that share a window, unless a team is asked for.
    pub window_blocks: usize,
}

impl Card {
    pub const H100: Self =
        Self { architecture: 90, shared_bytes: 227 << 10, burst_rows: 256, window_blocks: 64 };

    pub const fn has_clusters(&self) -> bool {
        self.architecture >= 90
    }
}

/// As `Arguments` in resident.cuh.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(crate) struct Arguments {
    pub weights: Address,
    pub vectors: Address,
    pub states: Address,
    pub mailboxes: Address,
    pub relays: Address,
    pub burst: Address,
    pub lease_ns: u64,
    pub lease: u32,
    pub part: u32,
}

/// Each runs its work in order, beside the other.
#[derive(Clone, Copy)]
pub(crate) enum Queue {
    Resident,
    Transfer,
}

/// Host memory that the device can reach. It lives as long as the device that mapped it.
#[derive(Clone, Copy)]
pub(crate) struct Mapped {
    pub address: Address,
    pub bytes: usize,
}

impl Mapped {
    /// # Safety
    /// The device must outlive the slice, and nothing else may reach the memory but atomically.
    #[inline]
    pub unsafe fn words(&self) -> &[AtomicU64] {
        // SAFETY: mapped memory is aligned and initialised; the caller promises the rest.
        unsafe { std::slice::from_raw_parts(self.address as *const AtomicU64, self.bytes / 8) }
    }
}

/// Work is only queued: nothing here waits for it. All memory is freed on drop, when both queues must be idle.
pub(crate) trait Device: Send + Sync {
    fn card(&self) -> Card;

    /// Compiles the program and sets aside room for up to `teams` teams to be resident; returns how many.
    /// After an [`Error::Limit`], another program may be tried.
    fn load(&mut self, program: &Program, teams: usize) -> Result<usize, Error>;

    /// Aligned to 128 bytes, and holding anything.
    fn allocate(&mut self, bytes: usize) -> Result<Address, Error>;

    /// Aligned to 128 bytes, and zeroed.
    fn map(&mut self, bytes: usize) -> Result<Mapped, Error>;

    /// Records the launches of a burst's parts, one after another.
    fn record_burst(&mut self, arguments: Arguments) -> Result<(), Error>;

    /// # Safety
    /// The arguments must point to memory laid out as the loaded program expects.
    unsafe fn launch_resident(&self, arguments: Arguments) -> Result<(), Error>;

    /// Queues the recorded launches on [`Queue::Transfer`].
    ///
    /// # Safety
    /// As for `launch_resident`, and the burst area's header must name a slot and rows that exist.
    unsafe fn launch_burst(&self) -> Result<(), Error>;

    /// Queues a copy on [`Queue::Transfer`].
    ///
    /// # Safety
    /// Both ranges must lie in this device's memory or mappings, and be left alone until the queue is idle.
    unsafe fn copy(&self, to: Address, from: Address, bytes: usize) -> Result<(), Error>;

    /// An error means that the device is lost.
    fn is_idle(&self, queue: Queue) -> Result<bool, Error>;
}
