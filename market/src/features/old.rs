//! The earlier way to a row, which sees ticks only and so knows no trades.

use super::streams::Features;
use crate::market::Tick;
use crate::status::Status;

/// What a tick means for a model.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Input<'a> {
    pub status: Status,
    pub reset_model: bool,
    /// The model's row. Empty unless the status reaches the model.
    pub values: &'a [f32],
}

impl Features {
    pub fn update(&mut self, tick: &mut Tick<'_>) -> Input<'_> {
        let mut row = std::mem::take(&mut self.old_row);
        let outcome = self.take_tick(tick, &mut row);
        self.old_row = row;
        let values = if outcome.status.reaches_model() { &self.old_row[..] } else { &[] };
        Input { status: outcome.status, reset_model: outcome.reset_model, values }
    }
}
