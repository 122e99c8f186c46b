//! Building an engine from a checkpoint.
//!
//! Its models, swaps and symbols are added by the usual operations. Then each book, sequence and stream is
//! put straight into its shard, which no thread runs yet.

use std::collections::HashSet;
use std::sync::atomic::Ordering::Relaxed;

use attick_models::State;

use super::contents::{Outline, StreamRecord, SymbolRecord, TopicRecord};
use super::reading::Checkpoint;
use crate::control::assembly::{Assembly, Launch};
use crate::control::config::Config;
use crate::control::error::EngineError;
use crate::control::operation::{Operation, find_model};
use crate::control::registry::{FIRST_TOPIC, UNDECIDED};
use crate::model::Model;
use crate::tick::symbol_ids::Place;

/// The arguments after `models` are those of [`Assembly::new`].
pub fn load(
    checkpoint: &Checkpoint,
    models: &[Model],
    config: Config,
    launch: Launch,
) -> Result<Assembly, EngineError> {
    let outline = &checkpoint.outline;
    // A symbol's id says where it lives, in a table of this size.
    let expected = outline.setup.max_symbols;
    if let Some(found) = config.max_symbols.filter(|&found| found != expected) {
        return Err(EngineError::OtherSetting { setting: "max_symbols", expected, found });
    }
    checkpoint.model_versions().into_iter().try_for_each(|version| find_model(models, version).map(drop))?;
    let first = outline.topics.first().filter(|topic| topic.id == FIRST_TOPIC);
    let first = find_model(models, first.ok_or(EngineError::Inconsistent("it has no first model"))?.model)?;
    let mut assembly = Assembly::new(first, Config { max_symbols: Some(expected), ..config }, launch)?;
    require_one_id_for_each_slot(&assembly, outline)?;

    outline.symbols.iter().try_for_each(|record| add_symbol(&mut assembly, record))?;
    outline.topics.iter().try_for_each(|record| add_topic(&mut assembly, record, models))?;
    checkpoint.for_each_stream(|record, state| fill_stream(&mut assembly, record, state))?;
    let registry = &mut assembly.registry;
    registry.vacant_ids = outline.vacant_ids.iter().copied().collect();
    registry.next_topic = registry.next_topic.max(outline.next_topic);
    registry.next_operation = outline.operation.saturating_add(1);
    registry.outboxes.iter_mut().for_each(|outbox| outbox.last_carried_out = Some(outline.operation));
    let _ = registry.facts.feeding.compare_exchange(UNDECIDED, outline.feeding, Relaxed, Relaxed);
    Ok(assembly)
}

fn require_one_id_for_each_slot(assembly: &Assembly, outline: &Outline) -> Result<(), EngineError> {
    let shape = assembly.registry.facts.shape;
    let ids = outline.symbols.iter().map(|record| record.symbol.id).chain(outline.vacant_ids.iter().copied());
    let mut slots = HashSet::new();
    match ids.map(|id| shape.slot_of(id)).all(|slot| slot < shape.max_symbols && slots.insert(slot)) {
        true => Ok(()),
        false => Err(EngineError::Inconsistent("two symbols have one slot")),
    }
}

fn add_symbol(assembly: &mut Assembly, record: &SymbolRecord) -> Result<(), EngineError> {
    assembly.registry.vacant_ids = [record.symbol.id].into();
    let symbol = assembly.registry.add_symbol(&record.name, &record.statics)?;
    assembly.obey();
    let Place { shard, slot } = assembly.registry.facts.ids.place(symbol);
    let shard = &mut assembly.shards[shard];
    shard.tables.symbols[slot] = Some(record.symbol);
    shard.tables.market.restore(slot as u32, &record.book)?;
    shard.counts.book_items[slot].set(shard.tables.market.book_items(slot as u32) as u64);
    Ok(())
}

fn add_topic(assembly: &mut Assembly, record: &TopicRecord, models: &[Model]) -> Result<(), EngineError> {
    let registry = &mut assembly.registry;
    let facts = registry.facts.clone();
    let prepare = |version| facts.prepare(find_model(models, version)?);
    let topic = record.id;
    if topic != FIRST_TOPIC {
        if topic < registry.next_topic || topic == u32::MAX {
            return Err(EngineError::Inconsistent("its models are out of order"));
        }
        registry.next_topic = topic;
        registry.add_model(prepare(record.model)?, record.publish.as_deref())?;
    }
    // Only a roll-back needs this one, so it may be left out.
    let previous = record.previous.and_then(|version| find_model(models, version).ok());
    registry.topic_mut(topic)?.previous = previous.cloned();
    if let Some(swap) = &record.swap {
        registry.begin_swap(topic, prepare(swap.model)?, swap.purpose)?;
        if swap.course.is_cancelled {
            registry.cancel_swap(topic)?;
        }
        // No journal is open yet, so it does not matter what the operation is called.
        registry.steer(topic, Operation::HurrySwap { topic }, swap.course)?;
        registry.topic_mut(topic)?.swap.iter_mut().for_each(|swap| swap.cancelled_by = None);
    }
    assembly.obey();
    Ok(())
}

fn fill_stream(assembly: &mut Assembly, record: &StreamRecord, state: &State) -> Result<(), EngineError> {
    let stray = || EngineError::Inconsistent("a stream has no model or no symbol");
    let registry = &assembly.registry;
    let mut served = registry.topic(record.topic)?.models();
    let model = served.find(|model| model.profile.version == record.model).ok_or_else(stray)?;
    let place = record.symbol.map_or(Place { shard: 0, slot: 0 }, |symbol| registry.facts.ids.place(symbol));
    let key = match record.symbol {
        Some(symbol) => model.key_of(&registry.symbol(symbol)?.name, place.slot),
        None => model.profile.is_basket.then_some(0),
    };
    let key = key.ok_or_else(stray)?;
    let serial = model.profile.serial;

    let topic = assembly.shards[place.shard].tables.topic(record.topic);
    if let Some(maker) = topic.row_maker_of(serial) {
        maker.warming_rows[key] = record.warming_rows;
        if let Some(features) = &record.features {
            maker.features.restore(place.slot as u32, features)?;
        }
    }
    if let Some(swap) = topic.swap.as_ref().filter(|_| topic.wanted.profile.serial == serial) {
        swap.changed.set(key, swap.course, record.answers);
    }
    let served = topic.model(serial).ok_or_else(stray)?.streams.at(key);
    served.stream.restore(state)?;
    served.progress = record.progress;
    Ok(())
}
