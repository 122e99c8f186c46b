//! Beginning, steering and ending a swap. `tick/swap.rs` says what happens in between.

use attick_market::Recipe;

use super::error::EngineError;
use super::operation::{Operation, SwapPurpose};
use super::prepared::PreparedModel;
use super::registry::{Registry, SwapEntry};
use super::topics::{require_same, require_same_statics};
use crate::tick::command::{Command, Envelope};
use crate::tick::swap::{Changed, Course};

fn require_compatible(served: &PreparedModel, new: &PreparedModel) -> Result<(), EngineError> {
    let outputs = |model: &PreparedModel| format!("{:?}", model.model.output_names());
    require_same("outputs", outputs(served), outputs(new))?;
    require_same_statics(served, new)?;
    let basket =
        |model: &PreparedModel| format!("{:?}", model.recipe.as_ref().map_or(&[][..], Recipe::basket));
    require_same("basket", basket(served), basket(new))
}

/// Such a model need not wait for a symbol's next tick to take it over.
fn is_warm_at_once(model: &PreparedModel) -> bool {
    model.profile.warm_up <= 1
}

impl Registry {
    pub fn require_no_swap(&self, topic: u32) -> Result<(), EngineError> {
        match &self.topic(topic)?.swap {
            Some(swap) => Err(EngineError::SwapUnderWay(swap.remaining.len())),
            None => Ok(()),
        }
    }

    pub fn begin_swap(
        &mut self,
        topic: u32,
        model: PreparedModel,
        purpose: SwapPurpose,
    ) -> Result<(), EngineError> {
        self.if_feeds_suit(model, |registry, model| registry.serve_beside(topic, model, purpose))
    }

    fn serve_beside(
        &mut self,
        topic: u32,
        mut model: PreparedModel,
        purpose: SwapPurpose,
    ) -> Result<(), EngineError> {
        self.require_no_swap(topic)?;
        self.make_room()?;
        let served = &self.topic(topic)?.wanted;
        require_compatible(served, &model)?;
        self.admit_inputs(served, &model)?;
        // With the same recipe both models get the same rows, so the features are never interrupted.
        let has_own_features = served.recipe != model.recipe;
        let arrivals = self.serve(&mut model, has_own_features)?;

        let is_trial = purpose == SwapPurpose::Trial;
        let course = Course { is_trial, is_hurried: is_warm_at_once(&model), is_cancelled: false };
        let changed: Vec<_> = arrivals.iter().map(|served| Changed::new(served.streams.0.len())).collect();
        let operation = Operation::Swap { topic, model: model.profile.version, purpose };
        let begin = |arriving| Envelope::new(Command::BeginSwap { topic, course, arriving: Some(arriving) });
        self.commit(|| operation, arrivals.into_iter().zip(changed.clone()).map(begin));
        let remaining = self.symbols_of(&model);
        let entry = self.topic_mut(topic)?;
        entry.monitor.iter().for_each(|monitor| monitor.follow(&model.model));
        let leaving = std::mem::replace(&mut entry.wanted, model);
        entry.swap = Some(SwapEntry { leaving, purpose, course, changed, remaining, cancelled_by: None });
        Ok(())
    }

    fn symbols_of(&self, model: &PreparedModel) -> Vec<u32> {
        let served = self.symbols.iter().filter(|(_, entry)| model.key_of(&entry.name, 0).is_some());
        served.map(|(&symbol, _)| symbol).collect()
    }

    /// Does nothing if no swap is under way.
    pub fn hurry_swap(&mut self, topic: u32) -> Result<(), EngineError> {
        let Some(swap) = &self.topic(topic)?.swap else { return Ok(()) };
        self.steer(topic, Operation::HurrySwap { topic }, Course { is_hurried: true, ..swap.course })
            .map(drop)
    }

    pub fn confirm_swap(&mut self, topic: u32) -> Result<(), EngineError> {
        let course = self.topic(topic)?.swap.as_ref().ok_or(EngineError::NoSwap)?.course;
        self.steer(topic, Operation::ConfirmSwap { topic }, Course { is_trial: false, ..course }).map(drop)
    }

    /// Does nothing if the swap has been cancelled already.
    pub fn cancel_swap(&mut self, topic: u32) -> Result<(), EngineError> {
        let swap = self.topic(topic)?.swap.as_ref().ok_or(EngineError::NoSwap)?;
        if swap.course.is_cancelled {
            return Ok(());
        }
        // On trial, the earlier model has had every row, and is as warm as it ever was.
        let is_hurried = swap.course.is_trial || is_warm_at_once(&swap.leaving);
        let remaining = self.symbols_of(&swap.leaving);
        let course = Course { is_trial: false, is_hurried, is_cancelled: true };
        let number = self.steer(topic, Operation::CancelSwap { topic }, course)?;
        let entry = self.topic_mut(topic)?;
        let swap = entry.swap.as_mut().expect("it has just been steered");
        std::mem::swap(&mut entry.wanted, &mut swap.leaving);
        swap.remaining = remaining;
        swap.cancelled_by = Some(number);
        Ok(())
    }

    pub(super) fn steer(
        &mut self,
        topic: u32,
        operation: Operation,
        course: Course,
    ) -> Result<u64, EngineError> {
        self.make_room()?;
        self.topic_mut(topic)?.swap.as_mut().ok_or(EngineError::NoSwap)?.course = course;
        Ok(self.commit_on_all(operation, || Command::SteerSwap { topic, course }))
    }

    pub fn end_swap(&mut self, topic: u32) -> Result<(), EngineError> {
        self.make_room()?;
        let entry = self.topic_mut(topic)?;
        let swap = entry.swap.take().ok_or(EngineError::NoSwap)?;
        if !swap.course.is_cancelled {
            entry.previous = (swap.purpose != SwapPurpose::RollBack).then_some(swap.leaving.model);
        }
        self.commit_on_all(Operation::EndSwap { topic }, || Command::EndSwap { topic, ended: None });
        self.post_needs();
        Ok(())
    }

    /// Finds out how far the swaps have come, and ends those that have no symbol left.
    pub fn settle_swaps(&mut self) {
        self.collect();
        let carried_out = self.outboxes.iter().map(|outbox| outbox.last_carried_out).min().flatten();
        let mut finished = Vec::new();
        for (&id, topic) in &mut self.topics {
            let Some(swap) = &mut topic.swap else { continue };
            if swap.course.is_hurried {
                swap.remaining.clear();
            } else if carried_out >= swap.cancelled_by {
                swap.remaining.retain(|&symbol| {
                    let place = self.facts.ids.place(symbol);
                    let key = if topic.wanted.profile.is_basket { 0 } else { place.slot };
                    !swap.changed[place.shard].is_taken_over(key, swap.course)
                });
            }
            if swap.remaining.is_empty() && !swap.course.is_trial && !self.is_copying {
                finished.push(id);
            }
        }
        for topic in finished {
            // With no room for the command now, there will be at a later call.
            let _ = self.end_swap(topic);
        }
    }
}
