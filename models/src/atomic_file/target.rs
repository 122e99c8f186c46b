//! Where a file goes, and what it may replace there.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

/// As many as Linux follows in one path.
const MAX_LINKS: usize = 40;

/// Who may use a file, before the umask takes its share.
#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    /// Only its owner.
    Owner = 0o600,
    /// Everybody.
    All = 0o666,
}

/// Where a file goes, and what it may replace there.
///
/// Errors do not name the path. A file in the way gives [`ErrorKind::AlreadyExists`], so that each interface
/// can add its own way out.
pub struct Target {
    pub(super) path: PathBuf,
    kind: &'static str,
    is_own: Box<dyn Fn(&Path) -> bool + Send + Sync>,
    overwrite: bool,
    pub(super) access: Access,
}

impl Target {
    /// `is_own` tells whether an existing file is a `kind` of file, such as "model", as attick wrote it. Only
    /// such a file is replaced, or an empty one, as `mktemp` leaves.
    pub fn new(
        path: &Path,
        kind: &'static str,
        is_own: impl Fn(&Path) -> bool + Send + Sync + 'static,
    ) -> Self {
        let is_own = Box::new(is_own);
        Self { path: follow_links(path), kind, is_own, overwrite: false, access: Access::All }
    }

    /// With `true`, any regular file is replaced.
    pub fn overwrite(self, overwrite: bool) -> Self {
        Self { overwrite, ..self }
    }

    /// Chooses who may use the file.
    pub fn access(self, access: Access) -> Self {
        Self { access, ..self }
    }

    /// Fails if the file could not be written now. For asking before long work starts.
    pub fn check(&self) -> io::Result<()> {
        self.replaceable()?;
        draft_beside(&self.path, self.access).map(drop)
    }

    /// The file that is there now, if any. It is an error if that may not be replaced.
    pub(super) fn replaceable(&self) -> io::Result<Option<Metadata>> {
        let found = match fs::metadata(&self.path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            found => found?,
        };
        if found.is_dir() {
            return Err(io::Error::new(ErrorKind::IsADirectory, "expected a file's name, found a folder"));
        }
        if !found.is_file() {
            let problem = "expected a file's name, found a pipe or a device";
            return Err(io::Error::new(ErrorKind::InvalidInput, problem));
        }
        let obstacle = if self.overwrite {
            return Ok(Some(found));
        } else if found.len() > 0 && !(self.is_own)(&self.path) {
            "a file of another kind, or one that has been changed"
        } else if found.permissions().readonly() {
            "a read-only file"
        } else {
            return Ok(Some(found));
        };
        let problem = format!("expected no file or attick's own earlier {}, found {obstacle}", self.kind);
        Err(io::Error::new(ErrorKind::AlreadyExists, problem))
    }
}

/// Whether two names or handles are of one file.
pub fn is_same_file(one: &Metadata, other: &Metadata) -> bool {
    (one.dev(), one.ino()) == (other.dev(), other.ino())
}

/// The file that a link stands for, even if it does not exist yet. A rename would replace the link itself.
pub(super) fn follow_links(path: &Path) -> PathBuf {
    let mut path = path.to_owned();
    for _ in 0..MAX_LINKS {
        let Ok(next) = fs::read_link(&path) else { break };
        path = folder_of(&path).join(next);
    }
    path
}

pub(super) fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

pub(super) fn create_new(path: &Path, access: Access) -> io::Result<File> {
    File::options().read(true).write(true).create_new(true).mode(access as u32).open(path)
}

/// A temporary file that can be renamed to `path`, and that is removed if it is not.
pub fn draft_beside(path: &Path, access: Access) -> io::Result<NamedTempFile> {
    // Opened here, because tempfile's own errors name the temporary file, which means nothing to the user.
    tempfile::Builder::new().prefix(".attick-").make_in(folder_of(path), |name| create_new(name, access))
}
