//! Taking one symbol's state out of an engine, and putting one in.

use std::sync::mpsc::{self, Receiver};

use attick_market::{FeatureState, Features};
use attick_models::State;

use super::error::EngineError;
use super::operation::Operation;
use super::prepared::PreparedModel;
use super::registry::{Registry, SymbolEntry};
use super::saved::SavedState;
use crate::error::Error;
use crate::tick::command::{Command, Envelope, Restoration, SaveRequest};
use crate::tick::stream_copy::StateCopy;
use crate::tick::symbol_ids::Place;

/// The state in a copy that its shard has finished.
pub fn state_in(copy: StateCopy) -> Result<State, Error> {
    match copy {
        StateCopy::Twin { mut stream, .. } => stream.state(),
        StateCopy::OnCard(copy) => copy.state(),
        StateCopy::Fetched(state) => state.expect("the copy is done"),
    }
}

/// A save that has been asked of a shard.
pub struct PendingSave {
    name: String,
    /// Of each model that may be answering, in the order of the copies.
    versions: Vec<u64>,
    pub reply: Receiver<Command>,
}

impl PendingSave {
    pub fn finish(self, reply: Command) -> Result<SavedState, EngineError> {
        let Command::Save { request, .. } = reply else { unreachable!("a command comes back as it went") };
        let SaveRequest { copies, will_restart, last_tick_ns } = *request;
        let mut done = copies.into_iter().zip(self.versions).filter(|(copy, _)| copy.is_done);
        let (copy, model_version) = done.next().expect("one of the models answers");
        let progress = copy.progress.expect("the copy is done");
        let mut saved = SavedState {
            symbol: Some(self.name),
            last_tick_ns: last_tick_ns.max(progress.last_ready_row_ns),
            model_version,
            stream: state_in(copy.state)?,
            features: copy.features.map(|(_, state)| state),
        };
        // A history that the next tick would throw away must not come back with a restore.
        if will_restart || progress.restarts {
            saved.stream.position = 0;
            saved.features = None;
        }
        Ok(saved)
    }
}

impl Registry {
    /// A known symbol that a topic's model serves, with its place and its stream's key.
    fn served_symbol(&self, topic: u32, symbol: u32) -> Result<(&SymbolEntry, Place, usize), EngineError> {
        let entry = self.symbol(symbol)?;
        let place = self.facts.ids.place(symbol);
        let key = self.topic(topic)?.wanted.key_of(&entry.name, place.slot);
        Ok((entry, place, key.ok_or_else(|| EngineError::NoMember(entry.name.clone()))?))
    }

    pub fn ask_to_save(&mut self, topic: u32, symbol: u32) -> Result<PendingSave, EngineError> {
        self.make_room()?;
        let (entry, Place { shard, slot }, key) = self.served_symbol(topic, symbol)?;
        let models = || self.topics[&topic].models();
        let copies = models().map(|model| model.stream_copy(shard, key, Some(slot), &entry.statics));
        let request = SaveRequest {
            copies: copies.collect::<Result<_, _>>()?,
            will_restart: false,
            last_tick_ns: None,
        };
        let (reply, replies) = mpsc::channel();
        let pending = PendingSave {
            name: entry.name.clone(),
            versions: models().map(|model| model.profile.version).collect(),
            reply: replies,
        };
        let command = Command::Save { topic, slot, request: Box::new(request) };
        self.outboxes[shard].send(Envelope { reply: Some(reply), ..Envelope::new(command) });
        Ok(pending)
    }

    pub fn restore(&mut self, topic: u32, symbol: u32, saved: &SavedState) -> Result<(), EngineError> {
        self.make_room()?;
        let (entry, Place { shard, slot }, _) = self.served_symbol(topic, symbol)?;
        let model = &self.topic(topic)?.wanted;
        let mut stream = self.served_stream(model, shard, &entry.statics)?;
        saved.restore_stream(model.profile.version, &mut stream.stream)?;
        stream.progress.rows = saved.stream.position;
        stream.progress.last_ready_row_ns = saved.last_tick_ns;
        let warming_rows = try_features(model, &entry.name, saved.features.as_ref())?;
        if let Some(found) = saved.symbol().filter(|found| *found != entry.name) {
            return Err(EngineError::OtherSymbol { expected: entry.name.clone(), found: found.into() });
        }

        let name = entry.name.clone();
        let features = saved.features.clone();
        let restoration = Restoration { stream, features, warming_rows, last_tick_ns: saved.last_tick_ns };
        if let Some(swap) = &mut self.topic_mut(topic)?.swap {
            swap.remaining.retain(|&other| other != symbol);
        }
        let describe = || Operation::Restore { topic, symbol, state: saved.to_bytes() };
        let command = Command::Restore { topic, slot, restoration: Box::new(restoration) };
        self.commit_change(symbol, &name, Some(topic), describe, command);
        Ok(())
    }
}

/// Makes sure that a shard can restore these features, and gives the rows that will be `warming` after it
/// has. A stream that was given ready rows is warm, but the features that will now make its rows are not.
fn try_features(model: &PreparedModel, name: &str, state: Option<&FeatureState>) -> Result<u64, EngineError> {
    let Some(recipe) = &model.recipe else { return Ok(0) };
    if let Some(state) = state {
        let mut features = Features::new(recipe, 1)?;
        features.add_symbol(0, model.member(name));
        features.restore(0, state)?;
    }
    let rows_made = state.map_or(0, FeatureState::rows);
    let lacking = model.profile.warm_up.saturating_sub(rows_made).saturating_sub(1);
    Ok(if recipe.has_memory() { lacking } else { 0 })
}
