//! The pinned threads that help the caller's thread with each tick.

use super::BURST_ROWS;
use super::exchange::wait_until;
use super::memory::Memory;
use super::program::Program;
use crossbeam_utils::CachePadded;
use std::cell::UnsafeCell;
use std::io;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::JoinHandle;

/// The core of every helper in this process.
static TAKEN_CORES: Mutex<Vec<usize>> = Mutex::new(Vec::new());

pub struct Team {
    desk: Arc<CachePadded<Desk>>,
    is_busy: CachePadded<AtomicBool>,
    helpers: Vec<(JoinHandle<()>, usize)>,
}

struct Desk {
    jobs_posted: AtomicU64,
    /// `None` tells the helpers to leave.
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
unsafe impl Sync for Desk {}
// SAFETY: as above.
unsafe impl Send for Desk {}

impl Team {
    /// Starts a thread for each program, on the highest cores that the calling thread may use.
    pub fn new(programs: &[Arc<Program>]) -> io::Result<Self> {
        let desk =
            Arc::new(CachePadded::new(Desk { jobs_posted: AtomicU64::new(0), job: UnsafeCell::new(None) }));
        let mut team = Self { desk, is_busy: Default::default(), helpers: Vec::new() };
        let cores = core_affinity::get_core_ids().unwrap_or_default();
        let mut ring_offset = 0;
        for program in programs {
            let scratch = Memory::new(program.scratch_bytes(BURST_ROWS))?;
            let (desk, own) = (team.desk.clone(), program.clone());
            let mut taken = TAKEN_CORES.lock().unwrap_or_else(PoisonError::into_inner);
            let freest =
                cores.iter().rev().min_by_key(|core| taken.iter().filter(|&&id| id == core.id).count());
            let core = *freest.ok_or_else(|| io::Error::other("this system does not list its cores"))?;
            let thread = std::thread::Builder::new().name("attick-helper".into()).spawn(move || {
                core_affinity::set_for_current(core);
                help(&desk, &own, ring_offset, scratch);
            })?;
            taken.push(core.id);
            team.helpers.push((thread, core.id));
            ring_offset += program.ring_bytes;
        }
        Ok(team)
    }

    /// Runs the helpers' programs beside `lead`.
    ///
    /// # Safety
    /// `rings` holds all of their rings, and `lead` runs the first worker's program on the same input. That
    /// returns only after the last exchange, which no helper reaches before it is done with the job.
    #[inline]
    pub unsafe fn together<R>(
        &self,
        input: &[f32],
        position: u64,
        rings: &mut [u8],
        lead: impl FnOnce() -> R,
    ) -> R {
        wait_until(|| !self.is_busy.swap(true, Ordering::Acquire));
        self.post(Some(Job { input: input.into(), position, rings: NonNull::from(rings).cast() }));
        let result = lead();
        self.is_busy.store(false, Ordering::Release);
        result
    }

    #[inline]
    fn post(&self, job: Option<Job>) {
        // SAFETY: the last job is done, and `is_busy` or `&mut self` keeps other callers out.
        unsafe { *self.desk.job.get() = job };
        self.desk.jobs_posted.fetch_add(1, Ordering::Release);
    }
}

fn help(desk: &Desk, program: &Program, ring_offset: usize, mut scratch: Memory) {
    for next in 1.. {
        wait_until(|| desk.jobs_posted.load(Ordering::Acquire) == next);
        // SAFETY: the job is not replaced before this thread has reached its last exchange.
        let Some(job) = (unsafe { *desk.job.get() }) else { return };
        // SAFETY: the poster lends both until then, and this part of the rings is this thread's alone.
        let (input, rings) = unsafe {
            (
                job.input.as_ref(),
                NonNull::slice_from_raw_parts(job.rings.add(ring_offset), program.ring_bytes).as_mut(),
            )
        };
        drop(program.run(input, job.position, rings, scratch.bytes()));
    }
}

impl Drop for Team {
    fn drop(&mut self) {
        self.post(None);
        for (thread, core) in self.helpers.drain(..) {
            // A helper that panicked has already said so.
            let _ = thread.join();
            let mut taken = TAKEN_CORES.lock().unwrap_or_else(PoisonError::into_inner);
            if let Some(at) = taken.iter().position(|&id| id == core) {
                taken.swap_remove(at);
            }
        }
    }
}
