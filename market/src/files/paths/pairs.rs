//! The two files of a LOBSTER recording, found by their names.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

pub const HALVES: [&str; 2] = ["message", "orderbook"];

/// The file's name in lower case, and which half it says that it is and where.
pub fn half_in_name(path: &Path) -> Option<(String, usize, usize)> {
    let name = path.file_name()?.to_str()?.to_ascii_lowercase();
    let (at, half) = (0..2).filter_map(|half| Some((name.rfind(HALVES[half])?, half))).max()?;
    Some((name, half, at))
}

/// Finds each file's other half. A folder is listed at most once, however many files it has.
#[derive(Default)]
pub struct Partners {
    /// For each folder, its files' names by their [`plain_name`].
    folders: HashMap<PathBuf, HashMap<String, Vec<String>>>,
}

impl Partners {
    /// The other file of the pair. Either may be compressed, and their letter case may differ.
    pub fn of(&mut self, path: &Path) -> Option<PathBuf> {
        let (_, half, at) = half_in_name(path)?;
        let mut wanted = path.file_name()?.to_str()?.to_owned();
        wanted.replace_range(at..at + HALVES[half].len(), HALVES[1 - half]);
        if path.with_file_name(&wanted).is_file() {
            return Some(path.with_file_name(wanted));
        }
        let folder = path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
        let names = self.folders.entry(folder.into()).or_insert_with(|| names_in(folder));
        let matching = names.get(&plain_name(&wanted))?.iter();
        let nearest = matching.min_by_key(|name| (!name.eq_ignore_ascii_case(&wanted), *name))?;
        Some(path.with_file_name(nearest))
    }
}

fn names_in(folder: &Path) -> HashMap<String, Vec<String>> {
    let mut names = HashMap::<_, Vec<_>>::new();
    let entries = folder.read_dir().into_iter().flatten().flatten();
    for name in entries.filter_map(|entry| entry.file_name().into_string().ok()) {
        names.entry(plain_name(&name)).or_default().push(name);
    }
    names
}

/// In lower case, and without the ending of a compression.
fn plain_name(name: &str) -> String {
    name.to_ascii_lowercase().trim_end_matches(".gz").trim_end_matches(".zst").into()
}
