//! Starting an engine: a new one, or one that goes on from a checkpoint.

use attick_process::{Footprint, Process, Spans};

use super::parts::{Engine, Front};
use super::resumed::ResumedSymbols;
use crate::control::assembly::{Assembly, Launch};
use crate::control::checkpoint::{self, Checkpoint};
use crate::control::config::Config;
use crate::control::error::EngineError;
use crate::control::handle::Control;
use crate::control::registry::{FIRST_TOPIC, Facts};
use crate::control::shared::Shared;
use crate::journal::Recorders;
use crate::model::Model;
use crate::tick::clock::Clock;
use crate::tick::worker::{self, Worker};

impl Engine {
    /// Prepares the model, takes the memory for the books and the ring, and starts any workers. The engine
    /// has no symbols until they are added through its [`control`](Self::control).
    pub fn new(model: &Model, config: Config) -> Result<Self, EngineError> {
        let launch = Launch::of(&config);
        let assembly = Assembly::new(model, config, launch)?;
        let Facts { config, setup, shape, .. } = &*assembly.registry.facts;
        let create = |path| Recorders::create(path, setup, launch.shards, shape.run);
        let recorders = config.journal.as_deref().map(create).transpose()?;
        Self::start(assembly, recorders)
    }

    /// An engine that goes on from a checkpoint, with the same symbols, ids, books, sequences and swaps.
    /// `models` must hold those that it [names](Checkpoint::model_versions). The device and the workers may
    /// be others.
    pub fn resume(models: &[Model], config: Config, checkpoint: &Checkpoint) -> Result<Self, EngineError> {
        let launch = Launch::of(&config);
        let assembly = checkpoint::load(checkpoint, models, config, launch)?;
        let Facts { config, setup, shape, .. } = &*assembly.registry.facts;
        let create = |path| {
            Recorders::create_after(
                path,
                setup,
                launch.shards,
                shape.run,
                checkpoint.run(),
                checkpoint.operation(),
            )
        };
        let recorders = config.journal.as_deref().map(create).transpose()?;
        Self::start(assembly, recorders)
    }

    /// Hands the shards to their workers, or keeps the one for the caller's thread.
    pub(crate) fn start(assembly: Assembly, recorders: Option<Recorders>) -> Result<Self, EngineError> {
        let Assembly { mut shards, mut registry, worker_cores: _reserved } = assembly;
        let facts = registry.facts.clone();
        let config = &facts.config;
        let recorder = recorders.map(|Recorders { journal, feed, workers }| {
            facts.journal_health.get_or_init(|| journal.health());
            registry.journal = Some(journal);
            shards.iter_mut().zip(workers).for_each(|(shard, recorder)| shard.recorder = Some(recorder));
            feed
        });
        let symbols = shards.iter().flat_map(|shard| shard.tables.symbols.iter().flatten());
        let tags = symbols.filter_map(|symbol| Some((symbol.id, symbol.last_tag?)));
        let resumed = ResumedSymbols::new(facts.shape, tags);
        let first = &registry.topic(FIRST_TOPIC)?.wanted;
        let inputs = first.profile.inputs;
        let takes_events = first.recipe.is_some();

        let front = if config.worker_cores.is_empty() {
            let mut shard = shards.remove(0);
            shard.warm_up();
            Front::CallersThread(shard)
        } else {
            let mut workers = Vec::new();
            for ((shard, &core), outbox) in
                shards.into_iter().zip(&config.worker_cores).zip(&registry.outboxes)
            {
                let Config { queue_capacity, work_ahead: works_ahead, .. } = *config;
                let settings = worker::Settings { core, queue_capacity, works_ahead, inputs };
                workers.push(Worker::spawn(shard, settings, outbox.events_queued.clone())?);
            }
            Front::Workers(workers)
        };

        // A child may read the counters, so none of this is withheld from it.
        let mut spans = Spans::default();
        spans.add(&*facts);
        for counts in &facts.shard_counts {
            spans.add(&**counts);
            spans.add(&counts.book_items[..]);
        }
        if let Front::Workers(workers) = &front {
            spans.add(&workers[..]);
        }
        let is_swapping = registry.topics.values().any(|topic| topic.swap.is_some());
        let shared = Shared::new(registry);
        let engine = Self {
            front,
            recorder,
            control: shared.with_registry(|registry| Control::new(&shared, registry, FIRST_TOPIC))?,
            process: Process::current(),
            clock: Clock::new(),
            takes_events,
            takes_rows: false,
            works_ahead: config.work_ahead,
            inputs,
            resumed,
            _footprint: Footprint::shared_with_children(spans),
            facts,
        };
        if is_swapping {
            shared.with_reaper(|_| Ok(()))?;
        }
        Ok(engine)
    }

    /// In a resumed engine, the tag of the symbol's last event or row before the restart: its feed goes on
    /// after that one. `None` if it had had none, and in a new engine.
    pub fn last_tag(&self, symbol: u32) -> Option<u64> {
        self.resumed.last_tag(symbol)
    }
}
