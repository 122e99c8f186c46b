//! A day's operations on a running engine.

use std::path::Path;
use std::sync::Arc;

use super::checkpoint::{self, PendingCheckpoint};
use super::counters::Counters;
use super::error::EngineError;
use super::operation::SwapPurpose;
use super::registry::Registry;
use super::saved::SavedState;
use super::shared::Shared;
use crate::model::Model;
use crate::predictions::Subscriber;
use crate::tick::counts::TickCounts;

/// A handle on an [`Engine`](crate::Engine), for any thread.
///
/// Its methods allocate and may wait for each other, but never hold up a tick on another thread. A change
/// takes effect after the events that were handed in before the call, and before those handed in after it.
///
/// Each handle is also for one of the engine's models. Its subscribers, counters, swaps and restores are that
/// model's, while symbols and checkpoints are the whole engine's.
#[derive(Clone)]
pub struct Control {
    pub(crate) shared: Arc<Shared>,
    pub(crate) topic: u32,
    /// The topic's, for each shard.
    counts: Arc<[Arc<TickCounts>]>,
}

impl Control {
    pub(crate) fn new(shared: &Arc<Shared>, registry: &Registry, topic: u32) -> Result<Self, EngineError> {
        Ok(Self { shared: shared.clone(), topic, counts: registry.topic(topic)?.counts.clone() })
    }

    /// Adds a symbol and gives its id. Ids count from 0, and that of a removed symbol is not given out again.
    pub fn add_symbol(&self, name: &str) -> Result<u32, EngineError> {
        self.add_symbol_with(name, &[])
    }

    /// Adds a symbol with its own values for the model's static inputs.
    pub fn add_symbol_with(&self, name: &str, statics: &[f32]) -> Result<u32, EngineError> {
        self.shared.with_registry(|registry| registry.add_symbol(name, statics))
    }

    /// Removes a symbol, with its book and streams.
    pub fn remove_symbol(&self, symbol: u32) -> Result<(), EngineError> {
        self.shared.with_registry(|registry| registry.remove_symbol(symbol))
    }

    /// Makes the models and the features forget a symbol's past. Its book and its sequence go on.
    pub fn reset_symbol(&self, symbol: u32) -> Result<(), EngineError> {
        self.shared.with_registry(|registry| registry.reset_symbol(symbol))
    }

    /// The id of a symbol that has been added.
    pub fn find_symbol(&self, name: &str) -> Option<u32> {
        self.shared.with_registry(|registry| Ok(registry.ids_by_name.get(name).copied())).ok()?
    }

    /// The name under which a symbol was added. `None` once it has been removed, or the engine has stopped.
    pub fn symbol_name(&self, symbol: u32) -> Option<String> {
        self.shared.with_registry(|registry| Ok(registry.symbol(symbol)?.name.clone())).ok()
    }

    /// Gives a symbol a state that was saved under this handle's newest model, from a symbol of the same name
    /// or from a bare stream. Its book and its sequence go on.
    pub fn restore(&self, symbol: u32, saved: &SavedState) -> Result<(), EngineError> {
        self.shared.with_registry(|registry| registry.restore(self.topic, symbol, saved))
    }

    /// Serves one more model from the same books, and gives the handle for it. It has a ring of its own, in
    /// the file `publish` if there is one. Models answer each tick in the order in which they were added.
    ///
    /// It takes the first model's static inputs or none. Its recipe may differ unless rows are given
    /// directly. It is refused if a [`Decoder`](crate::Decoder)'s feed lacks what it reads.
    pub fn add_model(&self, model: &Model, publish: Option<&Path>) -> Result<Self, EngineError> {
        // A stopped engine, or a forked child, should not pack the weights first.
        self.shared.with_registry(|_| Ok(()))?;
        let prepared = self.shared.facts.prepare(model)?;
        self.shared.with_registry(|registry| {
            let topic = registry.add_model(prepared, publish)?;
            Self::new(&self.shared, registry, topic)
        })
    }

    /// Stops serving this handle's model, and closes its ring. The engine's first model stays.
    pub fn remove_model(&self) -> Result<(), EngineError> {
        self.shared.with_reaper(|registry| registry.remove_model(self.topic))
    }

    /// A handle for each of the engine's models, in the order in which they were added.
    pub fn models(&self) -> Result<Vec<Self>, EngineError> {
        self.shared.with_registry(|registry| {
            registry.topics.keys().map(|&topic| Self::new(&self.shared, registry, topic)).collect()
        })
    }

