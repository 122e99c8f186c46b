//! Paths that are no ordinary files: standard input and pipes.

use std::path::Path;

pub fn is_standard_input(path: &Path) -> bool {
    path == Path::new("-")
}

/// Whether a path can be read more than once, as a pipe cannot.
pub fn is_regular(path: &Path) -> bool {
    !is_standard_input(path) && path.is_file()
}

pub fn name_of(path: &Path) -> String {
    if path == Path::new("-") { "standard input".into() } else { path.display().to_string() }
}
