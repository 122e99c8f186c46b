//! How an output is known to be attick's own.
//!
//! Its content cannot prove that: a user's table may have our columns, and a result may have been edited. So
//! each output carries a mark, an extended attribute with its kind and its fingerprint, which takes its place
//! in the same rename as the bytes. A file with no mark, such as a copy, is judged strictly by its content.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use attick_models::atomic_file::{Draft, Target};
use rustix::fs::{XattrFlags, fsetxattr, getxattr};
use xxhash_rust::xxh3::xxh3_128;

use super::fingerprint::fingerprint;

const ATTRIBUTE: &str = "user.attick";
/// Room for a kind's name and a fingerprint.
const MAX_MARK_BYTES: usize = 128;
/// Every page and picture names attick well within this.
const HEAD_BYTES: u64 = 1024;
const SEAL: &str = "<!-- written by attick: ";

/// An output replaces only one of its own kind.
#[derive(Clone, Copy)]
pub enum Kind {
    /// A table of predictions, in CSV or Parquet.
    Predictions,
    /// A replay's HTML page.
    Report,
    /// An SVG picture of a model's attention.
    Heatmap,
}

impl Kind {
    fn name(self) -> &'static str {
        match self {
            Self::Predictions => "predictions",
            Self::Report => "report",
            Self::Heatmap => "heatmap",
        }
    }

    /// `looks_own` judges a file that has no mark.
    pub fn target(self, path: &Path, looks_own: impl Fn(&Path) -> bool + Send + Sync + 'static) -> Target {
        Target::new(path, self.name(), move |earlier| {
            let mut found = [0; MAX_MARK_BYTES];
            match getxattr(earlier, ATTRIBUTE, &mut found) {
                Ok(length) => self.mark_for(earlier).is_ok_and(|mark| *mark.as_bytes() == found[..length]),
                Err(_) => looks_own(earlier),
            }
        })
    }

    /// Marks a draft that is whole.
    pub(super) fn mark(self, draft: &mut Draft) -> io::Result<()> {
        draft.file()?;
        let mark = self.mark_for(draft.path())?;
        // Some file systems have no extended attributes.
        let _ = fsetxattr(draft.file()?, ATTRIBUTE, mark.as_bytes(), XattrFlags::empty());
        Ok(())
    }

    fn mark_for(self, path: &Path) -> io::Result<String> {
        Ok(format!("{} {}", self.name(), fingerprint(path, || io::Result::Ok(()))?))
    }
}

/// Ends a page or a picture with a comment that holds its checksum. An editor that saves by renaming drops
/// the mark, but keeps this.
pub(super) fn sealed(markup: &str) -> String {
    format!("{markup}{SEAL}{:032x} -->\n", xxh3_128(markup.as_bytes()))
}

/// Whether a page or a picture starts with `start` and has `soon` shortly after, and any seal on it is whole.
pub fn is_unchanged_markup(path: &Path, start: &str, soon: &str) -> bool {
    let mut head = Vec::new();
    let begins_alike = File::open(path).and_then(|file| file.take(HEAD_BYTES).read_to_end(&mut head)).is_ok()
        && String::from_utf8_lossy(&head).strip_prefix(start).is_some_and(|rest| rest.contains(soon));
    let has_whole_seal =
        |text: String| text.rsplit_once(SEAL).is_none_or(|(markup, _)| sealed(markup) == text);
    begins_alike && std::fs::read_to_string(path).is_ok_and(has_whole_seal)
}
