//! A model with its weights packed for an engine, from which the parts of its served models are made.

use std::sync::Arc;

use attick_cpu::{Instructions, Pool};
use attick_market::{FeatureState, Recipe};

use super::config::Config;
use super::error::EngineError;
use crate::model::Model;
use crate::options::{Device, Options};
use crate::runner::Runner;
use crate::stream::Stream;
use crate::tick::row_maker::RowMaker;
use crate::tick::served_model::{Profile, ServedModel};
use crate::tick::served_stream::StreamTable;
use crate::tick::stream_copy::{StateCopy, StreamCopy};

/// Streams beyond one a symbol: a replaced one is freed only after its successor is in place.
const SPARE_STREAMS: usize = 16;
/// One tile of the CPU's products, which take little longer for these rows than for two.
const FIRST_PASS_ROWS: usize = 6;

#[derive(Clone)]
pub struct PreparedModel {
    pub model: Model,
    pub recipe: Option<Recipe>,
    pub profile: Profile,
    device: Device,
    /// One for each shard.
    runners: Vec<Runner>,
    /// One for each shard, so that no two cores write to neighbouring lines.
    pools: Arc<[Pool]>,
}

impl PreparedModel {
    /// Its serial is given when the registry takes it in.
    pub fn new(
        model: &Model,
        config: &Config,
        instructions: Option<Instructions>,
        shards: usize,
        max_symbols: usize,
    ) -> Result<Self, EngineError> {
        let recipe = model.recipe().map(Recipe::from_json).transpose()?;
        if let Some((needed, found)) = recipe.as_ref().map(Recipe::levels_needed).zip(config.feed_levels)
            && found < needed
        {
            return Err(EngineError::FeedLevels { needed, found });
        }
        let is_basket = recipe.as_ref().is_some_and(|recipe| !recipe.basket().is_empty());
        if is_basket && (shards > 1 || model.statics() > 0) {
            return Err(EngineError::Basket);
        }
        let streams = if is_basket { 1 } else { max_symbols };
        let options = Options { max_streams: streams + SPARE_STREAMS, ..config.options };
        let new_runner = || Runner::new(model.definition.clone(), options, instructions);
        let mut runners = vec![new_runner()?];
        for _ in 1..shards {
            // Streams that share helper threads take turns, which workers must not.
            runners.push(if options.threads > 1 { new_runner()? } else { runners[0].clone() });
        }
        let is_window = model.window().is_some();
        let profile = Profile {
            serial: 0,
            version: model.version(),
            inputs: model.inputs(),
            outputs: model.outputs(),
            warm_up: model.warm_up().saturating_add(recipe.as_ref().map_or(0, Recipe::warm_up)),
            unanswered: model.unanswered() as u64,
            is_window,
            is_basket,
            works_ahead: runners[0].works_ahead(),
            newest_only: config.newest_only,
            first_pass_rows: match options.device {
                _ if is_window => 1,
                Device::Cpu => FIRST_PASS_ROWS,
                // A GPU spreads a batch over the card, so its first answer comes no sooner from a short one.
                Device::Cuda | Device::Reference => config.max_batch,
            },
        };
        let pools = (0..shards).map(|_| Pool::new(streams.div_ceil(shards) + SPARE_STREAMS)).collect();
        Ok(Self { model: model.clone(), recipe, profile, device: options.device, runners, pools })
    }

    /// The symbol's place in the model's basket.
    pub fn member(&self, name: &str) -> Option<usize> {
        self.recipe.as_ref()?.member(name)
    }

    /// The key of a symbol's stream. `None` for a symbol outside the model's basket.
    pub fn key_of(&self, name: &str, slot: usize) -> Option<usize> {
        if self.profile.is_basket { self.member(name).map(|_| 0) } else { Some(slot) }
    }

    /// Those of a symbol's static inputs that this model takes: all, or none.
    pub fn statics_among<'a>(&self, statics: &'a [f32]) -> &'a [f32] {
        if self.model.statics() == 0 { &[] } else { statics }
    }

    pub fn stream(&self, shard: usize, statics: &[f32]) -> Result<Stream, EngineError> {
        Ok(self.runners[shard].pooled_stream(self.statics_among(statics), &self.pools[shard])?)
    }

    pub fn serve(
        &self,
        shard: usize,
        row_maker: Option<Box<RowMaker>>,
        streams: StreamTable,
        max_batch: usize,
    ) -> Result<Box<ServedModel>, EngineError> {
        Ok(ServedModel::new(self.profile, row_maker, streams, self.runners[shard].batch(max_batch)?))
    }

    /// Room for a copy of a stream. `slot` is that of its symbol, or of any member of its basket.
    pub fn stream_copy(
        &self,
        shard: usize,
        key: usize,
        slot: Option<usize>,
        statics: &[f32],
    ) -> Result<StreamCopy, EngineError> {
        let state = match self.device {
            Device::Cpu => StateCopy::Twin { stream: self.stream(shard, statics)?, bytes_copied: 0 },
            Device::Cuda | Device::Reference => {
                let on_card = self.runners[shard].card_copy(self.statics_among(statics))?;
                on_card.map_or(StateCopy::Fetched(None), StateCopy::OnCard)
            }
        };
        let features = slot.zip(self.recipe.as_ref().map(FeatureState::new));
        Ok(StreamCopy::new(self.profile.serial, key, features, state))
    }
}
