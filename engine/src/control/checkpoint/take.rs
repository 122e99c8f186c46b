//! Taking a checkpoint: making room for the shards' copies, and writing them once they are back.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use attick_models::atomic_file::Draft;
use attick_process::{Role, Thread};

use super::contents::{Outline, StreamRecord, SwapRecord, SymbolRecord, TopicRecord};
use super::file::{self, RecordWriter};
use crate::control::error::EngineError;
use crate::control::operation::Operation;
use crate::control::registry::{Registry, SymbolEntry, TopicEntry};
use crate::control::saving::state_in;
use crate::control::shared::Shared;
use crate::tick::command::{Command, Envelope};
use crate::tick::snapshot::{ModelCopy, Snapshot, SymbolCopy};

/// A book may grow by half, and by this many orders and levels, before its shard gets to the command.
const SPARE_BOOK_ITEMS: usize = 256;
/// After each batch a shard copies this share of a stream. A tick reads all of one, so this adds little to
/// it.
const STREAM_SHARE_PER_BATCH: usize = 8;
const MIN_BYTES_PER_BATCH: usize = 2 << 10;
const POLL_PAUSE: Duration = Duration::from_millis(1);

/// A checkpoint that is being copied and written. Dropping this does not stop it.
pub struct PendingCheckpoint {
    replies: Receiver<Result<(), EngineError>>,
    is_done: Arc<OnceLock<()>>,
}

impl PendingCheckpoint {
    /// Whether [`wait`](Self::wait) would return at once. This makes no system call.
    pub fn is_done(&self) -> bool {
        self.is_done.get().is_some()
    }

    /// Waits until the file is on the disk. After a failure, the path still holds what it held before.
    ///
    /// An engine with no workers copies only in its own calls, so its feeding thread must not wait here
    /// before [`is_done`](Self::is_done).
    pub fn wait(self) -> Result<(), EngineError> {
        self.replies.recv().unwrap_or(Err(EngineError::Stopped))
    }
}

/// What the registry knew when it sent a checkpoint's commands.
struct Attempt {
    outline: Outline,
    shards: Vec<ShardAttempt>,
    /// By serial.
    versions: HashMap<u64, u64>,
}

struct ShardAttempt {
    /// By slot.
    symbols: HashMap<usize, (u32, SymbolEntry)>,
    reply: Receiver<Command>,
}

/// By symbol, the orders and levels of the books that outgrew their room in an earlier attempt.
type Needs = HashMap<u32, usize>;

/// With any saved `decoders`, no event may be handed in until the checkpoint is done.
pub fn begin(
    shared: &Arc<Shared>,
    path: &Path,
    decoders: Vec<Vec<u8>>,
) -> Result<PendingCheckpoint, EngineError> {
    shared.with_registry(|registry| {
        if registry.is_copying {
            return Err(EngineError::CheckpointUnderWay);
        }
        let draft =
            file::target(path).claim().map_err(|cause| EngineError::File { path: path.into(), cause })?;
        let writer = Writer { shared: shared.clone(), path: path.into(), draft, decoders };
        let (reply, replies) = mpsc::channel();
        let (start, started) = mpsc::channel();
        let is_done = Arc::new(OnceLock::new());
        let pending = PendingCheckpoint { replies, is_done: is_done.clone() };
        // The thread comes first, since nothing may fail once the commands have gone.
        let thread = Thread::spawn("attick-checkpt", Role::Background { core: None }, move || {
            let Ok(attempt) = started.recv() else { return };
            let _ = reply.send(writer.finish(attempt));
            is_done.get_or_init(|| ());
        })?;
        registry.keep_thread(thread);
        let _ = start.send(send_commands(registry, &Needs::new())?);
        Ok(pending)
    })
}

