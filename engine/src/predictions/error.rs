//! Why a ring could not be made or opened.

use std::io;
use std::path::PathBuf;

/// Why a ring could not be made or opened.
#[derive(Debug, thiserror::Error)]
pub enum RingError {
    #[error("a ring's {what} must be from {least} to {most}, found {found}")]
    Size { what: &'static str, least: usize, most: usize, found: usize },
    #[error("cannot map {bytes} bytes for the ring: {cause}")]
    Memory { bytes: usize, cause: io::Error },
    #[error("{}: {cause}", path.display())]
    File { path: PathBuf, cause: io::Error },
}
