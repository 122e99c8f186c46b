//! How a model runs on a recording.

use attick::{Model, Options};

use crate::statics::Statics;

/// What a user may choose about the engine that replays a recording.
#[derive(Clone, Debug, Default)]
pub struct EngineSettings {
    /// The device, its threads and the precision.
    pub options: Options,
    /// The model's static inputs, for all symbols or by name.
    pub statics: Vec<Statics>,
    /// By default 16,384, or fewer for a model with much state or many outputs.
    pub max_symbols: Option<usize>,
}

impl EngineSettings {
    /// Refuses static inputs that do not fit the model, before any of a feed is read.
    pub fn check(&self, model: &Model) -> anyhow::Result<()> {
        for Statics { values, .. } in &self.statics {
            anyhow::ensure!(
                values.len() == model.statics(),
                "--static: expected the model's {} static inputs, found {}",
                model.statics(),
                values.len()
            );
        }
        Ok(())
    }
}
