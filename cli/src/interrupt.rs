//! Ctrl-C and SIGTERM as a request to stop, so that a replay can still finish its files.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::{flag, low_level};

/// The signal that has come, if any has. By default none is listened for.
#[derive(Clone, Default)]
pub struct Interrupt(Arc<AtomicUsize>);

impl Interrupt {
    /// A second signal ends the process at once, in case it is waiting for input.
    pub fn listen() -> io::Result<Self> {
        let (interrupt, has_come) = (Self::default(), Arc::new(AtomicBool::new(false)));
        for signal in [SIGINT, SIGTERM] {
            flag::register_conditional_default(signal, has_come.clone())?;
            flag::register(signal, has_come.clone())?;
            flag::register_usize(signal, interrupt.0.clone(), signal as usize)?;
        }
        Ok(interrupt)
    }

    #[inline]
    pub fn has_come(&self) -> bool {
        self.0.load(Relaxed) != 0
    }

    /// Ends the process as the signal would have, so that a shell's loop stops too.
    pub fn obey(&self) -> io::Result<()> {
        if self.has_come() { low_level::emulate_default_handler(self.0.load(Relaxed) as i32) } else { Ok(()) }
    }
}
