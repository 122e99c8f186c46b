//! Keeping every served model on feeds that have what its features read.
//!
//! A model is refused if a decoder's feed has shown itself too poor for it. Otherwise the decoders learn what
//! it needs before it gets a tick, and from then on treat their bytes as a replay with that model does.

use std::sync::{Arc, Weak};

use attick_market::{Needs, WireFormat};

use super::error::EngineError;
use super::feed::Feed;
use super::prepared::PreparedModel;
use super::registry::Registry;

fn needs_of(model: &PreparedModel) -> Needs {
    model.recipe.as_ref().map_or_else(Needs::default, Needs::of)
}

impl Registry {
    /// Tells the decoders what the models need now. After a model has left, that may be less.
    pub fn post_needs(&self) {
        let served = self.served_models().map(|(_, model)| needs_of(model));
        self.facts.needs.set(served.fold(Needs::default(), Needs::and));
    }

    /// Has `bring_in` serve a new model, if every decoder's feed suits it.
    pub fn if_feeds_suit<T>(
        &mut self,
        model: PreparedModel,
        bring_in: impl FnOnce(&mut Self, PreparedModel) -> Result<T, EngineError>,
    ) -> Result<T, EngineError> {
        let outcome = self.require_of_feeds(needs_of(&model)).and_then(|()| bring_in(self, model));
        self.post_needs();
        outcome
    }

    fn require_of_feeds(&self, needs: Needs) -> Result<(), EngineError> {
        let feeds: Vec<_> = self.feeds.iter().filter_map(Weak::upgrade).collect();
        // First, so that a model which is refused does not make a decoder refuse the others' bytes.
        feeds.iter().try_for_each(|feed| feed.require(needs))?;
        self.facts.needs.set(self.facts.needs.get().and(needs));
        // A call that is under way may be meeting a poorer stream, under the needs from before.
        feeds.iter().for_each(|feed| feed.await_call());
        feeds.iter().try_for_each(|feed| feed.require(needs))
    }

    /// Enters a decoder's feed, which counts for as long as it lives.
    pub fn add_feed(&mut self, format: WireFormat, supply: Needs) -> Arc<Feed> {
        let feed = Arc::new(Feed::new(format, supply));
        self.feeds.retain(|feed| feed.strong_count() > 0);
        self.feeds.push(Arc::downgrade(&feed));
        feed
    }
}
