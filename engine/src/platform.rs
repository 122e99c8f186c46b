//! What works out an engine's answers. Their last bits depend on it.

use std::fmt;

/// What worked out a prediction. The same inputs give the same bits only on the same platform.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Platform {
    /// The release of attick. `None` if a journal does not say.
    pub release: Option<String>,
    /// `cpu`, `cuda` or `reference`.
    pub device: String,
    /// The CPU's instruction set: `avx512`, `avx2`, `neon` or `portable`. `None` on another device, and if a
    /// journal does not say.
    pub instructions: Option<String>,
}

impl fmt::Display for Platform {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        // A journal is a file from elsewhere, and its words may go to a terminal.
        write!(out, "{}", self.device.escape_debug())?;
        if let Some(instructions) = &self.instructions {
            write!(out, " with {}", instructions.escape_debug())?;
        }
        match &self.release {
            Some(release) => write!(out, ", by attick {}", release.escape_debug()),
            None => write!(out, ", by a release that recorded no more"),
        }
    }
}
