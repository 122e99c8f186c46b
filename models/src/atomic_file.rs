//! Files that appear whole or not at all.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use tempfile::NamedTempFile;

/// Who may use a file, before the umask takes its share.
#[derive(Clone, Copy)]
pub enum Access {
    Owner = 0o600,
    All = 0o666,
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// A temporary file that can be renamed to `path`, and that is removed if it is not.
pub fn draft_beside(path: &Path, access: Access) -> io::Result<NamedTempFile> {
    // Opened here, because tempfile's own errors name the temporary file, which means nothing to the user.
    let create =
        |name: &Path| File::options().read(true).write(true).create_new(true).mode(access as u32).open(name);
    tempfile::Builder::new().prefix(".attick-").make_in(folder_of(path), create)
}

/// Replaces `path` with `bytes`. After a failure, or a crash at any moment, it holds the old or the new content.
pub fn write(path: &Path, bytes: &[u8], access: Access) -> io::Result<()> {
    let mut draft = draft_beside(path, access)?;
    draft.as_file_mut().write_all(bytes)?;
    draft.as_file().sync_all()?;
    draft.persist(path)?;
    File::open(folder_of(path))?.sync_all()
}
