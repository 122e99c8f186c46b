//! The control's picture of an engine: its symbols, and its topics with their models.
//!
//! Commands leave in the order in which this changes, so a shard agrees with it whenever it reads one. The
//! operations on it are in `symbols.rs`, `topics.rs`, `swap.rs`, `needs.rs`, `saving.rs` and `checkpoint/`.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::path::PathBuf;
use std::sync::atomic::AtomicU8;
use std::sync::{Arc, OnceLock, Weak};

use attick_cpu::Instructions;
use attick_process::Thread;

use super::config::Config;
use super::counters::Counters;
use super::error::EngineError;
use super::feed::{Feed, SharedNeeds};
use super::monitor::Monitor;
use super::operation::{Operation, Setup, SwapPurpose};
use super::outbox::Outbox;
use super::prepared::PreparedModel;
use super::shadow::{Findings, ShadowChecker};
use crate::journal::{Journal, JournalHealth};
use crate::model::Model;
use crate::predictions::{NameTable, Ring, Shape};
use crate::tick::command::{Command, Envelope};
use crate::tick::counts::{Count, ShardCounts, TickCounts};
use crate::tick::served_stream::ServedStream;
use crate::tick::swap::{Changed, Course};
use crate::tick::symbol_ids::SymbolIds;

/// The topic of the model with which the engine was made.
pub const FIRST_TOPIC: u32 = 0;

/// Rows made outside the engine follow one recipe, so giving rows and serving a second recipe exclude each
/// other. [`Facts::feeding`] says which came first.
pub const UNDECIDED: u8 = 0;
pub const ROWS_GIVEN: u8 = 1;
pub const RECIPE_CHANGED: u8 = 2;

/// What can be known of an engine without its lock.
pub struct Facts {
    pub config: Config,
    pub setup: Setup,
    /// Of every model, on a CPU.
    pub instructions: Option<Instructions>,
    /// Of the first topic's ring. The others' differ only in their outputs.
    pub shape: Shape,
    pub ids: SymbolIds,
    /// For decoders.
    pub names: NameTable,
    /// What the served models need of a feed between them.
    pub needs: SharedNeeds,
    pub feeding: AtomicU8,
    pub shard_counts: Vec<Arc<ShardCounts>>,
    pub findings: Arc<Findings>,
    pub queue_full: crossbeam_utils::CachePadded<Count>,
    pub journal_health: OnceLock<Arc<JournalHealth>>,
}

impl Facts {
    /// The engine's counts, with the ticks of one topic.
    pub fn counters(&self, ticks: &[Arc<TickCounts>]) -> Counters {
        let mut counters = Counters::sum(&self.shard_counts, ticks);
        counters.queue_full = self.queue_full.get();
        counters.shadow_checked = self.findings.checked.get();
        counters.shadow_disagreements = self.findings.disagreements.get();
        if let Some(health) = self.journal_health.get() {
            counters.journal_lost_records = health.lost_records();
            counters.journal_write_errors = health.write_errors();
        }
        counters
    }

    pub fn prepare(&self, model: &Model) -> Result<PreparedModel, EngineError> {
        PreparedModel::new(model, &self.config, self.instructions, self.shape.lanes, self.shape.max_symbols)
    }
}

#[derive(Clone)]
pub struct SymbolEntry {
    pub name: String,
    pub statics: Vec<f32>,
}

pub struct TopicEntry {
    /// For a ring in a file. First, so that its last report is there when readers see the ring closed.
    pub monitor: Option<Monitor>,
    pub ring: Ring,
    pub publish: Option<PathBuf>,
    /// One for each shard.
    pub counts: Arc<[Arc<TickCounts>]>,
    /// The model that answers, or that will once the swap is over.
    pub wanted: PreparedModel,
    pub swap: Option<SwapEntry>,
    /// The model that the last swap replaced, to roll back to.
    pub previous: Option<Model>,
}

pub struct SwapEntry {
    pub leaving: PreparedModel,
    pub purpose: SwapPurpose,
    pub course: Course,
    /// One for each shard.
    pub changed: Vec<Changed>,
    /// The symbols that the leaving model may still serve.
    pub remaining: Vec<u32>,
    /// Until the shards have carried out this operation, `changed` may yet move the other way.
    pub cancelled_by: Option<u64>,
}

