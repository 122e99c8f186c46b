//! A file's or a pipe's bytes as they are stored: counted, and read only until the feed is told to stop.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

/// How long a quiet pipe is waited for between two looks at the stop.
const WAIT_MS: libc::c_int = 50;

pub const STOPPED: &str = "stopped before the end";

/// What all the files of one feed share.
#[derive(Clone, Default)]
pub struct ReadControl {
    /// As in [`Progress`](crate::Progress).
    pub done: Arc<AtomicU64>,
    pub stop: Arc<AtomicBool>,
}

pub struct Stored {
    file: File,
    may_wait: bool,
    control: ReadControl,
}

impl Stored {
    /// `-` is standard input.
    pub fn open(path: &Path, control: &ReadControl) -> io::Result<Self> {
        let file = if path == Path::new("-") {
            io::stdin().as_fd().try_clone_to_owned()?.into()
        } else {
            // Otherwise opening a named pipe would wait for its writer, and could not be stopped.
            File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)?
        };
        Ok(Self { may_wait: !file.metadata()?.is_file(), file, control: control.clone() })
    }

    /// Another handle, if it is a regular file.
    pub fn seekable(&self) -> Option<File> {
        self.file.try_clone().ok().filter(|_| !self.may_wait)
    }

    /// Waits a moment for bytes, or for their end.
    fn is_ready(&self) -> bool {
        let mut wanted = libc::pollfd { fd: self.file.as_raw_fd(), events: libc::POLLIN, revents: 0 };
        // SAFETY: the pointer is to one live `pollfd`.
        unsafe { libc::poll(&mut wanted, 1, WAIT_MS) > 0 }
    }
}

impl Read for Stored {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while !self.control.stop.load(Relaxed) {
            if self.may_wait && !self.is_ready() {
                continue;
            }
            match self.file.read(buffer) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                read => return read.inspect(|&count| _ = self.control.done.fetch_add(count as u64, Relaxed)),
            }
        }
        Err(io::Error::other(STOPPED))
    }
}
