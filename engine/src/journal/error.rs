//! Why a journal could not be written or read.

use std::io;
use std::path::{Path, PathBuf};

/// Why a journal could not be written or read.
#[derive(Debug, thiserror::Error)]
#[error("{}: {problem}", path.display())]
pub struct JournalError {
    /// The journal's file.
    pub path: PathBuf,
    /// What is wrong with it.
    pub problem: Problem,
}

/// What can be wrong with a journal. [`JournalError`] adds the path.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Problem {
    /// The system could not open, read or write the file.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// The file does not start as a journal does. It is left as it is.
    #[error("expected an attick journal, found another kind of file")]
    NotAJournal,
    /// The file starts as a journal does, but ends before its format's version.
    #[error("the journal is cut short inside its header, and holds no record; move it away to start anew")]
    CutHeader,
    /// The journal is of a format that this release does not read.
    #[error("expected journal format {expected}, found {found}")]
    Format {
        /// The version that this release reads.
        expected: u64,
        /// The version in the file.
        found: u64,
    },
    /// A running engine holds the file's lock.
    #[error("another engine is writing this journal")]
    Busy,
    /// A checksum is wrong, or a record makes no sense. What lies before it can still be read.
    #[error(
        "the journal is damaged at byte {offset}: {what}. What lies before can be replayed; what follows \
         needs a checkpoint that was taken after that place"
    )]
    Damaged {
        /// Where the damage was found, in bytes from the file's start.
        offset: u64,
        /// What was found there.
        what: &'static str,
    },
    /// The engine dropped records rather than hold up its ticks.
    #[error(
        "the journal has a hole near byte {offset}, where the disk fell behind and {records} records were \
         lost. What follows needs a checkpoint that was taken after the hole"
    )]
    Hole {
        /// About where they are missing, in bytes from the file's start.
        offset: u64,
        /// How many were dropped.
        records: u64,
    },
    /// An engine was resumed from a checkpoint, so the journal alone does not tell its state.
    #[error(
        "run {run} of the journal starts from a checkpoint of run {checkpoint_run}: give that checkpoint"
    )]
    NeedsCheckpoint {
        /// The run that was resumed.
        run: u64,
        /// The run in which its checkpoint was taken.
        checkpoint_run: u64,
    },
    /// The checkpoint is of this run, which the journal does not hold.
    #[error("expected a checkpoint that was taken while this journal was written, found one of run {0}")]
    OtherCheckpoint(u64),
    /// The checkpoint is of this run, which kept a journal, but the journal that was given is new or empty.
    #[error(
        "expected the journal of run {0}, which took the checkpoint, found none. Put that journal back, move \
         the checkpoint away to start anew, or go on from the checkpoint alone with `resume`"
    )]
    Missing(u64),
}

impl Problem {
    /// Names the file that has this problem.
    pub fn at(self, path: &Path) -> JournalError {
        JournalError { path: path.into(), problem: self }
    }
}