fn send_commands(registry: &mut Registry, needs: &Needs) -> Result<Attempt, EngineError> {
    registry.make_room()?;
    let mut shards = Vec::new();
    let mut parts = Vec::new();
    for shard in 0..registry.outboxes.len() {
        let placed = registry.symbols.iter().map(|(&id, entry)| (registry.facts.ids.place(id), id, entry));
        let own = placed.filter(|(place, ..)| place.shard == shard);
        let symbols = own.map(|(place, id, entry)| (place.slot, (id, entry.clone()))).collect();
        let command = Command::Checkpoint(make_room(registry, shard, &symbols, needs)?);
        let (reply, replies) = mpsc::channel();
        parts.push(Envelope { reply: Some(reply), ..Envelope::new(command) });
        shards.push(ShardAttempt { symbols, reply: replies });
    }
    let journal_offset = registry.journal.as_mut().map(|journal| journal.checkpoint());
    let operation = registry.commit(|| Operation::Checkpoint, parts);
    registry.is_copying = true;
    let outline = Outline {
        setup: registry.facts.setup.clone(),
        run: registry.facts.shape.run,
        operation,
        journal_offset,
        feeding: registry.facts.feeding.load(Relaxed),
        vacant_ids: registry.vacant_ids.iter().copied().collect(),
        next_topic: registry.next_topic,
        topics: registry.topics.iter().map(|(&id, topic)| describe_topic(id, topic)).collect(),
        symbols: Vec::new(),
        decoders: Vec::new(),
        streams: 0,
    };
    let versions = registry.served_models().map(|(_, model)| (model.profile.serial, model.profile.version));
    Ok(Attempt { outline, shards, versions: versions.collect() })
}

fn describe_topic(id: u32, topic: &TopicEntry) -> TopicRecord {
    let mut model = topic.wanted.profile.version;
    let swap = topic.swap.as_ref().map(|swap| {
        let mut other = swap.leaving.profile.version;
        if !swap.course.is_cancelled {
            std::mem::swap(&mut model, &mut other);
        }
        SwapRecord { model: other, purpose: swap.purpose, course: swap.course }
    });
    let previous = topic.previous.as_ref().map(|model| model.version());
    TopicRecord { id, publish: topic.publish.clone(), model, previous, swap }
}

/// All the memory into which one shard copies itself.
fn make_room(
    registry: &Registry,
    shard: usize,
    symbols: &HashMap<usize, (u32, SymbolEntry)>,
    needs: &Needs,
) -> Result<Box<Snapshot>, EngineError> {
    let slots = 0..registry.facts.ids.slots_per_shard();
    let book_room = |slot| {
        let (id, _) = symbols.get(&slot)?;
        let counted = registry.facts.shard_counts[shard].book_items[slot].get() as usize;
        let items = counted.max(needs.get(id).copied().unwrap_or(0));
        Some(SymbolCopy::new(items + items / 2 + SPARE_BOOK_ITEMS))
    };
    let mut models = Vec::new();
    let mut stream_bytes = 0;
    for (topic, model) in registry.served_models() {
        let streams = if model.profile.is_basket {
            let member = symbols.iter().find(|(_, (_, entry))| model.member(&entry.name).is_some());
            vec![Some(model.stream_copy(shard, 0, member.map(|(&slot, _)| slot), &[])?)]
        } else {
            let room =
                |slot| Some(model.stream_copy(shard, slot, Some(slot), &symbols.get(&slot)?.1.statics));
            slots.clone().map(|slot| room(slot).transpose()).collect::<Result<_, _>>()?
        };
        models.push(ModelCopy { topic, is_basket: model.profile.is_basket, streams });
        stream_bytes += model.model.stream_bytes();
    }
    let bytes_per_batch = MIN_BYTES_PER_BATCH.max(stream_bytes / STREAM_SHARE_PER_BATCH);
    Ok(Snapshot::new(slots.map(book_room).collect(), models, bytes_per_batch))
}

/// The thread that waits for the copies and writes the file.
struct Writer {
    shared: Arc<Shared>,
    path: PathBuf,
    draft: Draft,
    decoders: Vec<Vec<u8>>,
}