    /// This handle's model: during a swap, the one that is taking over.
    pub fn model(&self) -> Result<Model, EngineError> {
        self.shared.with_registry(|registry| Ok(registry.topic(self.topic)?.wanted.model.clone()))
    }

    /// Starts a change of model, and returns once the new one is prepared.
    ///
    /// It is given each tick's row once the old model's answer has gone out, and takes a symbol over at the
    /// first tick for which it is warm. The outputs must have the same names, the static inputs be as many,
    /// and a basket be the same. The recipe may differ unless rows are given directly; if it is the same, the
    /// feature state carries over. Swapping the model for itself changes nothing. A model is refused if a
    /// [`Decoder`](crate::Decoder)'s feed lacks what it reads.
    pub fn swap(&self, model: &Model) -> Result<(), EngineError> {
        self.begin_swap(model, SwapPurpose::Replace)
    }

    /// Like [`swap`](Self::swap), but the old model goes on taking every row until
    /// [`confirm_swap`](Self::confirm_swap). Until then, [`roll_back`](Self::roll_back) restores it at once,
    /// with the answers that it would have given had it never left.
    pub fn swap_on_trial(&self, model: &Model) -> Result<(), EngineError> {
        self.begin_swap(model, SwapPurpose::Trial)
    }

    fn begin_swap(&self, model: &Model, purpose: SwapPurpose) -> Result<(), EngineError> {
        let is_served = self.shared.with_registry(|registry| {
            registry.settle_swaps();
            registry.require_no_swap(self.topic)?;
            Ok(registry.topic(self.topic)?.wanted.profile.version == model.version())
        })?;
        // Its streams are as warm as they can be, and a recurrent model's new ones would never quite equal
        // them.
        if is_served {
            return Ok(());
        }
        let prepared = self.shared.facts.prepare(model)?;
        self.shared.with_reaper(|registry| registry.begin_swap(self.topic, prepared, purpose))
    }

    /// Makes the symbols that a swap is still warming change over now. They will be `warming`.
    pub fn hurry_swap(&self) -> Result<(), EngineError> {
        self.shared.with_registry(|registry| registry.hurry_swap(self.topic))
    }

    /// Ends a trial: the old model is let go as soon as the new one has taken over every symbol.
    pub fn confirm_swap(&self) -> Result<(), EngineError> {
        self.shared.with_registry(|registry| registry.confirm_swap(self.topic))
    }

    /// Turns a swap round while it is under way or on trial. Symbols that have not changed over go on as if
    /// it had never begun. The others return to the old model: at once on trial, and otherwise when it is
    /// warm again.
    pub fn cancel_swap(&self) -> Result<(), EngineError> {
        self.shared.with_registry(|registry| registry.cancel_swap(self.topic))
    }

    /// Returns to the model before the last swap: by cancelling the swap or, if it is over, by swapping back.
    pub fn roll_back(&self) -> Result<(), EngineError> {
        let previous = self.shared.with_registry(|registry| match registry.cancel_swap(self.topic) {
            Err(EngineError::NoSwap) => {
                registry.topic(self.topic)?.previous.clone().map(Some).ok_or(EngineError::NothingToRollBack)
            }
            outcome => outcome.map(|()| None),
        })?;
        previous.map_or(Ok(()), |model| self.begin_swap(&model, SwapPurpose::RollBack))
    }

    /// How many symbols the leaving model still serves, or `None` when no swap is under way or on trial.
    pub fn swap_remaining(&self) -> Option<usize> {
        let remaining = |registry: &mut Registry| {
            registry.settle_swaps();
            Ok(registry.topic(self.topic)?.swap.as_ref().map(|swap| swap.remaining.len()))
        };
        self.shared.with_registry(remaining).ok()?
    }

    /// Starts a checkpoint of the whole engine, as it is after the events handed in so far, and returns once
    /// there is room for the copy. Ticks go on meanwhile, and another thread writes the file.
    ///
    /// With no workers, the copy moves on only in the engine's own calls: its ticks, and `keep_warm`.
    pub fn checkpoint(&self, path: impl AsRef<Path>) -> Result<PendingCheckpoint, EngineError> {
        checkpoint::begin(&self.shared, path.as_ref(), Vec::new())
    }

    /// A reader of the predictions, which starts with the next one.
    pub fn subscribe(&self) -> Result<Subscriber, EngineError> {
        self.shared.with_registry(|registry| Ok(registry.topic(self.topic)?.ring.subscribe()))
    }

    /// The counts so far. This takes no lock, and still works once the engine is dropped.
    pub fn counters(&self) -> Counters {
        self.shared.facts.counters(&self.counts)
    }
}
