//! Ctrl-C, SIGTERM and SIGHUP as a request to stop, so that a replay can still finish its files.

use std::io;
use std::mem::MaybeUninit;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU64, Ordering::SeqCst};
use std::time::Instant;

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::{flag, low_level};

/// `timeout` and a closing terminal each send their signal twice at once, which is still one request.
const REPEAT_WITHIN_MS: u64 = 100;

/// The signal that has come, if any has. By default none is listened for.
#[derive(Clone, Default)]
pub struct Interrupt {
    has_come: Arc<AtomicBool>,
    signal: Arc<AtomicI32>,
}

impl Interrupt {
    /// A second signal ends the process at once, in case it cannot write. One that the process was started to
    /// ignore, as by `nohup`, stays ignored.
    pub fn listen() -> io::Result<Self> {
        let interrupt = Self::default();
        let start = Instant::now();
        let first_ms = Arc::new(AtomicU64::new(u64::MAX));
        for signal in [SIGINT, SIGTERM, SIGHUP].into_iter().filter(|&signal| !is_ignored(signal)) {
            let interrupt = interrupt.clone();
            let first_ms = first_ms.clone();
            let on_signal = move || {
                let now_ms = start.elapsed().as_millis() as u64;
                if now_ms.saturating_sub(first_ms.fetch_min(now_ms, SeqCst)) > REPEAT_WITHIN_MS {
                    let _ = low_level::emulate_default_handler(signal);
                }
                interrupt.signal.store(signal, SeqCst);
                interrupt.has_come.store(true, SeqCst);
            };
            // SAFETY: the handler reads the clock, uses atomics and raises a signal, all of which a handler
            // may do.
            unsafe { low_level::register(signal, on_signal) }?;
        }
        Ok(interrupt)
    }

    /// A flag that is set when a signal comes.
    pub fn stop(&self) -> Arc<AtomicBool> {
        self.has_come.clone()
    }

    pub fn has_come(&self) -> bool {
        self.has_come.load(SeqCst)
    }

    /// Ends the process as the signal would have, so that a shell's loop stops too.
    pub fn obey(&self) -> io::Result<()> {
        if self.has_come() { low_level::emulate_default_handler(self.signal.load(SeqCst)) } else { Ok(()) }
    }
}

/// Makes a write past `ulimit -f` fail as on a full disk, where it would kill the process without a word.
pub fn survive_file_size_limit() -> io::Result<()> {
    flag::register(SIGXFSZ, Arc::default()).map(drop)
}

fn is_ignored(signal: i32) -> bool {
    let mut action = MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: with no new action, the call only writes the current one to `action`.
    unsafe { libc::sigaction(signal, std::ptr::null(), action.as_mut_ptr()) };
    // SAFETY: zeros are a valid `sigaction`, and so is what the call writes.
    unsafe { action.assume_init() }.sa_sigaction == libc::SIG_IGN
}
