//! A checkpoint that has been opened and checked.
//!
//! Its streams are nearly all of it, and stay in the file. Reading them a second time, one by one, is quicker
//! than taking fresh memory for them all, and a restart then needs no more memory than the engine does.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use attick_market::Decoder;
use attick_models::State;

use super::contents::{Outline, StreamRecord, TopicRecord};
use super::file::{Cursor, RecordReader};
use crate::control::error::EngineError;
use crate::control::operation::Setup;

/// A whole engine at one instant: its symbols with their books and sequences, and its models with their
/// features and streams. [`Engine::resume`](crate::Engine::resume) goes on from it.
///
/// It keeps its file open, so a later checkpoint at the same path does not change it.
pub struct Checkpoint {
    pub(super) outline: Outline,
    path: PathBuf,
    file: File,
    first_stream: Cursor,
}

impl Checkpoint {
    /// Reads a checkpoint, and checks every byte of it.
    pub fn read(path: impl AsRef<Path>) -> Result<Self, EngineError> {
        let path = path.as_ref();
        let checkpoint = Self::open(path).map_err(|cause| EngineError::File { path: path.into(), cause })?;
        checkpoint.for_each_stream(|_, _| Ok(()))?;
        Ok(checkpoint)
    }

    fn open(path: &Path) -> io::Result<Self> {
        let file = File::open(path)?;
        let mut records = RecordReader::new(&file)?;
        let outline = records.read_record(|_: &Outline| &[], &mut Vec::new())?;
        let first_stream = records.cursor();
        Ok(Self { outline, path: path.into(), file, first_stream })
    }

    /// Reads each stream, and gives it to `take` once its checksum has matched.
    pub(super) fn for_each_stream(
        &self,
        mut take: impl FnMut(&StreamRecord, &State) -> Result<(), EngineError>,
    ) -> Result<(), EngineError> {
        let at_path = |cause| EngineError::File { path: self.path.clone(), cause };
        let mut records = RecordReader::at(&self.file, self.first_stream);
        let mut state = State { position: 0, rings: Vec::new() };
        for _ in 0..self.outline.streams {
            let record = records.read_record(|record: &StreamRecord| &record.ring_lengths, &mut state.rings);
            let record = record.map_err(at_path)?;
            state.position = record.position;
            take(&record, &state)?;
        }
        records.require_end().map_err(at_path)
    }

    /// The run of the engine that took it, as in that engine's predictions.
    pub fn run(&self) -> u64 {
        self.outline.run
    }

    /// The versions of the models that resuming needs.
    pub fn model_versions(&self) -> Vec<u64> {
        let of_topic = |topic: &TopicRecord| [Some(topic.model), topic.swap.as_ref().map(|swap| swap.model)];
        self.outline.topics.iter().flat_map(of_topic).flatten().collect()
    }

    /// The number of the operation that took it.
    pub(crate) fn operation(&self) -> u64 {
        self.outline.operation
    }

    /// Where in the engine's journal, if it had one, all that came after it can be read.
    pub(crate) fn journal_offset(&self) -> Option<u64> {
        self.outline.journal_offset
    }

    /// The decoders that it was taken with, which are usually none.
    pub(crate) fn decoders(&self) -> Result<Vec<Decoder>, EngineError> {
        let restore = |saved: &Vec<u8>| {
            let unreadable =
                |cause| EngineError::File { path: self.path.clone(), cause: io::Error::other(cause) };
            Decoder::restore(saved).map_err(unreadable)
        };
        self.outline.decoders.iter().map(restore).collect()
    }

    pub(crate) fn setup(&self) -> &Setup {
        &self.outline.setup
    }
}
