//! A model made ready for an engine, and what each symbol holds of it.

use attick_market::{Features, Input, Recipe, Tick};

use super::desk::Desk;
use super::shadow::{Tap, Watchlist};
use super::{Config, EngineError};
use crate::{Model, Options, Runner, Stream};

/// Streams beyond one a symbol: a replaced one is freed only after its successor is in place.
const SPARE_STREAMS: usize = 16;

/// One model as an engine serves it.
pub struct Edition {
    pub model: Model,
    pub recipe: Option<Recipe>,
    /// Which of a shard's two desks is this model's; during a swap both are in use.
    pub side: usize,
    /// One for each shard.
    runners: Vec<Runner>,
    max_batch: usize,
}

impl Edition {
    pub fn new(model: &Model, config: &Config, max_symbols: usize) -> Result<Self, EngineError> {
        let recipe = model.recipe().map(Recipe::from_json).transpose()?;
        let options = Options { max_streams: max_symbols + SPARE_STREAMS, ..config.options };
        let mut runners = vec![model.runner(options)?];
        for _ in 1..config.worker_cores.len() {
            // Streams that share helper threads take turns, which workers must not.
            runners.push(if options.threads > 1 { model.runner(options)? } else { runners[0].clone() });
        }
        Ok(Self { model: model.clone(), recipe, side: 0, runners, max_batch: config.max_batch })
    }

    /// The position of a stream at its first tick that is not `warming`.
    pub fn warm_up(&self) -> u64 {
        self.model.warm_up().saturating_add(self.recipe.as_ref().map_or(0, Recipe::warm_up))
    }

    pub fn desk(&self) -> Box<Desk> {
        self.desk_on(&self.runners[0])
    }

    pub fn desk_on(&self, runner: &Runner) -> Box<Desk> {
        Box::new(Desk::new(&self.model, runner.workspace(), self.warm_up(), self.max_batch))
    }

    pub fn scorer(
        &self,
        shard: usize,
        statics: &[f32],
        watchlist: Option<&Watchlist>,
    ) -> Result<Box<Scorer>, EngineError> {
        let mut features = self.recipe.as_ref().map(|recipe| Features::new(recipe, 1)).transpose()?;
        features.iter_mut().for_each(Features::prefault);
        Ok(Box::new(Scorer {
            stream: self.runners[shard].stream_with(statics)?,
            side: self.side,
            model_version: self.model.version(),
            tap: watchlist.map(|watchlist| watchlist.tap(&self.model, statics)),
            features: SymbolFeatures(features),
        }))
    }
}

/// One symbol's state under one model.
pub struct Scorer {
    pub stream: Stream,
    pub side: usize,
    pub model_version: u64,
    pub tap: Option<Tap>,
    pub features: SymbolFeatures,
}

/// One symbol's feature state, if its model has a recipe. It moves with the symbol from model to model.
#[derive(Default)]
pub struct SymbolFeatures(pub Option<Features>);

impl SymbolFeatures {
    /// The only slot of each symbol's own `Features`.
    pub const SLOT: u32 = 0;

    #[inline]
    pub fn update(&mut self, tick: &mut Tick) -> Input<'_> {
        tick.symbol = Self::SLOT;
        self.0.as_mut().expect("events are refused for a model with no recipe").update(tick)
    }

    pub fn reset(&mut self) {
        self.0.iter_mut().for_each(|features| features.reset(Self::SLOT));
    }
}
