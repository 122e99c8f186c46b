//! A file that takes its place only when it is whole.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Context;

/// `.NAME.ending` beside `NAME`. Readers of a folder of Parquet files pass over such names.
pub fn hidden_beside(path: &Path, ending: &str) -> PathBuf {
    let name = [".".as_ref(), path.file_name().unwrap_or_default(), ".".as_ref(), ending.as_ref()];
    path.with_file_name(OsString::from_iter(name))
}

/// It has a fixed name and a lock, so what a killed process left is taken over by the next, and never piles up.
pub struct Draft {
    locked: File,
    path: PathBuf,
    /// `None` once published.
    target: Option<PathBuf>,
}

impl Draft {
    /// Waits while another thread or process drafts the same file.
    pub fn claim(target: &Path) -> anyhow::Result<Self> {
        let path = hidden_beside(target, "part");
        let locked = lock(&path).with_context(|| format!("cannot write {}", target.display()))?;
        Ok(Self { locked, path, target: Some(target.into()) })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn publish(mut self) -> anyhow::Result<()> {
        let target = self.target.as_ref().expect("publishing consumes the draft");
        let renamed = self.locked.sync_all().and_then(|()| fs::rename(&self.path, target));
        renamed.with_context(|| format!("cannot write {}", target.display()))?;
        self.target = None;
        Ok(())
    }
}

fn lock(path: &Path) -> io::Result<File> {
    loop {
        let file = File::options().write(true).create(true).truncate(false).open(path)?;
        file.lock()?;
        // Whoever held the lock has renamed or removed the file, unless they were killed.
        let inode = file.metadata()?.ino();
        if path.metadata().is_ok_and(|named| named.ino() == inode) {
            return Ok(file);
        }
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        if self.target.is_some() {
            let _ = fs::remove_file(&self.path);
        }
    }
}
