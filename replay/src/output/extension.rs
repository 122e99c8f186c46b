//! What a file's name says of its kind.

use std::path::Path;

/// Whether the name ends in one of these, in any letter case. They are given without the dot.
pub fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension()
        .is_some_and(|found| extensions.iter().any(|extension| found.eq_ignore_ascii_case(extension)))
}