impl Writer {
    fn finish(mut self, mut attempt: Attempt) -> Result<(), EngineError> {
        let mut needs = Needs::new();
        loop {
            let snapshots = attempt.shards.iter().map(|shard| self.await_copy(&shard.reply));
            let snapshots = snapshots.collect::<Result<Vec<_>, _>>();
            let _ = self.shared.with_registry(|registry| Ok(std::mem::take(&mut registry.is_copying)));
            let mut snapshots = snapshots?;
            if add_books(&mut attempt, &mut snapshots, &mut needs) {
                return self.write(attempt, snapshots);
            }
            drop(snapshots);
            // A worker was behind, with a snapshot of a book in its queue. The checkpoint is of a later
            // instant.
            attempt = self.shared.with_registry(|registry| match registry.is_copying {
                true => Err(EngineError::CheckpointUnderWay),
                false => send_commands(registry, &needs),
            })?;
        }
    }

    fn await_copy(&self, reply: &Receiver<Command>) -> Result<Snapshot, EngineError> {
        loop {
            // An engine that is dropped hands over its last commands unasked.
            let _ = self.shared.collect();
            match reply.recv_timeout(POLL_PAUSE) {
                Ok(Command::Checkpoint(snapshot)) => return Ok(*snapshot),
                Err(RecvTimeoutError::Timeout) => {}
                _ => return Err(EngineError::Stopped),
            }
        }
    }

    fn write(&mut self, attempt: Attempt, snapshots: Vec<Snapshot>) -> Result<(), EngineError> {
        let Attempt { mut outline, shards, versions } = attempt;
        outline.decoders = std::mem::take(&mut self.decoders);
        let at_path = |cause| EngineError::File { path: self.path.clone(), cause };
        let models = snapshots.iter().flat_map(|snapshot| &snapshot.models);
        outline.streams = models.map(|model| model.streams.iter().flatten().count()).sum();
        let mut records = self.draft.file().and_then(RecordWriter::new).map_err(at_path)?;
        records.write(&outline, &[]).map_err(at_path)?;
        for (snapshot, shard) in snapshots.into_iter().zip(shards) {
            for ModelCopy { topic, is_basket, streams } in snapshot.models {
                for copy in streams.into_iter().flatten() {
                    let slot = if is_basket {
                        copy.features.as_ref().map(|(slot, _)| *slot)
                    } else {
                        Some(copy.key)
                    };
                    let state = state_in(copy.state)?;
                    let record = StreamRecord {
                        topic,
                        model: versions[&copy.serial],
                        symbol: slot.map(|slot| shard.symbols[&slot].0),
                        features: copy.features.map(|(_, state)| state),
                        warming_rows: copy.warming_rows,
                        progress: copy.progress.expect("the copy is done"),
                        answers: copy.answers,
                        position: state.position,
                        ring_lengths: state.rings.iter().map(Vec::len).collect(),
                    };
                    records.write(&record, &state.rings).map_err(at_path)?;
                }
            }
        }
        records.finish().map_err(at_path)?;
        self.draft.publish().map_err(at_path)
    }
}

/// Moves the symbols into the outline, and tells whether every book had room. Those that had not go into
/// `needs`.
fn add_books(attempt: &mut Attempt, snapshots: &mut [Snapshot], needs: &mut Needs) -> bool {
    let mut had_room = true;
    for (snapshot, shard) in snapshots.iter_mut().zip(&attempt.shards) {
        for (slot, copy) in snapshot.symbols.iter_mut().enumerate() {
            let Some(copy) = copy else { continue };
            let (id, SymbolEntry { name, statics }) = shard.symbols[&slot].clone();
            let symbol = copy.symbol.expect("the copy is done");
            match copy.book.finish() {
                Ok(book) => attempt.outline.symbols.push(SymbolRecord { name, statics, symbol, book }),
                Err(no_room) => {
                    needs.insert(id, no_room.needed);
                    had_room = false;
                }
            }
        }
    }
    had_room
}
