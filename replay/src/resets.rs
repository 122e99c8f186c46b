//! Where a model forgets its history, as two columns that are named alike in every output.

use std::collections::VecDeque;

use attick_market::{Batch, Features, Limits, Market, Recipe};

pub const RESET_COLUMNS: [&str; 2] = ["stream", "reset"];

/// A tick's values of [`RESET_COLUMNS`].
#[derive(Clone, Copy, Debug, Default)]
pub struct ResetMark {
    /// Which of the model's streams the tick's row goes to.
    pub stream: u32,
    /// That stream forgets its history first.
    pub is_reset: bool,
}

/// A prediction does not say that its stream was reset, so the events also go through books and features
/// here.
pub struct ResetFinder {
    /// `None` for a model with no recipe.
    beside_engine: Option<(Market, Features)>,
    known_symbols: usize,
    row: Vec<f32>,
    /// One for each tick whose prediction is yet to be taken.
    marks: VecDeque<ResetMark>,
}

impl ResetFinder {
    pub fn new(recipe: Option<&Recipe>) -> anyhow::Result<Self> {
        let limits = Limits::default();
        let beside_engine = match recipe {
            Some(recipe) => Some((Market::growing(limits)?, Features::new(recipe, limits.symbols)?)),
            None => None,
        };
        let row = vec![0.0; recipe.map_or(0, Recipe::width)];
        Ok(Self { beside_engine, known_symbols: 0, row, marks: VecDeque::new() })
    }

    /// Must see each batch before its predictions are taken.
    pub fn take_batch(&mut self, batch: &Batch) -> anyhow::Result<()> {
        let Some((market, features)) = &mut self.beside_engine else {
            let marks = batch.rows().map(|row| ResetMark { stream: row.symbol, is_reset: row.reset_model });
            self.marks.extend(marks);
            return Ok(());
        };
        for (slot, name) in batch.symbols.iter().enumerate().skip(self.known_symbols) {
            features.add_symbol(slot as u32, features.recipe().member(name));
        }
        self.known_symbols = batch.symbols.len();
        for row in batch.rows() {
            let stream = features.stream_of(row.symbol).unwrap_or(row.symbol);
            self.marks.push_back(ResetMark { stream, is_reset: row.reset_model });
        }
        let mut events = batch.events;
        while let [event, later @ ..] = events {
            market.prefetch(events);
            if let Some(outcome) = features.apply(&mut market.update(event)?, &mut self.row) {
                self.marks.push_back(ResetMark { stream: outcome.stream, is_reset: outcome.reset_model });
            }
            events = market.restate(event, later);
        }
        Ok(())
    }

    /// The mark of the oldest tick that has not been asked for.
    pub fn next_mark(&mut self) -> Option<ResetMark> {
        self.marks.pop_front()
    }
}
