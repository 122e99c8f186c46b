//! An engine's parts before they start: shards that no worker has taken yet, and their registry.
//!
//! A new engine starts them at once. One that is resumed is first loaded from a checkpoint, or run through a
//! journal.

use std::sync::Arc;

use attick_cpu::Instructions;
use attick_market::Market;
use attick_process::Spinner;

use super::config::Config;
use super::error::EngineError;
use super::feed::SharedNeeds;
use super::operation::Setup;
use super::outbox::Outbox;
use super::registry::{Facts, Registry, UNDECIDED};
use super::shadow::ShadowChecker;
use crate::error::Error;
use crate::model::Model;
use crate::options::Device;
use crate::predictions::{NameTable, Shape, now_ns};
use crate::tick::counts::ShardCounts;
use crate::tick::shard::{Settings, Shard};
use crate::tick::symbol_ids::SymbolIds;
use crate::tick::tables::{MAX_TOPICS, Tables};

pub struct Assembly {
    #[expect(clippy::vec_box, reason = "a shard must not move, as its memory is in a footprint")]
    pub shards: Vec<Box<Shard>>,
    pub registry: Registry,
    /// Keeps the threads that start before the workers off their cores.
    pub worker_cores: Vec<Spinner>,
}

/// What an engine that follows a journal does not take from its [`Config`].
#[derive(Clone, Copy)]
pub struct Launch {
    pub shards: usize,
    /// Otherwise the journal is only replayed, and no ring gets a file.
    pub goes_live: bool,
    /// In place of the usual set.
    pub instructions: Option<Instructions>,
}

impl Launch {
    /// For an engine that follows no journal.
    pub fn of(config: &Config) -> Self {
        Self { shards: config.shards(), goes_live: true, instructions: None }
    }
}

impl Assembly {
    pub fn new(model: &Model, config: Config, launch: Launch) -> Result<Self, EngineError> {
        config.check()?;
        let Launch { shards, goes_live, instructions } = launch;
        let instructions = match config.options.device {
            Device::Cpu => Some(instructions.map_or_else(Instructions::chosen, Ok).map_err(Error::from)?),
            Device::Cuda | Device::Reference => None,
        };
        let worker_cores = config.worker_cores.iter().copied().map(Spinner::on).collect();
        let setup = Setup { workers: shards, ..Setup::new(model, &config, instructions) };
        let max_symbols = setup.max_symbols;
        let run = now_ns() as u64;
        let shape = Shape {
            lanes: shards,
            capacity: config.ring_capacity,
            outputs: model.outputs(),
            max_symbols,
            run,
        };
        shape.check()?;
        let ids = SymbolIds::new(shape);
        let slots = ids.slots_per_shard();
        let facts = Arc::new(Facts {
            config,
            setup,
            instructions,
            shape,
            ids,
            names: NameTable::new(max_symbols),
            feeding: UNDECIDED.into(),
            needs: SharedNeeds::default(),
            shard_counts: (0..shards).map(|_| Arc::new(ShardCounts::new(slots))).collect(),
            findings: Arc::default(),
            queue_full: Default::default(),
            journal_health: Default::default(),
        });
        let config = &facts.config;
        let prepared = facts.prepare(model)?;
        let (outboxes, inboxes): (Vec<_>, Vec<_>) = (0..shards).map(|_| Outbox::connect(max_symbols)).unzip();
        let start_checker = |settings| ShadowChecker::start(settings, facts.findings.clone());
        let mut registry = Registry {
            facts: facts.clone(),
            outboxes,
            symbols: Default::default(),
            ids_by_name: Default::default(),
            vacant_ids: (0..max_symbols as u32).collect(),
            topics: Default::default(),
            next_topic: 0,
            next_serial: 0,
            next_operation: 0,
            makes_ring_files: goes_live,
            is_copying: false,
            is_reaper_running: false,
            shadow: config.shadow.map(start_checker).transpose()?,
            journal: None,
            feeds: Vec::new(),
            threads: Vec::new(),
        };
        let first_topics = registry.make_topic(prepared, config.publish.as_deref())?;
        registry.post_needs();

        let settings = Settings {
            max_batch: config.max_batch,
            prefault: config.prefault,
            keeps_answers: config.worker_cores.is_empty(),
            run,
        };
        let limits = config.book_limits(slots);
        let mut shards = Vec::new();
        for ((topic, inbox), counts) in first_topics.into_iter().zip(inboxes).zip(&facts.shard_counts) {
            let market = if config.grow_books { Market::growing(limits) } else { Market::new(limits) }?;
            let mut topics = Vec::with_capacity(MAX_TOPICS);
            topics.push(topic);
            let tables = Tables { market, symbols: vec![None; slots].into(), topics };
            shards.push(Shard::new(tables, inbox, counts.clone(), settings));
        }
        Ok(Self { shards, registry, worker_cores })
    }

    /// Has the shards carry out every command that has been sent.
    pub fn obey(&mut self) {
        self.shards.iter_mut().for_each(|shard| _ = shard.obey(u64::MAX));
        self.registry.collect();
    }
}
