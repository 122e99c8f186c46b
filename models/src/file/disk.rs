//! Reads and writes a model at a path.

use super::contents::ModelFile;
use crate::atomic_file::Target;
use crate::error::Error;
use std::path::Path;

impl ModelFile {
    /// Returns the model and its version. Nothing refers to the file afterwards, so it may be replaced.
    pub fn read(path: &Path) -> Result<(Self, u64), Error> {
        let file = std::fs::File::open(path)?;
        if !file.metadata()?.is_file() {
            return Err(Error::File("expected a model file, found a directory, pipe or device".into()));
        }
        // SAFETY: the mapping is only read and ends with this call. The checksum is taken over the copies,
        // so bytes that change under it are refused.
        let mapping = unsafe { memmap2::Mmap::map(&file) }?;
        Self::from_bytes(&mapping)
    }

    /// Replaces `path` in one step, so that no reader sees half a model.
    pub fn write(&self, path: &Path) -> Result<(), Error> {
        Ok(Target::model(path).write(&self.to_bytes())?)
    }
}

impl Target {
    /// A model's place, where it may replace an earlier model. The checksum tells that from any other file,
    /// also from weights that were trained further and saved with a model's metadata.
    pub fn model(path: &Path) -> Self {
        Self::new(path, "model", |earlier| ModelFile::read(earlier).is_ok())
    }
}
