//! Why a ring could not be made or opened.

use std::io;
use std::path::PathBuf;

/// Why a ring could not be made or opened.
#[derive(Debug, thiserror::Error)]
pub enum RingError {
    /// A ring of this shape cannot be made.
    #[error("a ring's {what} must be from {least} to {most}, found {found}")]
    Size {
        /// Which of its sizes is out of range.
        what: &'static str,
        /// The smallest that is allowed.
        least: usize,
        /// The largest that is allowed.
        most: usize,
        /// The size that was asked for.
        found: usize,
    },
    /// The system would not give the ring its memory.
    #[error("cannot map {bytes} bytes for the ring: {cause}")]
    Memory {
        /// The size of the whole ring.
        bytes: usize,
        /// The system's error.
        cause: io::Error,
    },
    /// The ring's file cannot be made or opened, or holds something else.
    #[error("{}: {cause}", path.display())]
    File {
        /// The file concerned.
        path: PathBuf,
        /// The system's error, or what is wrong with the content.
        cause: io::Error,
    },
}
