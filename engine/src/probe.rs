//! Looks inside a model: keeps the rows that still matter, and asks the reference for attention weights.

use crate::error::Error;
use crate::model::Model;
use attick_models::reference::{self, AttentionWeights};
use std::collections::VecDeque;

/// Follows one symbol's rows beside a stream on any device. It is for research, not for the tick path.
#[derive(Clone)]
pub struct AttentionProbe {
    model: Model,
    statics: Vec<f32>,
    queries: usize,
    rows: VecDeque<f32>,
    /// The most numbers in `rows`.
    limit: usize,
}

impl AttentionProbe {
    /// In stream mode it reports on the last `queries` ticks. After a recurrent layer these depend on all
    /// earlier rows, so it then keeps them all.
    pub fn new(model: &Model, statics: &[f32], queries: usize) -> Result<Self, Error> {
        if statics.len() != model.statics() {
            let expected = model.statics();
            let found = statics.len();
            return Err(Error::Unsupported(format!("expected {expected} static inputs, found {found}")));
        }
        let ticks = match (model.window(), model.memory()) {
            _ if !reference::attention_layers(&model.file().graph).contains(&true) => 0,
            (Some(window), _) => window,
            (None, Some(memory)) => (memory as usize - 1).saturating_add(queries),
            (None, None) => usize::MAX,
        };
        let limit = ticks.saturating_mul(model.inputs());
        Ok(Self { model: model.clone(), statics: statics.to_vec(), queries, rows: VecDeque::new(), limit })
    }

    /// Whether its memory stays the same however many rows it takes.
    pub const fn is_bounded(&self) -> bool {
        self.limit < usize::MAX
    }

    /// Takes whole rows that a stream has accepted.
    pub fn push(&mut self, rows: &[f32]) {
        let rows = &rows[rows.len().saturating_sub(self.limit)..];
        self.rows.drain(..(self.rows.len() + rows.len()).saturating_sub(self.limit));
        self.rows.extend(rows);
    }

    /// The rows that it holds, one after another. A new probe that takes them is the same as this one.
    pub fn rows(&self) -> impl Iterator<Item = f32> {
        self.rows.iter().copied()
    }

    /// Forgets the rows so far, as a stream does after a gap.
    pub fn reset(&mut self) {
        self.rows.clear();
    }

    /// Each layer's weights at the last tick, in the order of the graph. See [`reference::attention`].
    pub fn weights(&mut self) -> Result<Vec<AttentionWeights>, Error> {
        let inputs = self.model.inputs();
        let needed = self.model.window().unwrap_or(1);
        if self.limit == 0 {
            return Ok(Vec::new());
        }
        if self.rows.len() < needed * inputs {
            let found = self.rows.len() / inputs;
            return Err(Error::Unsupported(format!(
                "expected {needed} tick(s) or more before attention has weights, found {found}"
            )));
        }
        let rows = self.rows.make_contiguous().chunks(inputs);
        let input: Vec<_> = rows.flat_map(|row| row.iter().chain(&self.statics)).copied().collect();
        Ok(reference::attention(&self.model.file().graph, &input, self.queries)?)
    }
}
