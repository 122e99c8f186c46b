//! Running an engine's recorded steps again, on one thread, to check its predictions or to take up where it
//! stopped.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;

use crate::control::assembly::{Assembly, Launch};
use crate::control::checkpoint::{self, Checkpoint};
use crate::control::config::Config;
use crate::control::error::EngineError;
use crate::control::operation::{Operation, Setup, find_model};
use crate::control::registry::{FIRST_TOPIC, RECIPE_CHANGED, ROWS_GIVEN, Registry, UNDECIDED};
use crate::control::saved::SavedState;
use crate::engine::Engine;
use crate::journal::{Recorders, Step};
use crate::model::Model;
use crate::options::Device;
use crate::predictions::Prediction;
use crate::tick::clock::Clock;
use crate::tick::command::{self, Command, Envelope};
use crate::tick::ready_row::ReadyRow;
use crate::tick::shard::Arrival;
use crate::tick::stream_place::StreamPlace;

/// An engine whose shards are driven by hand. Nothing goes to its rings or counters until it goes live.
pub struct Rerun {
    assembly: Assembly,
    models: Vec<Model>,
    /// For each shard, the commands that it has yet to carry out. One shard's records may be read long before
    /// another's, so there may be more than an inbox holds.
    pending: Vec<VecDeque<Box<Envelope>>>,
    clock: Clock,
}

impl Rerun {
    /// `setup` takes the place of the settings in `config` that change answers, and so does its instruction
    /// set if this CPU has it. Unless the engine `goes_live` afterwards, no ring gets a file.
    pub fn new(
        setup: &Setup,
        checkpoint: Option<&Checkpoint>,
        models: &[Model],
        config: Config,
        goes_live: bool,
    ) -> Result<Self, EngineError> {
        let config = impose(setup, config, goes_live)?;
        let device = config.options.device;
        let launch =
            Launch { shards: setup.workers, goes_live, instructions: setup.available_instructions() };
        let assembly = match checkpoint {
            Some(checkpoint) => checkpoint::load(checkpoint, models, config, launch),
            None => Assembly::new(find_model(models, setup.model)?, config, launch),
        };
        match assembly {
            Ok(assembly) => Ok(Self::of(assembly, models)),
            // The caller may have asked for no such device.
            Err(EngineError::Model(cause)) if device != Device::Cpu => {
                Err(EngineError::JournalsDevice { device, cause })
            }
            Err(error) => Err(error),
        }
    }

    fn of(mut assembly: Assembly, models: &[Model]) -> Self {
        assembly.registry.outboxes.iter_mut().for_each(|outbox| outbox.limit = usize::MAX);
        let pending = assembly.shards.iter().map(|_| VecDeque::new()).collect();
        Self { assembly, models: models.into(), pending, clock: Clock::new() }
    }

    /// The symbols and the topics after the operations so far, and the engine's run and setup.
    pub fn registry(&self) -> &Registry {
        &self.assembly.registry
    }

    /// Takes the next operation, before any shard carries it out. One that it has had already is ignored.
    pub fn operate(&mut self, number: u64, operation: &Operation) -> Result<(), EngineError> {
        let registry = &mut self.assembly.registry;
        if number < registry.next_operation {
            return Ok(());
        }
        let facts = registry.facts.clone();
        let prepare = |version| facts.prepare(find_model(&self.models, version)?);
        match *operation {
            Operation::AddSymbol { ref name, ref statics } => _ = registry.add_symbol(name, statics)?,
            Operation::RemoveSymbol { symbol } => registry.remove_symbol(symbol)?,
            Operation::ResetSymbol { symbol } => registry.reset_symbol(symbol)?,
            Operation::Restore { topic, symbol, ref state } => {
                registry.restore(topic, symbol, &SavedState::from_bytes(state)?)?;
            }
            Operation::AddModel { model, ref publish } => {
                _ = registry.add_model(prepare(model)?, publish.as_deref())?
            }
            Operation::RemoveModel { topic } => registry.remove_model(topic)?,
            Operation::Swap { topic, model, purpose } => {
                registry.begin_swap(topic, prepare(model)?, purpose)?
            }
            Operation::HurrySwap { topic } => registry.hurry_swap(topic)?,
            Operation::ConfirmSwap { topic } => registry.confirm_swap(topic)?,
            Operation::CancelSwap { topic } => registry.cancel_swap(topic)?,
            Operation::EndSwap { topic } => registry.end_swap(topic)?,
            Operation::Checkpoint => _ = registry.commit_on_all(Operation::Checkpoint, || Command::Nothing),
        }
        for (shard, pending) in self.assembly.shards.iter_mut().zip(&mut self.pending) {
            pending.extend(std::iter::from_fn(|| shard.inbox.commands.pop().ok()));
        }
        match registry.next_operation.checked_sub(1) == Some(number) {
            true => Ok(()),
            false => Err(EngineError::Inconsistent("an operation is missing")),
        }
    }

