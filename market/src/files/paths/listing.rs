//! The files in a folder, at any depth, and those of them that hold no feed.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use alphanumeric_sort::compare_path;
use walkdir::WalkDir;

use super::streams::is_standard_input;
use crate::decode::account::{Account, Item};
use crate::decode::error::{FeedError, Result};

/// What Databento puts beside the data of a download.
const DOWNLOAD_NOTES: [&str; 5] =
    ["manifest.json", "metadata.json", "condition.json", "symbology.json", "symbology.csv"];
const NOTE_WORDS: [&str; 3] = ["readme", "license", "licence"];
const NOTE_EXTENSIONS: [&str; 6] = ["", "txt", "md", "rst", "html", "pdf"];
const CHECKSUM_EXTENSIONS: [&str; 6] = ["checksum", "crc", "md5", "md5sum", "sha1", "sha256"];

/// The paths, with each folder replaced by its files in name order. All must exist.
pub fn list_files(paths: &[impl AsRef<Path>], account: &mut Account) -> Result<Vec<PathBuf>> {
    let mut paths: Vec<&Path> = paths.iter().map(AsRef::as_ref).collect();
    // A shell's `part*` puts `part10` before `part2`.
    if paths.is_sorted_by_key(|path| path.as_os_str()) {
        paths.sort_by(|left, right| compare_path(left, right));
    }
    let mut files = Vec::new();
    for path in paths {
        let failed = |error| FeedError::new(path.display(), error);
        if is_standard_input(path) || !path.metadata().map_err(failed)?.is_dir() {
            files.push(path.into());
        } else {
            files.extend(list_folder(path, account)?);
        }
    }
    Ok(files)
}

fn list_folder(folder: &Path, account: &mut Account) -> Result<Vec<PathBuf>> {
    let mut pass_over = |reason, path: &Path| {
        let inside = path.strip_prefix(folder).unwrap_or(path);
        account.pass_over(Item::File, reason, inside.as_os_str().as_encoded_bytes());
    };
    let mut files = Vec::new();
    let mut real_paths = HashSet::new();
    let mut entries = WalkDir::new(folder)
        .follow_links(true)
        .sort_by(|left, right| compare_path(left.file_name(), right.file_name()))
        .into_iter();
    while let Some(entry) = entries.next() {
        let entry = match entry {
            Ok(entry) => entry,
            Err(error) => {
                let path = error.path().unwrap_or(folder);
                match error.io_error() {
                    None => pass_over("that another name leads to", path),
                    Some(_) if path.is_symlink() && !path.exists() => {
                        pass_over("whose link leads nowhere", path)
                    }
                    Some(cause) => return Err(FeedError::new(path.display(), cause)),
                }
                continue;
            }
        };
        let path = entry.path();
        let is_folder = entry.file_type().is_dir();
        let real = || path.canonicalize().map_err(|error| FeedError::new(path.display(), error));
        let reason = if entry.depth() > 0 && is_hidden(path) {
            "whose name starts with . or _"
        } else if !is_folder && !entry.file_type().is_file() {
            "of a kind that is read only when named, such as a pipe"
        } else if !is_folder && is_note(path) {
            "of notes or checksums"
        } else if !real_paths.insert(real()?) {
            "that another name leads to"
        } else {
            files.extend((!is_folder).then(|| path.to_owned()));
            continue;
        };
        pass_over(reason, path);
        if is_folder {
            entries.skip_current_dir();
        }
    }
    if files.is_empty() {
        return Err(FeedError::new(folder.display(), "expected feed files in the folder, found none"));
    }
    Ok(files)
}

fn is_hidden(path: &Path) -> bool {
    matches!(path.file_name().unwrap_or_default().as_encoded_bytes(), [b'.' | b'_', ..])
}

/// Whether a file describes the data beside it. `LOBSTER_ReadMe.txt` does, and `licensed_feed.csv` does not.
fn is_note(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let (stem, extension) = name.rsplit_once('.').unwrap_or((&name, ""));
    let mut words = stem.split(|letter: char| !letter.is_alphabetic());
    DOWNLOAD_NOTES.contains(&&*name)
        || CHECKSUM_EXTENSIONS.contains(&extension)
        || NOTE_EXTENSIONS.contains(&extension) && words.any(|word| NOTE_WORDS.contains(&word))
}
