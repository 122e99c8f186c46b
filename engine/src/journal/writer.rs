//! The thread that empties the queues into the file.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::mpsc::{self, TryRecvError};
use std::time::Duration;

use super::blocks::BlockWriter;
use super::decoders::Decoders;
use super::queue::Receiver;
use super::record::{Header, Record, kind, words};

/// The rest between two blocks, and so about the most that a killed process loses.
const PAUSE: Duration = Duration::from_millis(1);
/// After a block this large, the next one is begun at once.
const BUSY_BLOCK_BYTES: usize = 1 << 20;
/// The rest before a write that failed is tried again.
const RETRY_PAUSE: Duration = Duration::from_millis(100);

/// How a journal is doing, for any thread to read.
#[derive(Default)]
pub struct JournalHealth {
    pub(super) lost_records: Arc<AtomicU64>,
    write_errors: AtomicU64,
    written_bytes: AtomicU64,
}

impl JournalHealth {
    /// Records for which there was no room, because the disk had fallen behind.
    pub fn lost_records(&self) -> u64 {
        self.lost_records.load(Relaxed)
    }

    /// Writes that failed, as on a full disk. Each is tried again.
    pub fn write_errors(&self) -> u64 {
        self.write_errors.load(Relaxed)
    }

    /// Where the last whole block ends.
    pub fn written_bytes(&self) -> u64 {
        self.written_bytes.load(Acquire)
    }
}

/// What the controls send to the writer.
pub enum Note {
    Record(Vec<u8>),
    /// A checkpoint is about to be taken, so a reader may start here.
    Checkpoint,
}

pub struct Writer {
    file: BlockWriter,
    feed: Receiver,
    workers: Vec<Receiver>,
    notes: mpsc::Receiver<Note>,
    pending_notes: Vec<Note>,
    health: Arc<JournalHealth>,
    /// How many of each worker's inputs have gone into blocks, or are known to be lost.
    inputs: Vec<u64>,
    /// The lost records that a hole in some block accounts for.
    recorded_losses: u64,
    decoders: Decoders,
    block: Vec<u8>,
    is_closing: bool,
}

impl Writer {
    pub fn new(
        file: BlockWriter,
        feed: Receiver,
        workers: Vec<Receiver>,
        notes: mpsc::Receiver<Note>,
        health: Arc<JournalHealth>,
        inputs: Vec<u64>,
    ) -> Self {
        health.written_bytes.store(file.offset, Release);
        Self {
            file,
            feed,
            workers,
            notes,
            pending_notes: Vec::new(),
            health,
            inputs,
            recorded_losses: 0,
            decoders: Decoders::default(),
            block: Vec::new(),
            is_closing: false,
        }
    }

    /// Writes until the controls' end of the channel is dropped, and then all that is left.
    pub fn run(mut self) {
        while !self.is_closing {
            self.gather();
            if !self.write_block() {
                return;
            }
            if self.block.len() < BUSY_BLOCK_BYTES && !self.is_closing {
                std::thread::sleep(PAUSE);
            }
            self.block.clear();
        }
        self.gather();
        // A hole at the very end had no later record to report it.
        let unrecorded = self.health.lost_records() - self.recorded_losses;
        if unrecorded > 0 {
            let inputs = vec![u64::MAX; self.inputs.len()];
            self.add(kind::FEED_HOLE, &[unrecorded], bytemuck::cast_slice(&inputs));
        }
        self.add(kind::CLOSED, &[], &[]);
        if self.write_block() && self.file.sync().is_err() {
            self.health.write_errors.fetch_add(1, Relaxed);
        }
    }

    /// Adds what the queues hold to the block.
    ///
    /// The order matters. A worker on the feeding thread has recorded its part by the time that the feed's
    /// record is whole, and an operation is recorded before any input that depends on it. So a block that has
    /// an input has these too.
    fn gather(&mut self) {
        self.feed.fetch();
        let mut pending = std::mem::take(&mut self.feed.pending);
        self.take_whole_records(&mut pending);
        self.feed.pending = pending;
        for worker in 0..self.workers.len() {
            self.workers[worker].fetch();
            let mut pending = std::mem::take(&mut self.workers[worker].pending);
            self.take_whole_records(&mut pending);
            self.workers[worker].pending = pending;
        }
        self.fetch_notes();
        for note in std::mem::take(&mut self.pending_notes) {
            self.take_note(note);
        }
    }

    fn fetch_notes(&mut self) {
        loop {
            match self.notes.try_recv() {
                Ok(note) => self.pending_notes.push(note),
                Err(reason) => return self.is_closing = reason == TryRecvError::Disconnected,
            }
        }
    }

    fn take_note(&mut self, note: Note) {
        match note {
            Note::Record(record) => self.block.extend(record),
            Note::Checkpoint => {
                self.add(kind::PROGRESS, &[], bytemuck::cast_slice(&self.inputs.clone()));
                for (&number, decoder) in &self.decoders.0 {
                    let state = Header::new(kind::DECODER_STATE, 0).record(&[number.into()], &decoder.save());
                    self.block.extend(state.unwrap_or_default());
                }
            }
        }
    }

    /// Moves the whole records to the block, but for those at the end that wait for a sequel.
    fn take_whole_records(&mut self, pending: &mut Vec<u8>) {
        let mut rest = &pending[..];
        let mut whole_bytes = 0;
        while let Some((header, _)) = Header::split_off(&mut rest) {
            if header.has_sequel == 0 {
                whole_bytes = pending.len() - rest.len();
            }
        }
        let mut records = &pending[..whole_bytes];
        self.block.extend_from_slice(records);
        while let Some((header, body)) = Header::split_off(&mut records) {
            self.follow(header, body);
        }
        pending.drain(..whole_bytes);
    }

    /// Keeps up what a reader that starts at a checkpoint has to be told.
    fn follow(&mut self, header: Header, mut body: &[u8]) {
        match header.kind {
            kind::EVENT | kind::ROW => {
                let [index] = words(&mut body).expect("an input starts with its index");
                self.inputs[usize::from(header.worker)] = index + 1;
            }
            kind::END_OF_BATCH | kind::CARRIED_OUT | kind::PUBLISHED => {}
            _ => match Record::decode(header, body) {
                Some(Record::FeedHole { records, inputs }) => {
                    self.recorded_losses += records;
                    self.inputs = inputs;
                    self.decoders.0.clear();
                }
                Some(Record::WorkerHole { records, .. }) => self.recorded_losses += records,
                Some(Record::Decoder(number, record)) => self.decoders.follow(number, record),
                _ => unreachable!("a recorder makes no other records"),
            },
        }
    }

    fn add(&mut self, kind: u8, words: &[u64], tail: &[u8]) {
        self.block.extend(Header::new(kind, 0).record(words, tail).expect("the record is small"));
    }

    /// Tries until the block is written, while the queues fill. Gives up, with `false`, when the engine ends.
    fn write_block(&mut self) -> bool {
        while !self.block.is_empty() && self.file.write(&self.block).is_err() {
            self.health.write_errors.fetch_add(1, Relaxed);
            if self.is_closing {
                return false;
            }
            std::thread::sleep(RETRY_PAUSE);
            self.fetch_notes();
        }
        self.health.written_bytes.store(self.file.offset, Release);
        true
    }
}
