//! A file while it is written: `.NAME.part` beside `NAME`, under a lock.
//!
//! The name is fixed, so two writers of one file meet at the lock, and what a killed process left is replaced
//! by the next and never piles up.

use std::ffi::OsString;
use std::fs::{self, File, Metadata, Permissions, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use xxhash_rust::xxh3::xxh3_64;

use super::target::{Access, Target, create_new, draft_beside, folder_of, follow_links, is_same_file};

/// The limit of Linux's usual file systems.
const MAX_NAME_BYTES: usize = 255;

/// `.NAME.ending` beside `NAME`. Readers of a folder of Parquet files pass over such names.
pub fn hidden_beside(path: &Path, ending: &str) -> PathBuf {
    let name = path.file_name().unwrap_or_default();
    let hidden = OsString::from_iter([".".as_ref(), name, ".".as_ref(), ending.as_ref()]);
    if hidden.len() > MAX_NAME_BYTES {
        return path.with_file_name(format!(".{:016x}.{ending}", xxh3_64(name.as_encoded_bytes())));
    }
    path.with_file_name(hidden)
}

impl Target {
    /// Starts the file. While another thread or process is writing it, this gives
    /// [`ErrorKind::ResourceBusy`].
    pub fn claim(self) -> io::Result<Draft> {
        Draft::claim(self, false)
    }

    /// Writes the whole file, after any other writer of it. A failure, or a crash at any moment, leaves the
    /// old content or the new.
    pub fn write(self, bytes: &[u8]) -> io::Result<()> {
        let mut draft = Draft::claim(self, true)?;
        draft.file()?.write_all(bytes)?;
        draft.publish()
    }
}

/// Writes a file whose name is attick's alone, such as an entry of its cache, over whatever is there.
pub fn write(path: &Path, bytes: &[u8], access: Access) -> io::Result<()> {
    Target::new(path, "file", |_| true).overwrite(true).access(access).write(bytes)
}

#[derive(Clone, Copy, PartialEq)]
enum Progress {
    /// What an earlier run left. It stays until this run has something to write.
    Leftover,
    Writing,
    /// Published, or kept where it is.
    Done,
}

/// Dropping it removes it, unless it has been published or kept.
pub struct Draft {
    target: Target,
    /// The file at the target, as it was when it was found replaceable.
    earlier: Option<Metadata>,
    path: PathBuf,
    locked: File,
    progress: Progress,
}

impl Draft {
    fn claim(target: Target, waits: bool) -> io::Result<Self> {
        let path = Self::path_for(&target.path);
        let (locked, progress) = lock(&path, target.access, waits)?;
        let mut draft = Self { target, earlier: None, path, locked, progress };
        // Under the lock, so that no other writer changes the file while it is judged.
        draft.earlier = draft.target.replaceable()?;
        Ok(draft)
    }

    /// The name of the draft of `file`.
    pub fn path_for(file: &Path) -> PathBuf {
        hidden_beside(&follow_links(file), "part")
    }

    /// Where the draft itself lies.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether publishing would replace a file with something in it.
    pub fn replaces_content(&self) -> bool {
        fs::metadata(&self.target.path).is_ok_and(|found| found.len() > 0)
    }

    /// The file to write to. It is empty at the first call.
    pub fn file(&mut self) -> io::Result<&File> {
        if self.progress == Progress::Leftover {
            // A new file, since the leftover may have another owner, or a second name by now.
            let fresh = draft_beside(&self.path, self.target.access)?;
            fresh.as_file().lock()?;
            self.locked = fresh.persist(&self.path)?;
            self.progress = Progress::Writing;
        }
        if let (Some(earlier), Access::All) = (&self.earlier, self.target.access) {
            // A result that was made private stays so. Some file systems have no permissions to set.
            let mode = earlier.mode() & 0o777 | Access::Owner as u32;
            let _ = self.locked.set_permissions(Permissions::from_mode(mode));
        }
        Ok(&self.locked)
    }

    /// Gives the file its place. After a failure it is still a draft, and can be kept.
    pub fn publish(&mut self) -> io::Result<()> {
        self.file()?.sync_all()?;
        if !self.is_target_as_found() {
            self.target.replaceable()?;
        }
        fs::rename(&self.path, &self.target.path)?;
        self.progress = Progress::Done;
        // This makes the rename outlast a power cut. The file is in place even if a folder cannot be synced.
        let _ = File::open(folder_of(&self.path)).and_then(|folder| folder.sync_all());
        Ok(())
    }

    /// Leaves what this run wrote under the draft's name, and gives that name. `None` if it wrote nothing.
    pub fn keep(mut self) -> Option<PathBuf> {
        let has_content = self.progress == Progress::Writing && self.locked.metadata().ok()?.len() > 0;
        has_content.then(|| {
            self.progress = Progress::Done;
            self.path.clone()
        })
    }

    /// A run can take hours, in which the user may put something else at the target.
    fn is_target_as_found(&self) -> bool {
        let last_change = |file: &Metadata| (file.len(), file.ctime(), file.ctime_nsec());
        match (&self.earlier, fs::metadata(&self.target.path)) {
            (Some(then), Ok(now)) => is_same_file(then, &now) && last_change(then) == last_change(&now),
            _ => false,
        }
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        if self.progress == Progress::Writing {
            let _ = fs::remove_file(&self.path);
        }
        // Closing the file is not enough while a forked child holds a copy of it.
        let _ = self.locked.unlock();
    }
}

fn lock(path: &Path, access: Access, waits: bool) -> io::Result<(File, Progress)> {
    loop {
        let (file, progress) = match create_new(path, access) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => match open_leftover(path) {
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                leftover => (leftover?, Progress::Leftover),
            },
            created => (created?, Progress::Writing),
        };
        match file.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) if waits => file.lock()?,
            Err(TryLockError::WouldBlock) => {
                return Err(io::Error::new(ErrorKind::ResourceBusy, "another run is writing this file"));
            }
            // Some clusters' file systems have no locks. A file that this run made is its own all the same.
            Err(TryLockError::Error(_)) if progress == Progress::Writing => {}
            Err(TryLockError::Error(error)) => return Err(in_the_way(path, error)),
        }
        // Whoever held the lock has renamed or removed the file, unless they kept it or were killed.
        let opened = file.metadata()?;
        if fs::symlink_metadata(path).is_ok_and(|named| is_same_file(&named, &opened)) {
            return Ok((file, progress));
        }
    }
}

fn open_leftover(path: &Path) -> io::Result<File> {
    if !fs::symlink_metadata(path)?.is_file() {
        return Err(in_the_way(path, io::Error::other("it is no regular file")));
    }
    // A network file system locks only what is open for writing.
    File::options().write(true).open(path).map_err(|error| in_the_way(path, error))
}

fn in_the_way(path: &Path, cause: io::Error) -> io::Error {
    io::Error::new(cause.kind(), format!("{} is in the way of the draft: {cause}", path.display()))
}