    /// Has a worker's shard take its next step. `published` gets each prediction that follows, with its
    /// topic and its place in its stream.
    pub fn take(
        &mut self,
        worker: usize,
        step: Step,
        mut published: impl FnMut(u32, &Prediction, StreamPlace),
    ) -> Result<(), EngineError> {
        let Assembly { shards, registry, .. } = &mut self.assembly;
        let shard = shards.get_mut(worker).ok_or(EngineError::Inconsistent("a step has no worker"))?;
        let is_input = matches!(step, Step::Event(..) | Step::Row { .. });
        if !is_input || shard.is_batch_full() {
            shard.run_batch::<false>(&mut published);
        }
        let facts = &registry.facts;
        let slot_of = |symbol| match facts.ids.place(symbol) {
            place if place.shard == worker && place.slot < facts.ids.slots_per_shard() => Ok(place.slot),
            _ => Err(EngineError::Inconsistent("an input went to the wrong worker")),
        };
        let arrival = |receipt| Arrival { receipt, moment: self.clock.now() };
        let first = &registry.topic(FIRST_TOPIC)?.wanted;
        // An input that the shard refuses was refused then too, and shows in the predictions.
        match step {
            Step::Event(..) if first.recipe.is_none() => {
                return Err(EngineError::Inconsistent("a model with no recipe was given an event"));
            }
            Step::Event(event, receipt) => {
                _ = shard.take_event(slot_of(event.symbol)?, event, arrival(receipt))
            }
            Step::Row { symbol, time_ns, status, row: values, receipt } => {
                let feeding = facts.feeding.compare_exchange(UNDECIDED, ROWS_GIVEN, Relaxed, Relaxed);
                if feeding == Err(RECIPE_CHANGED) || values.len() != first.profile.inputs {
                    return Err(EngineError::Inconsistent("a row does not fit the models"));
                }
                _ = shard.take_row(
                    slot_of(symbol)?,
                    ReadyRow { symbol, time_ns, status, values },
                    arrival(receipt),
                );
            }
            Step::Operation(number) => {
                let next = self.pending[worker].pop_front().filter(|next| next.operation == Some(number));
                shard.carry_out(next.ok_or(EngineError::Inconsistent("an operation is out of turn"))?);
                registry.outboxes[worker].collect();
            }
            Step::EndOfBatch => {}
        }
        Ok(())
    }

    /// Goes live, with `recorders` as its journal. Every batch has been ended, and every operation carried
    /// out.
    pub fn into_engine(self, recorders: Option<Recorders>) -> Result<Engine, EngineError> {
        let Self { mut assembly, pending, .. } = self;
        let is_settled = pending.iter().all(VecDeque::is_empty);
        if !is_settled || assembly.shards.iter().any(|shard| shard.has_waiting_ticks()) {
            return Err(EngineError::Inconsistent("it stops in the middle of a batch or an operation"));
        }
        let limit = command::capacity(assembly.registry.facts.shape.max_symbols);
        assembly.registry.outboxes.iter_mut().for_each(|outbox| outbox.limit = limit);
        Engine::start(assembly, recorders)
    }
}

fn impose(setup: &Setup, config: Config, goes_live: bool) -> Result<Config, EngineError> {
    let expected = setup.workers;
    match config.shards() {
        found if goes_live && found != expected => {
            Err(EngineError::OtherSetting { setting: "the number of workers", expected, found })
        }
        _ => setup.imposed_on(config),
    }
}
