//! Compiled kernels on disk. The cache only saves time: whatever goes wrong with it, the compiler runs.

use crate::error::Error;
use attick_models::atomic_file::{self, Access};
use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use xxhash_rust::xxh3::{xxh3_128, xxh3_128_with_seed};

const MAX_ENTRIES: usize = 256;
const EXTENSION: &str = "kernel";

/// `ATTICK_KERNEL_CACHE`, or else `attick/kernels` in the user's cache folder.
pub(crate) fn folder() -> Option<PathBuf> {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let caches = || variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")));
    variable("ATTICK_KERNEL_CACHE").or_else(|| Some(caches()?.join("attick/kernels")))
}

/// What `compile` makes of `recipe`, which names the compiler, its options and the source.
pub(crate) fn cached(
    folder: Option<&Path>,
    recipe: &str,
    compile: impl FnOnce() -> Result<Vec<u8>, Error>,
) -> Result<Vec<u8>, Error> {
    let Some(folder) = folder.filter(|folder| is_private(folder)) else { return compile() };
    let key = xxh3_128(recipe.as_bytes());
    let path = folder.join(format!("{key:032x}.{EXTENSION}"));
    // An entry is a checksum and then the image. The key is its seed, so a renamed entry is a damaged one.
    let checksum = |image: &[u8]| xxh3_128_with_seed(image, key as u64).to_le_bytes();
    let entry = fs::read(&path).unwrap_or_default();
    if let Some((_, image)) = entry.split_first_chunk().filter(|(sum, image)| **sum == checksum(image)) {
        return Ok(image.to_vec());
    }
    let image = compile()?;
    let _ = store(folder, &path, &[&checksum(&image)[..], &image].concat());
    Ok(image)
}

/// Entries are code that this process will run, so nobody else may be able to write them.
fn is_private(folder: &Path) -> bool {
    // SAFETY: `geteuid` has no preconditions.
    let user = unsafe { libc::geteuid() };
    let made = DirBuilder::new().recursive(true).mode(0o700).create(folder);
    made.and_then(|()| folder.metadata()).is_ok_and(|found| found.uid() == user && found.mode() & 0o022 == 0)
}

fn store(folder: &Path, path: &Path, entry: &[u8]) -> io::Result<()> {
    atomic_file::write(path, entry, Access::Owner)?;

    let paths = fs::read_dir(folder)?.flatten().map(|entry| entry.path());
    let entries = paths.filter(|path| path.extension().is_some_and(|extension| extension == EXTENSION));
    let mut dated: Vec<_> =
        entries.filter_map(|path| Some((path.metadata().ok()?.modified().ok()?, path))).collect();
    dated.sort_unstable();
    dated.iter().rev().skip(MAX_ENTRIES).try_for_each(|(_, path)| fs::remove_file(path))
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::os::unix::fs::PermissionsExt;

    /// Whether the compiler had to run.
    fn compiles(folder: &Path, recipe: &str) -> bool {
        let mut has_run = false;
        let image = cached(Some(folder), recipe, || {
            has_run = true;
            Ok(recipe.repeat(9).into_bytes())
        });
        assert_eq!(image.unwrap(), recipe.repeat(9).into_bytes());
        has_run
    }

    #[test]
    fn an_entry_is_reused_until_it_is_damaged() {
        let parent = tempfile::tempdir().unwrap();
        let folder = parent.path().join("kernels");
        assert_eq!([compiles(&folder, "a"), compiles(&folder, "a")], [true, false]);
        assert_eq!(folder.metadata().unwrap().mode() & 0o777, 0o700);
        let path = fs::read_dir(&folder).unwrap().next().unwrap().unwrap().path();
        let whole = fs::read(&path).unwrap();
        for at in 0..whole.len() {
            let mut flipped = whole.clone();
            flipped[at] ^= 1;
            for damaged in [&flipped, &whole[..at]] {
                fs::write(&path, damaged).unwrap();
                assert_eq!([compiles(&folder, "a"), compiles(&folder, "a")], [true, false]);
            }
        }
        assert!(compiles(&folder, "b"));
    }

    #[test]
    fn a_folder_that_others_can_write_is_not_used() {
        let folder = tempfile::tempdir().unwrap();
        fs::set_permissions(&folder, fs::Permissions::from_mode(0o700)).unwrap();
        assert_eq!([compiles(folder.path(), "a"), compiles(folder.path(), "a")], [true, false]);
        fs::set_permissions(&folder, fs::Permissions::from_mode(0o777)).unwrap();
        assert!(compiles(folder.path(), "a"));
    }

    #[test]
    fn old_entries_make_way_and_other_files_stay() {
        let parent = tempfile::tempdir().unwrap();
        let folder = parent.path().join("kernels");
        assert!(compiles(&folder, "first"));
        fs::write(folder.join("notes"), "mine").unwrap();
        assert!((0..MAX_ENTRIES + 5).all(|index| compiles(&folder, &index.to_string())));
        assert_eq!(fs::read_dir(&folder).unwrap().count(), MAX_ENTRIES + 1);
        assert!(folder.join("notes").exists());
    }
}
