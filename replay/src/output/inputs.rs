//! The files that a command reads, which no output may replace, even with `--overwrite`.

use std::collections::HashSet;
use std::fs::{File, Metadata};
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::ensure;
use attick_models::atomic_file::Draft;

/// They are known by device and inode, so under any name or link.
pub struct Inputs(HashSet<(u64, u64)>);

impl Inputs {
    /// `-` is standard input.
    pub fn new(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Self {
        Self(paths.into_iter().filter_map(|path| identity(path.as_ref(), io::stdin().as_fd())).collect())
    }

    /// Fails if writing to `output` would touch an input. `-` is standard output.
    pub fn keep_from(&self, option: &str, output: &Path) -> anyhow::Result<()> {
        for path in [output, &Draft::path_for(output)] {
            ensure!(
                !identity(path, io::stdout().as_fd()).is_some_and(|file| self.0.contains(&file)),
                "{}: {option} would overwrite a file that this command uses; \
                 write it elsewhere, outside any folder of feeds",
                path.display()
            );
        }
        Ok(())
    }
}

/// What `path` names, where `-` stands for `standard`.
pub(super) fn metadata(path: &Path, standard: BorrowedFd<'_>) -> io::Result<Metadata> {
    if path == Path::new("-") {
        File::from(standard.try_clone_to_owned()?).metadata()
    } else {
        path.metadata()
    }
}

fn identity(path: &Path, standard: BorrowedFd<'_>) -> Option<(u64, u64)> {
    metadata(path, standard).ok().filter(Metadata::is_file).map(|file| (file.dev(), file.ino()))
}
