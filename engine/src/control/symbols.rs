//! Adding, removing and resetting symbols.

use super::error::EngineError;
use super::operation::Operation;
use super::prepared::PreparedModel;
use super::registry::{FIRST_TOPIC, Registry, SymbolEntry};
use crate::error::{Error, StepError};
use crate::predictions::{MAX_NAME_BYTES, Name};
use crate::tick::command::{Command, Envelope, Membership};
use crate::tick::symbol_ids::Place;

impl Registry {
    pub fn add_symbol(&mut self, name: &str, statics: &[f32]) -> Result<u32, EngineError> {
        if name.len() > MAX_NAME_BYTES {
            return Err(EngineError::NameLength(name.len()));
        }
        if self.ids_by_name.contains_key(name) {
            return Err(EngineError::DuplicateSymbol(name.into()));
        }
        let expected = self.topic(FIRST_TOPIC)?.wanted.model.statics();
        if statics.len() != expected {
            return Err(Error::from(StepError::Statics { expected, found: statics.len() }).into());
        }
        let full = || EngineError::TooManySymbols { name: name.into(), limit: self.facts.shape.max_symbols };
        let symbol = *self.vacant_ids.front().ok_or_else(full)?;
        let Place { shard, slot } = self.facts.ids.place(symbol);
        self.make_room()?;
        let mut memberships = Vec::new();
        for (topic, model) in self.served_models() {
            if let Some(recipe) = &model.recipe {
                recipe.check_member(name, self.symbols.values().map(|other| &*other.name))?;
            }
            let stream = (!model.profile.is_basket).then(|| self.served_stream(model, shard, statics));
            let serial = model.profile.serial;
            memberships.push(Membership {
                topic,
                serial,
                member: model.member(name),
                stream: stream.transpose()?,
            });
        }

        self.vacant_ids.pop_front();
        self.ids_by_name.insert(name.into(), symbol);
        self.symbols.insert(symbol, SymbolEntry { name: name.into(), statics: statics.into() });
        self.topics.values_mut().for_each(|topic| topic.ring.name_symbol(symbol, name, false));
        let command = Command::SetSymbol { slot, id: Some(symbol), memberships };
        let describe = || Operation::AddSymbol { name: name.into(), statics: statics.into() };
        self.commit_on(shard, describe, Envelope::new(command));
        self.facts.ids.add(symbol);
        self.facts
            .names
            .write(self.facts.shape.slot_of(symbol), Name { symbol, text: name, is_removed: false });
        Ok(symbol)
    }

    pub fn remove_symbol(&mut self, symbol: u32) -> Result<(), EngineError> {
        let name = self.symbol(symbol)?.name.clone();
        self.make_room()?;
        let leave = |(topic, model): (u32, &PreparedModel)| Membership {
            topic,
            serial: model.profile.serial,
            member: None,
            stream: None,
        };
        let memberships = self.served_models().map(leave).collect();

        self.symbols.remove(&symbol);
        self.ids_by_name.remove(&name);
        self.vacant_ids.push_back(symbol.wrapping_add(self.facts.shape.id_stride() as u32));
        for topic in self.topics.values_mut() {
            topic.ring.name_symbol(symbol, &name, true);
            topic.swap.iter_mut().for_each(|swap| swap.remaining.retain(|&other| other != symbol));
        }
        self.facts.ids.remove(symbol);
        self.facts
            .names
            .write(self.facts.shape.slot_of(symbol), Name { symbol, text: &name, is_removed: true });
        let command = Command::SetSymbol { slot: self.facts.ids.place(symbol).slot, id: None, memberships };
        self.commit_change(symbol, &name, None, || Operation::RemoveSymbol { symbol }, command);
        Ok(())
    }

    pub fn reset_symbol(&mut self, symbol: u32) -> Result<(), EngineError> {
        let name = self.symbol(symbol)?.name.clone();
        self.make_room()?;
        let command = Command::Reset { slot: self.facts.ids.place(symbol).slot };
        self.commit_change(symbol, &name, None, || Operation::ResetSymbol { symbol }, command);
        Ok(())
    }

    /// Commits an operation that outdates a symbol's newest prediction, in one topic or in all. In a basket
    /// it outdates those of all members.
    pub(super) fn commit_change(
        &mut self,
        symbol: u32,
        name: &str,
        only_topic: Option<u32>,
        describe: impl FnOnce() -> Operation,
        command: Command,
    ) {
        let mut withdrawals = Vec::new();
        for (&id, topic) in
            self.topics.iter_mut().filter(|(id, _)| only_topic.is_none_or(|only| only == **id))
        {
            let recipe = topic.wanted.recipe.as_ref().filter(|recipe| recipe.member(name).is_some());
            let members = recipe.iter().flat_map(|recipe| recipe.basket());
            let fellows =
                members.filter_map(|member| self.ids_by_name.get(member)).filter(|&&id| id != symbol);
            for &outdated in fellows.chain([&symbol]) {
                withdrawals.push((id, outdated, topic.ring.withdraw_newest(outdated)));
            }
        }
        let shard = self.facts.ids.place(symbol).shard;
        self.commit_on(shard, describe, Envelope { withdrawals, ..Envelope::new(command) });
    }

    /// Every served model, with its topic.
    pub(super) fn served_models(&self) -> impl Iterator<Item = (u32, &PreparedModel)> {
        self.topics.iter().flat_map(|(&id, topic)| topic.models().map(move |model| (id, model)))
    }
}
