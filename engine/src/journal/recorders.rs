//! Opening a journal for an engine: its recorders, and the controls' end of it.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};

use attick_process::{Role, Thread};
use serde::Serialize;
use serde_json::Value;

use super::blocks::{BlockWriter, FIRST_BLOCK};
use super::error::{JournalError, Problem};
use super::queue;
use super::record::{Header, Operation, Origin, Run, kind};
use super::recorder::{FeedRecorder, Recorder};
use super::writer::{JournalHealth, Note, Writer};

/// All that an engine needs to keep a journal.
pub struct Recorders {
    pub journal: Journal,
    pub feed: FeedRecorder,
    pub workers: Vec<Recorder>,
}

/// The controls' end of a journal. Dropping it writes all that has been recorded, and waits for the disk.
pub struct Journal {
    notes: mpsc::Sender<Note>,
    run: u64,
    inputs: Arc<[AtomicU64]>,
    health: Arc<JournalHealth>,
    /// Last, so that the channel is closed before the wait.
    _thread: Thread,
}

/// A journal's file, which no other engine can write while this lives.
pub struct LockedJournal {
    path: PathBuf,
    file: BlockWriter,
}

fn to_json(value: &impl Serialize) -> Value {
    serde_json::to_value(value).expect("settings and operations are plain data")
}

fn json_record(kind: u8, value: &impl Serialize) -> Option<Vec<u8>> {
    Header::new(kind, 0).record(&[], &serde_json::to_vec(value).ok()?)
}

impl Recorders {
    /// Begins a run that starts from nothing. An earlier journal at `path` is added to; any other file is
    /// refused.
    pub fn create(
        path: &Path,
        setup: &impl Serialize,
        workers: usize,
        run: u64,
    ) -> Result<Self, JournalError> {
        LockedJournal::open(path)?.begin(FIRST_BLOCK, setup, run, Origin::Nothing, vec![0; workers])
    }

    /// The same for a run that starts from the checkpoint which `operation` of `earlier_run` took.
    pub fn create_after(
        path: &Path,
        setup: &impl Serialize,
        workers: usize,
        run: u64,
        earlier_run: u64,
        operation: u64,
    ) -> Result<Self, JournalError> {
        let origin = Origin::Checkpoint { run: earlier_run, operation };
        LockedJournal::open(path)?.begin(FIRST_BLOCK, setup, run, origin, vec![0; workers])
    }
}

impl LockedJournal {
    /// Makes the file if there is none.
    pub fn open(path: &Path) -> Result<Self, JournalError> {
        let file = BlockWriter::lock(path).map_err(|problem| problem.at(path))?;
        Ok(Self { path: path.into(), file })
    }

    /// Adds a run after the last whole block, which is at or after `known_block`. `inputs` counts those that
    /// each worker has had.
    pub fn begin(
        self,
        known_block: u64,
        setup: &impl Serialize,
        run: u64,
        origin: Origin,
        inputs: Vec<u64>,
    ) -> Result<Recorders, JournalError> {
        let Self { path, mut file } = self;
        let start = Run { run, origin, workers: inputs.len(), setup: to_json(setup) };
        let record = json_record(kind::RUN, &start).expect("the settings are small");
        file.go_to_end(&path, known_block)
            .and_then(|()| Ok(file.write(&record)?))
            .and_then(|()| start_writer(file, run, inputs))
            .map_err(|problem| problem.at(&path))
    }
}

fn start_writer(file: BlockWriter, run: u64, inputs: Vec<u64>) -> Result<Recorders, Problem> {
    let health = Arc::new(JournalHealth::default());
    let shared_inputs: Arc<[AtomicU64]> = inputs.iter().copied().map(AtomicU64::new).collect();
    let (feed_sender, feed_receiver) = queue::connect(health.lost_records.clone());
    let mut workers = Vec::new();
    let mut receivers = Vec::new();
    for (worker, &count) in inputs.iter().enumerate() {
        let (sender, receiver) = queue::connect(health.lost_records.clone());
        workers.push(Recorder::new(sender, worker, count));
        receivers.push(receiver);
    }
    let (notes, received_notes) = mpsc::channel();
    let writer = Writer::new(file, feed_receiver, receivers, received_notes, health.clone(), inputs);
    let thread = Thread::spawn("attick-journal", Role::Background { core: None }, move || writer.run())
        .map_err(io::Error::other)?;
    Ok(Recorders {
        feed: FeedRecorder::new(feed_sender, shared_inputs.clone()),
        journal: Journal { notes, run, inputs: shared_inputs, health, _thread: thread },
        workers,
    })
}

impl Journal {
    /// Records an operation, before any worker can know of it. Numbers count up with none left out.
    pub fn operation(&mut self, number: u64, call: &impl Serialize) {
        let inputs = self.inputs.iter().map(|count| count.load(Relaxed)).collect();
        let operation = Operation { run: self.run, number, inputs, call: to_json(call) };
        match json_record(kind::OPERATION, &operation) {
            Some(record) => _ = self.notes.send(Note::Record(record)),
            None => _ = self.health.lost_records.fetch_add(1, Relaxed),
        }
    }

    /// To be called just before a checkpoint's operation is recorded. Gives the place in the file from which
    /// all that follows the checkpoint can be read.
    pub fn checkpoint(&mut self) -> u64 {
        let offset = self.health.written_bytes();
        let _ = self.notes.send(Note::Checkpoint);
        offset
    }

    pub fn health(&self) -> Arc<JournalHealth> {
        self.health.clone()
    }
}