impl TopicEntry {
    pub fn models(&self) -> impl Iterator<Item = &PreparedModel> {
        std::iter::once(&self.wanted).chain(self.swap.as_ref().map(|swap| &swap.leaving))
    }
}

pub struct Registry {
    pub facts: Arc<Facts>,
    pub outboxes: Vec<Outbox>,
    pub symbols: BTreeMap<u32, SymbolEntry>,
    pub ids_by_name: HashMap<String, u32>,
    /// The next id of each vacant slot, longest vacant first, so that ids count up for as long as they can.
    pub vacant_ids: VecDeque<u32>,
    pub topics: BTreeMap<u32, TopicEntry>,
    pub next_topic: u32,
    pub next_serial: u64,
    pub next_operation: u64,
    /// Rings get the files that they ask for. Not so when a journal is only replayed.
    pub makes_ring_files: bool,
    /// The shards are copying a checkpoint, so no served model may leave.
    pub is_copying: bool,
    pub is_reaper_running: bool,
    pub shadow: Option<ShadowChecker>,
    pub journal: Option<Journal>,
    /// Those of the decoders whose feeds may lack something.
    pub feeds: Vec<Weak<Feed>>,
    /// Each ends once the registry is gone. They come after the outboxes, from which they may await a
    /// checkpoint.
    pub threads: Vec<Thread>,
}

impl Registry {
    pub fn symbol(&self, symbol: u32) -> Result<&SymbolEntry, EngineError> {
        self.symbols.get(&symbol).ok_or(EngineError::UnknownSymbol(symbol))
    }

    pub fn topic(&self, topic: u32) -> Result<&TopicEntry, EngineError> {
        self.topics.get(&topic).ok_or(EngineError::ModelRemoved)
    }

    pub fn topic_mut(&mut self, topic: u32) -> Result<&mut TopicEntry, EngineError> {
        self.topics.get_mut(&topic).ok_or(EngineError::ModelRemoved)
    }

    /// A new stream for a symbol or a basket.
    pub fn served_stream(
        &self,
        model: &PreparedModel,
        shard: usize,
        statics: &[f32],
    ) -> Result<Box<ServedStream>, EngineError> {
        let stream = model.stream(shard, statics)?;
        let sampler =
            self.shadow.as_ref().map(|shadow| shadow.sampler(&model.model, model.statics_among(statics)));
        Ok(ServedStream::new(stream, sampler))
    }

    /// Frees the commands that have come back, or passes them to whoever waits for them.
    pub fn collect(&mut self) {
        self.outboxes.iter_mut().for_each(Outbox::collect);
    }

    /// Makes sure that every shard can take one more command.
    pub fn make_room(&mut self) -> Result<(), EngineError> {
        self.outboxes.iter_mut().try_for_each(Outbox::make_room)
    }

    /// The one way out for an operation: it is numbered and journalled, and then each shard is sent its part.
    /// Room has been made. `describe` is called only if there is a journal.
    pub fn commit(
        &mut self,
        describe: impl FnOnce() -> Operation,
        parts: impl IntoIterator<Item = Envelope>,
    ) -> u64 {
        let number = self.next_operation;
        self.next_operation += 1;
        if let Some(journal) = &mut self.journal {
            journal.operation(number, &describe());
        }
        for (outbox, part) in self.outboxes.iter_mut().zip(parts) {
            outbox.send(Envelope { operation: Some(number), ..part });
        }
        number
    }

    /// The same for an operation that one shard carries out. The others only note when it came.
    pub fn commit_on(&mut self, shard: usize, describe: impl FnOnce() -> Operation, part: Envelope) {
        let nothing = || std::iter::repeat_with(|| Envelope::new(Command::Nothing));
        self.commit(describe, nothing().take(shard).chain([part]).chain(nothing()));
    }

    /// The same for one that all shards carry out alike.
    pub fn commit_on_all(&mut self, operation: Operation, command: impl Fn() -> Command) -> u64 {
        self.commit(|| operation, std::iter::repeat_with(|| Envelope::new(command())))
    }

    pub fn keep_thread(&mut self, thread: Thread) {
        self.threads.retain(|thread| !thread.is_finished());
        self.threads.push(thread);
    }
}
