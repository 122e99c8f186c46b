//! What a journal holds, found by reading it and running nothing.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::Value;

use super::error::JournalError;
use super::reader::Reader;
use super::record::{Origin, Record};

#[derive(Debug, Default)]
pub struct Outline {
    pub runs: Vec<(u64, Origin)>,
    /// Where the last run starts that does not go on from the journal before it.
    pub last_start: Option<u64>,
    /// The versions of the models that it names.
    pub models: BTreeSet<u64>,
}

impl Outline {
    /// `model_in` finds the model that a run's setup or an operation's call names.
    pub fn of(path: &Path, model_in: impl Fn(&Value) -> Option<u64>) -> Result<Self, JournalError> {
        let mut reader = Reader::open(path)?;
        let mut outline = Self::default();
        while let Some(record) = reader.read()? {
            match record {
                Record::Run(run) => {
                    outline.runs.push((run.run, run.origin));
                    if run.origin != Origin::Journal {
                        outline.last_start = Some(reader.block_offset());
                        outline.models.extend(model_in(&run.setup));
                    }
                }
                Record::Operation(operation) => outline.models.extend(model_in(&operation.call)),
                _ => {}
            }
        }
        Ok(outline)
    }
}
