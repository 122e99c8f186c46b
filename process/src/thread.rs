//! The one place where the library starts a thread.

use std::io;
use std::sync::mpsc;
use std::thread::JoinHandle;

use crate::cores::{self, Spinner};
use crate::footprint::Footprint;
use crate::fork::Process;

/// The signals that a thread's own faults raise. Blocking them would bypass the host's crash handlers.
const FAULT_SIGNALS: [libc::c_int; 6] =
    [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL, libc::SIGTRAP, libc::SIGSYS];

/// What a thread is for, which decides where it runs and how urgently.
#[derive(Clone, Copy, Debug)]
pub enum Role {
    /// It spins on `core` and does a part of each tick, so it keeps the priority of the thread that starts
    /// it.
    Tick {
        /// The core to which it is pinned.
        core: usize,
    },
    /// No tick waits for it, so it runs at normal priority. With no `core` it keeps off the core to which its
    /// starter is pinned, and off those of `Tick` threads, unless there is no other.
    Background {
        /// The core to which it is pinned, if any.
        core: Option<usize>,
    },
}

/// Why a thread was not started.
#[derive(Debug, thiserror::Error)]
pub enum ThreadError {
    /// The system refused to start it.
    #[error("cannot start a thread: {0}")]
    Start(io::Error),
    /// This core does not exist, or the process may not use it.
    #[error("cannot pin a thread to core {0}")]
    Core(usize),
}

/// A thread that takes none of the host's signals. Dropping it waits for its end, except in a forked child,
/// where it does not exist.
pub struct Thread {
    /// `None` once it is detached.
    handle: Option<JoinHandle<()>>,
    process: Process,
}

impl Thread {
    /// Returns once the thread is in its place. `name` has at most 15 bytes.
    pub fn spawn(name: &str, role: Role, work: impl FnOnce() + Send + 'static) -> Result<Self, ThreadError> {
        let process = Process::current();
        let (report, reports) = mpsc::sync_channel(1);
        let start = move || match settle(role) {
            Ok(_held) => {
                let _ = report.send(Ok(()));
                drop(report);
                work();
            }
            Err(error) => _ = report.send(Err(error)),
        };
        let builder = std::thread::Builder::new().name(name.into());
        let handle = with_signals_blocked(|| builder.spawn(start)).map_err(ThreadError::Start)?;
        let thread = Self { handle: Some(handle), process };
        // Sleeping here also gives the thread its first turn, on the core of a real-time starter.
        reports.recv().expect("a thread reports before it works").map(|()| thread)
    }

    fn running_here(&self) -> Option<&JoinHandle<()>> {
        self.handle.as_ref().filter(|_| !self.process.is_forked())
    }

    /// True in a forked child.
    pub fn is_finished(&self) -> bool {
        self.running_here().is_none_or(JoinHandle::is_finished)
    }

    /// Wakes the thread from [`std::thread::park`].
    pub fn unpark(&self) {
        self.running_here().inspect(|handle| handle.thread().unpark());
    }

    /// Lets the thread run on with nobody waiting for it. From now on it counts as finished.
    pub fn detach(&mut self) {
        drop(self.take_handle());
    }

    fn take_handle(&mut self) -> Option<JoinHandle<()>> {
        let handle = self.handle.take();
        if self.process.is_forked() {
            // Here the C library has already taken back all that the handle refers to.
            std::mem::forget(handle);
            return None;
        }
        handle
    }
}

impl Drop for Thread {
    fn drop(&mut self) {
        // A thread that panicked has already said so.
        self.take_handle().map(JoinHandle::join);
    }
}

/// Puts the calling thread where its role says, and gives what a `Tick` thread holds while it lives.
fn settle(role: Role) -> Result<Option<(Spinner, Footprint)>, ThreadError> {
    let pin = |core| cores::move_to([core]).then_some(()).ok_or(ThreadError::Core(core));
    match role {
        Role::Tick { core } => {
            pin(core)?;
            Ok(Some((Spinner::on(core), Footprint::of_stack())))
        }
        Role::Background { core } => {
            match core {
                Some(core) => pin(core)?,
                None => cores::move_aside(),
            }
            take_normal_priority();
            Ok(None)
        }
    }
}

/// Giving up priority needs no privilege. A thread that has less than the normal keeps what it cannot regain.
fn take_normal_priority() {
    // SAFETY: the parameters are integers.
    let parameters: libc::sched_param = unsafe { std::mem::zeroed() };
    // SAFETY: the parameters outlive the call.
    unsafe { libc::pthread_setschedparam(libc::pthread_self(), libc::SCHED_OTHER, &parameters) };
    // SAFETY: the call takes only numbers. On Linux it concerns the calling thread alone.
    if unsafe { libc::getpriority(libc::PRIO_PROCESS, 0) } < 0 {
        // SAFETY: as above.
        unsafe { libc::setpriority(libc::PRIO_PROCESS, 0, 0) };
    }
}

/// A new thread inherits the mask, so there is no moment at which a signal could reach it.
fn with_signals_blocked<T>(spawn: impl FnOnce() -> T) -> T {
    // SAFETY: a set is an array of integers.
    let [mut blocked, mut before]: [libc::sigset_t; 2] = unsafe { std::mem::zeroed() };
    // SAFETY: the set outlives the call.
    unsafe { libc::sigfillset(&mut blocked) };
    for signal in FAULT_SIGNALS {
        // SAFETY: the set outlives the call.
        unsafe { libc::sigdelset(&mut blocked, signal) };
    }
    // SAFETY: both sets outlive the call.
    unsafe { libc::pthread_sigmask(libc::SIG_BLOCK, &blocked, &mut before) };
    let result = spawn();
    // SAFETY: the set outlives the call.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut()) };
    result
}
