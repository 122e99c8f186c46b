//! What a journal holds, found by reading it and running nothing.

use std::path::Path;

use super::error::JournalError;
use super::reader::Reader;
use super::record::{Origin, Record};

/// The runs of a journal.
#[derive(Debug, Default)]
pub struct Outline {
    pub runs: Vec<u64>,
    /// Where the last run starts that does not go on from the journal before it.
    pub last_start: Option<u64>,
}

impl Outline {
    pub fn of(path: &Path) -> Result<Self, JournalError> {
        let mut reader = Reader::open(path)?;
        let mut outline = Self::default();
        while let Some(record) = reader.read()? {
            if let Record::Run(run) = record {
                outline.runs.push(run.run);
                if run.origin != Origin::Journal {
                    outline.last_start = Some(reader.block_offset());
                }
            }
        }
        Ok(outline)
    }
}
