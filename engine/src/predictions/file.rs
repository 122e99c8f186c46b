//! A ring in a file: making one, opening one, and telling whether its writer lives.
//!
//! The writer holds a lock on the file, which the kernel drops however the process ends. A new writer makes a
//! new file and renames it into place, so the readers of the old one keep a mapping that stays valid.

use std::fs::{self, File, Permissions, TryLockError};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use attick_models::atomic_file::{self, Access};
use attick_process::UnforkedFile;
use memmap2::{MmapOptions, MmapRaw};

use super::layout::{BLOCK_WORDS, Layout, MAGIC};
use super::memory::Memory;

pub struct RingFile {
    file: File,
    path: PathBuf,
}

/// Tells other processes that the writer lives. The file is opened again for it, because a lock would last as
/// long as any descriptor or mapping that came from the same opening, and a forked child inherits those.
pub struct WriterLock(UnforkedFile);

impl WriterLock {
    fn take(path: &Path) -> io::Result<Self> {
        let file = UnforkedFile::open(|| File::options().write(true).open(path))?;
        file.lock()?;
        Ok(Self(file))
    }

    /// Closing the file is not enough: a child that is being spawned holds a copy of it for a moment.
    pub fn release(&self) {
        let _ = self.0.unlock();
    }
}

fn invalid(message: String) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, message)
}

impl RingFile {
    /// Makes the file and maps it for writing. A ring whose writer is gone is replaced; any other file is
    /// not.
    pub fn create(path: &Path, layout: &Layout, names: &[u8]) -> io::Result<(Self, WriterLock, MmapRaw)> {
        let replaces = match Self::open(path) {
            Ok((old, _)) if old.has_writer() => {
                return Err(io::Error::new(ErrorKind::ResourceBusy, "another writer is publishing here"));
            }
            Ok(_) => true,
            Err(error) if error.kind() == ErrorKind::NotFound => false,
            Err(error) => return Err(io::Error::new(error.kind(), format!("{error}; it was left as it is"))),
        };
        let draft = atomic_file::draft_beside(path, Access::Owner)?;
        draft.as_file().write_all(bytemuck::bytes_of(&layout.header()))?;
        draft.as_file().write_all(names)?;
        // Real zeros, not a hole: a full disk must be an error now rather than SIGBUS on some later tick.
        let rest = layout.bytes() - 8 * BLOCK_WORDS - names.len();
        io::copy(&mut io::repeat(0).take(rest as u64), &mut draft.as_file())?;
        let lock = WriterLock::take(draft.path())?;
        // Read-only even to its owner, because truncating a mapped file would kill the writer.
        draft.as_file().set_permissions(Permissions::from_mode(0o400))?;
        let mapping = MmapOptions::new().populate().map_raw(draft.as_file())?;
        let file = if replaces { draft.persist(path) } else { draft.persist_noclobber(path) }?;
        Ok((Self { file, path: std::path::absolute(path)? }, lock, mapping))
    }

    fn open(path: &Path) -> io::Result<(Self, [u64; BLOCK_WORDS])> {
        let not_a_ring = || invalid("expected a prediction ring, found another kind of file".into());
        // Opening a pipe would wait for its other end.
        let metadata = fs::metadata(path)?;
        if !metadata.is_file() || metadata.len() < 8 * BLOCK_WORDS as u64 {
            return Err(not_a_ring());
        }
        let mut file = File::open(path)?;
        let mut header = [0; BLOCK_WORDS];
        file.read_exact(bytemuck::bytes_of_mut(&mut header))?;
        if header[0] != MAGIC {
            return Err(not_a_ring());
        }
        Ok((Self { file, path: std::path::absolute(path)? }, header))
    }

    /// Opens a ring and maps it for reading only.
    pub fn attach(path: &Path) -> io::Result<(Self, Memory)> {
        let (ring, header) = Self::open(path)?;
        let layout = Layout::from_header(&header).map_err(invalid)?;
        let expected = layout.bytes();
        let found = ring.file.metadata()?.len();
        if expected as u64 != found {
            return Err(invalid(format!("expected a ring of {expected} bytes, found {found}")));
        }
        let mut names = vec![0; layout.names_bytes];
        (&ring.file).read_exact(&mut names)?;
        let names = serde_json::from_slice::<Vec<String>>(&names)
            .ok()
            .filter(|names| names.len() == layout.shape.outputs)
            .ok_or_else(|| invalid("the ring's output names are damaged".into()))?;
        let mapping = MmapOptions::new().len(expected).populate().map_raw_read_only(&ring.file)?;
        Ok((ring, Memory::new(mapping, layout, names)))
    }

    pub fn has_writer(&self) -> bool {
        matches!(self.file.try_lock_shared(), Err(TryLockError::WouldBlock))
    }

    /// Whether the path now names another file.
    pub fn is_replaced(&self) -> bool {
        match (self.file.metadata(), fs::metadata(&self.path)) {
            (Ok(ours), Ok(there)) => (ours.dev(), ours.ino()) != (there.dev(), there.ino()),
            _ => false,
        }
    }
}
