//! A file that is being opened, with what its format may need to know.

use std::path::{Path, PathBuf};

use super::options::FeedOptions;

/// A file that is being opened.
pub struct Opening<'a> {
    pub path: &'a Path,
    pub options: &'a FeedOptions,
    /// The file that is named as the other half of a LOBSTER pair.
    partner: Option<&'a Path>,
    /// The file that was given after this one.
    next: Option<&'a Path>,
    /// The one of these two that the reader has taken.
    pub taken: Option<&'a Path>,
}

impl<'a> Opening<'a> {
    pub fn new(
        path: &'a Path,
        partner: Option<&'a Path>,
        next: Option<&'a Path>,
        options: &'a FeedOptions,
    ) -> Self {
        Self { path, options, partner, next, taken: None }
    }

    /// Whether a file beside it is named as the other half of a LOBSTER pair.
    pub fn has_partner(&self) -> bool {
        self.partner.is_some()
    }

    /// That file, or else the one that was given after this one. It is then not read by itself.
    pub fn take_partner(&mut self) -> Option<PathBuf> {
        self.taken = self.partner.or(self.next);
        self.taken.map(Path::to_owned)
    }
}
