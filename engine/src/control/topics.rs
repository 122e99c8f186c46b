//! Adding and removing models, each with a ring of its own.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::error::EngineError;
use super::monitor::{Monitor, Readings};
use super::operation::Operation;
use super::prepared::PreparedModel;
use super::registry::{FIRST_TOPIC, RECIPE_CHANGED, ROWS_GIVEN, Registry, TopicEntry, UNDECIDED};
use crate::predictions::{Board, Ring, Shape};
use crate::tick::command::{Command, Envelope};
use crate::tick::counts::TickCounts;
use crate::tick::row_maker::RowMaker;
use crate::tick::served_model::ServedModel;
use crate::tick::served_stream::StreamTable;
use crate::tick::tables::MAX_TOPICS;
use crate::tick::topic::Topic;

/// Refuses a new model that differs from a served one in `what`.
pub fn require_same(what: &'static str, expected: String, found: String) -> Result<(), EngineError> {
    if expected == found { Ok(()) } else { Err(EngineError::Incompatible { what, expected, found }) }
}

pub fn require_same_statics(served: &PreparedModel, new: &PreparedModel) -> Result<(), EngineError> {
    require_same(
        "number of static inputs",
        served.model.statics().to_string(),
        new.model.statics().to_string(),
    )
}

fn describe_inputs(model: &PreparedModel) -> String {
    match &model.recipe {
        Some(recipe) => format!("the recipe {}", recipe.to_json()),
        None => format!("rows of {} values", model.model.inputs()),
    }
}

impl Registry {
    /// Gives the new topic's id.
    pub fn add_model(&mut self, model: PreparedModel, publish: Option<&Path>) -> Result<u32, EngineError> {
        self.if_feeds_suit(model, |registry, model| registry.add_topic(model, publish))
    }

    fn add_topic(&mut self, model: PreparedModel, publish: Option<&Path>) -> Result<u32, EngineError> {
        if self.topics.len() == MAX_TOPICS {
            return Err(EngineError::TooManyModels(MAX_TOPICS));
        }
        self.make_room()?;
        let first = &self.topic(FIRST_TOPIC)?.wanted;
        if model.model.statics() > 0 {
            require_same_statics(first, &model)?;
        }
        self.admit_inputs(first, &model)?;
        let id = self.next_topic;
        let operation =
            Operation::AddModel { model: model.profile.version, publish: publish.map(Into::into) };
        let topics = self.make_topic(model, publish)?;
        self.commit(
            || operation,
            topics.into_iter().map(|topic| Envelope::new(Command::AddTopic(Some(topic)))),
        );
        Ok(id)
    }

    pub fn remove_model(&mut self, topic: u32) -> Result<(), EngineError> {
        self.topic(topic)?;
        if topic == FIRST_TOPIC {
            return Err(EngineError::FirstModel);
        }
        if self.is_copying {
            return Err(EngineError::CheckpointUnderWay);
        }
        self.make_room()?;
        self.topics.remove(&topic);
        self.commit_on_all(Operation::RemoveModel { topic }, || Command::RemoveTopic {
            topic,
            removed: None,
        });
        self.post_needs();
        Ok(())
    }

    /// Enters a new topic, and gives each shard's part of it.
    #[expect(clippy::vec_box, reason = "a shard takes its topic as it is")]
    pub(super) fn make_topic(
        &mut self,
        mut model: PreparedModel,
        publish: Option<&Path>,
    ) -> Result<Vec<Box<Topic>>, EngineError> {
        let served = self.serve(&mut model, true)?;
        let shape = Shape { outputs: model.profile.outputs, ..self.facts.shape };
        let file = publish.filter(|_| self.makes_ring_files);
        let (mut ring, publishers) = Ring::create(shape, model.model.output_names(), file)?;
        self.symbols.iter().for_each(|(&symbol, entry)| ring.name_symbol(symbol, &entry.name, false));
        let counts: Arc<[_]> = publishers.iter().map(|_| Arc::new(TickCounts::new())).collect();
        let monitor =
            ring.take_board().map(|board| self.start_monitor(board, &model, counts.clone())).transpose()?;
        let id = self.next_topic;
        self.next_topic += 1;
        let parts = served.into_iter().zip(publishers).zip(counts.iter().cloned());
        let topics =
            parts.map(|((served, publisher), counts)| Topic::new(id, served, publisher, counts)).collect();
        let publish = publish.map(Into::into);
        self.topics.insert(
            id,
            TopicEntry { monitor, ring, publish, counts, wanted: model, swap: None, previous: None },
        );
        Ok(topics)
    }

