//! A model made ready for an engine, and what each symbol holds of it.

use attick_market::{FeatureState, Features, Input, Recipe, Status, Tick};
use attick_process::{Footprint, Spans};

use super::desk::Desk;
use super::shadow::{Tap, Watchlist};
use super::{Config, EngineError, SavedState};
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
        if let (Some(needed), Some(found)) = (recipe.as_ref().map(Recipe::levels_needed), config.feed_levels)
            && found < needed
        {
            return Err(EngineError::FeedLevels { needed, found });
        }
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
        Desk::new(&self.model, runner.workspace(), self.warm_up(), self.max_batch)
    }

    pub fn scorer(
        &self,
        shard: usize,
        statics: &[f32],
        watchlist: Option<&Watchlist>,
    ) -> Result<Box<Scorer>, EngineError> {
        let mut scorer = Box::new(Scorer {
            footprint: None,
            stream: self.runners[shard].stream_with(statics)?,
            side: self.side,
            model_version: self.model.version(),
            tap: watchlist.map(|watchlist| watchlist.tap(&self.model, statics)),
            features: self.recipe.as_ref().map(SymbolFeatures::new).transpose()?,
        });
        let mut spans = Spans::default();
        spans.add(&*scorer);
        scorer.stream.list_memory(&mut spans);
        // SAFETY: the scorer keeps its stream for life, and no forked child uses or drops an engine.
        scorer.footprint = Some(unsafe { Footprint::new(spans) });
        Ok(scorer)
    }

    /// Puts a saved state into a new scorer of this edition.
    pub fn restore(&self, scorer: &mut Scorer, saved: &SavedState) -> Result<(), EngineError> {
        saved.restore_stream(scorer.model_version, &mut scorer.stream)?;
        let (Some(recipe), Some(features)) = (&self.recipe, &mut scorer.features) else { return Ok(()) };
        if let Some(state) = saved.features() {
            features.features.restore(SymbolFeatures::SLOT, state)?;
        }
        // A stream that was given ready rows is warm, but the features that will now make its rows are not.
        if recipe.has_memory() {
            let rows_made = saved.features().map_or(0, FeatureState::rows);
            features.warming_rows = self.warm_up().saturating_sub(rows_made).saturating_sub(1);
        }
        Ok(())
    }
}

/// One symbol's state under one model.
pub struct Scorer {
    /// First, so that it is dropped before the memory that it covers.
    footprint: Option<Footprint>,
    pub stream: Stream,
    pub side: usize,
    pub model_version: u64,
    pub tap: Option<Tap>,
    /// `None` for a model with no recipe, and while a swap has yet to put this scorer in place.
    pub features: Option<SymbolFeatures>,
}

/// One symbol's feature state. It moves with the symbol to any model that has the same recipe.
pub struct SymbolFeatures {
    features: Features,
    /// How many of the next rows are `warming`, however warm the stream is.
    warming_rows: u64,
    _footprint: Footprint,
}

impl SymbolFeatures {
    /// The only slot of each symbol's own `Features`.
    const SLOT: u32 = 0;

    fn new(recipe: &Recipe) -> Result<Self, EngineError> {
        let mut features = Features::new(recipe, 1)?;
        features.prefault();
        let mut spans = Spans::default();
        spans.extend(features.memory());
        Ok(Self { features, warming_rows: 0, _footprint: Footprint::shared_with_children(spans) })
    }

    #[inline]
    pub fn update(&mut self, tick: &mut Tick) -> Input<'_> {
        tick.symbol = Self::SLOT;
        let mut input = self.features.update(tick);
        if self.warming_rows > 0 && input.status.reaches_model() {
            self.warming_rows -= 1;
            input.status = Status::Warming;
        }
        input
    }

    pub fn reset(&mut self) {
        self.features.reset(Self::SLOT);
    }

    pub fn save(&mut self) -> FeatureState {
        self.features.save(Self::SLOT)
    }
}
