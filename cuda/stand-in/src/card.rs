//! The one card of a process: its condition, its multiprocessors, and the counts that tests read.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU32, AtomicUsize};
use std::sync::{LazyLock, Mutex, MutexGuard};
use std::time::Duration;

use crate::setup::Setup;

/// What a waiting thread sleeps between looks, which leaves the cores to the emulator.
pub const PAUSE: Duration = Duration::from_micros(100);

pub static SETUP: LazyLock<Setup> = LazyLock::new(Setup::from_environment);
pub static SWITCH: Switch = Switch { condition: AtomicU32::new(0), rounds_under_way: AtomicU32::new(0) };
/// The multiprocessors that work other than attick's holds.
pub static OCCUPIED: AtomicUsize = AtomicUsize::new(0);
static RESIDENT: AtomicUsize = AtomicUsize::new(0);
static COUNTS: LazyLock<Mutex<Counts>> = LazyLock::new(Mutex::default);

/// As `Condition` in emulation.h.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Condition {
    /// Kernels run.
    Working,
    /// Kernels stand still wherever they are, until it works again.
    Stalled,
    /// Kernels end, and every later call in the context fails.
    Lost,
}

/// As `Switch` in emulation.h.
#[repr(C)]
pub struct Switch {
    condition: AtomicU32,
    /// Kernels look at the condition between rounds of their schedulers.
    rounds_under_way: AtomicU32,
}

impl Switch {
    /// Once this has returned, a card that is not working gives no more answers.
    pub fn set(&self, condition: Condition) {
        self.condition.store(condition as u32, SeqCst);
        wait_until(|| condition == Condition::Working || self.rounds_under_way.load(SeqCst) == 0);
    }

    pub fn is_lost(&self) -> bool {
        self.condition.load(SeqCst) == Condition::Lost as u32
    }
}

/// What has happened on the card so far.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Counts {
    /// Resident kernels that have started.
    pub leases: usize,
    /// Resident kernels that came too late: the last had ended with none queued, or waiting to be.
    pub gaps: usize,
    /// The grid of the resident kernel that started last.
    pub resident_blocks: usize,
    /// Calls that waited for all work on the card.
    pub device_waits: usize,
    /// Allocations, mappings, streams and modules that have not been released.
    pub live_handles: usize,
    /// The major and minor version of the compiler of the module that was loaded last.
    pub compiler: [u32; 2],
}

pub fn counts() -> MutexGuard<'static, Counts> {
    COUNTS.lock().unwrap()
}

pub fn wait_until(mut is_done: impl FnMut() -> bool) {
    while !is_done() {
        std::thread::sleep(PAUSE);
    }
}

/// Multiprocessors that a kernel holds until this is dropped.
pub struct Hold(pub usize);

impl Hold {
    /// Waits until at least `group` are free, and takes up to `wanted` in whole groups. A kernel that gets
    /// too few runs its blocks in turns, as on a card.
    pub fn take(wanted: usize, group: usize) -> Self {
        let share = |resident: usize| {
            let free = SETUP.multiprocessors.saturating_sub(resident + OCCUPIED.load(SeqCst));
            free.min(wanted) / group * group
        };
        let mut taken = 0;
        wait_until(|| {
            let take_share = |resident| {
                taken = share(resident);
                (taken > 0).then_some(resident + taken)
            };
            RESIDENT.fetch_update(SeqCst, SeqCst, take_share).is_ok()
        });
        Self(taken)
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        RESIDENT.fetch_sub(self.0, SeqCst);
    }
}
