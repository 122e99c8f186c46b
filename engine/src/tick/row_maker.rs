//! One recipe's features for a shard's symbols. In a swap they pass to a model that has the same recipe.

use attick_market::{Features, MarketError, Outcome, Recipe, Status, Update};
use attick_process::{Footprint, Spans};

pub struct RowMaker {
    pub features: Features,
    /// For each stream, how many of its next rows are `warming` however warm it is: it was restored, and the
    /// features that now make its rows were not.
    pub warming_rows: Box<[u64]>,
    footprint: Option<Footprint>,
}

impl RowMaker {
    pub fn new(recipe: &Recipe, slots: usize, prefault: bool) -> Result<Box<Self>, MarketError> {
        let mut features = Features::new(recipe, slots)?;
        let mut spans = Spans::default();
        if prefault {
            features.prefault();
            spans.extend(features.memory());
        }
        let warming_rows = vec![0; features.streams()].into();
        let mut maker = Box::new(Self { features, warming_rows, footprint: None });
        spans.add(&*maker);
        spans.add(&maker.warming_rows[..]);
        maker.footprint = Some(Footprint::shared_with_children(spans));
        Ok(maker)
    }

    /// Shows the features an event. If it is a tick whose status reaches the model, `row` is its row.
    #[inline]
    pub fn apply(&mut self, update: &mut Update, row: &mut [f32]) -> Option<Outcome> {
        let mut outcome = self.features.apply(update, row)?;
        if outcome.status.reaches_model()
            && let warming_rows @ 1.. = &mut self.warming_rows[outcome.stream as usize]
        {
            *warming_rows -= 1;
            outcome.status = Status::Warming;
        }
        Some(outcome)
    }
}