    fn start_monitor(
        &self,
        board: Board,
        model: &PreparedModel,
        ticks: Arc<[Arc<TickCounts>]>,
    ) -> Result<Monitor, EngineError> {
        let facts = self.facts.clone();
        let queued: Vec<_> = self.outboxes.iter().map(|outbox| outbox.events_queued.clone()).collect();
        let read = move || {
            let shards = queued.iter().zip(&facts.shard_counts);
            let depths = shards.map(|(queued, shard)| queued.get().saturating_sub(shard.handled.get()));
            Readings { counters: facts.counters(&ticks), queue_depths: depths.collect() }
        };
        Ok(Monitor::start(board, &model.model, read)?)
    }

    /// Gives a model its serial, and makes each shard's served model of it, with streams for the present
    /// symbols.
    #[expect(clippy::vec_box, reason = "a shard takes its served model as it is")]
    pub(super) fn serve(
        &mut self,
        model: &mut PreparedModel,
        has_own_features: bool,
    ) -> Result<Vec<Box<ServedModel>>, EngineError> {
        model.profile.serial = self.next_serial;
        self.next_serial += 1;
        (0..self.outboxes.len()).map(|shard| self.serve_on(shard, model, has_own_features)).collect()
    }

    fn serve_on(
        &self,
        shard: usize,
        model: &PreparedModel,
        has_own_features: bool,
    ) -> Result<Box<ServedModel>, EngineError> {
        let config = &self.facts.config;
        let slots = self.facts.ids.slots_per_shard();
        let recipe = model.recipe.as_ref().filter(|_| has_own_features);
        let mut row_maker = recipe.map(|recipe| RowMaker::new(recipe, slots, config.prefault)).transpose()?;
        let mut streams: Box<[_]> = match model.profile.is_basket {
            true => Box::new([Some(self.served_stream(model, shard, &[])?)]),
            false => (0..slots).map(|_| None).collect(),
        };
        for (&symbol, entry) in &self.symbols {
            let place = self.facts.ids.place(symbol);
            if place.shard != shard {
                continue;
            }
            if let Some(maker) = &mut row_maker {
                let names = self.symbols.values().map(|other| &*other.name);
                maker.features.recipe().check_member(&entry.name, names)?;
                maker.features.add_symbol(place.slot as u32, model.member(&entry.name));
            }
            if !model.profile.is_basket {
                streams[place.slot] = Some(self.served_stream(model, shard, &entry.statics)?);
            }
        }
        model.serve(shard, row_maker, StreamTable(streams), config.max_batch)
    }

    /// A new model may have another recipe than a served one, unless the gateway gives ready rows. From then
    /// on it cannot.
    pub(super) fn admit_inputs(
        &self,
        served: &PreparedModel,
        new: &PreparedModel,
    ) -> Result<(), EngineError> {
        let expected = describe_inputs(served);
        let found = describe_inputs(new);
        let may_differ = expected != found
            && served.recipe.is_some()
            && new.recipe.is_some()
            && self.facts.feeding.compare_exchange(UNDECIDED, RECIPE_CHANGED, Relaxed, Relaxed)
                != Err(ROWS_GIVEN);
        if may_differ { Ok(()) } else { require_same("inputs", expected, found) }
    }
}
