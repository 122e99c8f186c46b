//! Noticing a fork, and what is done around each one.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::mem::ManuallyDrop;
use std::ops::{Deref, Range};
use std::os::fd::{AsRawFd, RawFd};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// On cache lines of its own, since every tick reads it.
#[repr(align(128))]
struct Generation(AtomicU64);

/// The forks between the first process and this one.
static GENERATION: Generation = Generation(AtomicU64::new(0));

/// The process in which a value was made.
#[derive(Clone, Copy, Debug)]
pub struct Process(u64);

impl Process {
    /// The process that is running now.
    pub fn current() -> Self {
        install_handlers();
        Self(GENERATION.0.load(Relaxed))
    }

    /// Whether the caller runs in a forked child of that process. It takes one load, so a tick may ask.
    #[inline]
    pub fn is_forked(self) -> bool {
        GENERATION.0.load(Relaxed) != self.0
    }
}

/// What the next fork has to see to. It is locked during a fork, so a child never finds it half changed.
pub(crate) struct Duties {
    /// Closed in the child.
    files: Vec<RawFd>,
    /// Made writable again in the parent, by the key of their [`Footprint`](crate::Footprint).
    pub rewritten: BTreeMap<u64, Vec<Range<usize>>>,
    pub next_key: u64,
    /// How many spans of memory are left out of children.
    pub withheld_spans: usize,
}

static DUTIES: Mutex<Duties> =
    Mutex::new(Duties { files: Vec::new(), rewritten: BTreeMap::new(), next_key: 0, withheld_spans: 0 });

pub(crate) fn duties() -> MutexGuard<'static, Duties> {
    DUTIES.lock().unwrap_or_else(PoisonError::into_inner)
}

thread_local! {
    /// The lock, from before a fork until after it.
    static HELD: Cell<Option<ManuallyDrop<MutexGuard<'static, Duties>>>> = const { Cell::new(None) };
}

/// Not a `Once`, which a fork could leave running for ever in the child. Two threads may therefore both
/// install the handlers, which do no harm when called twice.
fn install_handlers() {
    static IS_INSTALLED: AtomicBool = AtomicBool::new(false);
    if !IS_INSTALLED.load(Acquire) {
        // SAFETY: the handlers do not unwind, and the child's takes no lock and calls nothing but `close`.
        let code = unsafe { libc::pthread_atfork(Some(before_fork), Some(in_parent), Some(in_child)) };
        assert_eq!(code, 0, "no memory is left for the fork handlers");
        IS_INSTALLED.store(true, Release);
    }
}

extern "C" fn before_fork() {
    HELD.set(Some(HELD.take().unwrap_or_else(|| ManuallyDrop::new(duties()))));
}

extern "C" fn in_parent() {
    if let Some(duties) = HELD.take().map(ManuallyDrop::into_inner)
        && !duties.rewritten.is_empty()
    {
        crate::pages::make_writable(duties.rewritten.values().flatten());
    }
}

extern "C" fn in_child() {
    let Some(mut duties) = HELD.take().map(ManuallyDrop::into_inner) else { return };
    GENERATION.0.fetch_add(1, Relaxed);
    for file in duties.files.drain(..) {
        // SAFETY: an `UnforkedFile` owns the descriptor, and neither uses nor closes it in a child.
        unsafe { libc::close(file) };
    }
    std::mem::forget(std::mem::take(&mut duties.rewritten));
    duties.withheld_spans = 0;
    crate::cores::forget_spinners();
}

/// A file that is closed in every forked child, so that a lock on it ends with the process that took it.
pub struct UnforkedFile {
    file: ManuallyDrop<File>,
    process: Process,
}

impl UnforkedFile {
    /// No fork can come between `open` and the return.
    pub fn open(open: impl FnOnce() -> io::Result<File>) -> io::Result<Self> {
        let process = Process::current();
        let mut duties = duties();
        let file = open()?;
        duties.files.push(file.as_raw_fd());
        Ok(Self { file: ManuallyDrop::new(file), process })
    }
}

impl Deref for UnforkedFile {
    type Target = File;

    fn deref(&self) -> &File {
        assert!(!self.process.is_forked(), "the file was closed by a fork");
        &self.file
    }
}

impl Drop for UnforkedFile {
    fn drop(&mut self) {
        if self.process.is_forked() {
            return;
        }
        let mut duties = duties();
        duties.files.retain(|&file| file != self.file.as_raw_fd());
        // SAFETY: the file is not used again.
        unsafe { ManuallyDrop::drop(&mut self.file) };
    }
}
