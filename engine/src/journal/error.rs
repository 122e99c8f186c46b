//! Why a journal could not be written or read.

use std::io;
use std::path::{Path, PathBuf};

/// Why a journal could not be written or read.
#[derive(Debug, thiserror::Error)]
#[error("{}: {problem}", path.display())]
pub struct JournalError {
    pub path: PathBuf,
    pub problem: Problem,
}

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Problem {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("expected an attick journal, found another kind of file")]
    NotAJournal,
    #[error("expected journal format {expected}, found {found}")]
    Format { expected: u64, found: u64 },
    #[error("another engine is writing this journal")]
    Busy,
    #[error("the journal is damaged at byte {offset}: {what}")]
    Damaged { offset: u64, what: &'static str },
    #[error(
        "the journal has a hole near byte {offset}, where the disk fell behind and {records} records were \
         lost. What follows needs a checkpoint that was taken after the hole"
    )]
    Hole { offset: u64, records: u64 },
    #[error(
        "run {run} of the journal starts from a checkpoint of run {checkpoint_run}: give that checkpoint"
    )]
    NeedsCheckpoint { run: u64, checkpoint_run: u64 },
    #[error("expected a checkpoint that was taken while this journal was written, found one of run {0}")]
    OtherCheckpoint(u64),
}

impl Problem {
    pub fn at(self, path: &Path) -> JournalError {
        JournalError { path: path.into(), problem: self }
    }
}
