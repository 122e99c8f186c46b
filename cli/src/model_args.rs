//! The arguments that choose a model and how it runs, shared by every command that runs one.

use std::path::{Path, PathBuf};

use attick::{Device, Model, Options};
use attick_replay::{EngineSettings, Statics};

#[derive(clap::Args, Clone, Debug)]
pub struct ModelArgs {
    /// A file written by attick.export [default: the embedded demonstration model]
    #[arg(long, value_name = "FILE")]
    pub model: Option<PathBuf>,

    /// Where the model runs: cpu, cuda or reference
    #[arg(long, default_value_t)]
    pub device: Device,

    /// Splits each tick over this many CPU cores
    #[arg(long, value_name = "N", default_value_t = 1)]
    pub threads: usize,

    /// Keeps matrices and the cache in 16 bits: faster, but outside the usual tolerance
    #[arg(long)]
    pub half: bool,

    /// Keeps matrices in 8 bits and the cache in float16: faster still, and further from the tolerance
    #[arg(long, conflicts_with = "half")]
    pub int8: bool,

    /// A window model's static inputs, such as 0.5,2 for all symbols or AAPL=0.5,2 for one; may be repeated
    #[arg(long = "static", value_name = "[SYMBOL=]VALUES", allow_hyphen_values = true)]
    pub statics: Vec<Statics>,
}

impl ModelArgs {
    pub fn load(&self) -> anyhow::Result<Model> {
        let model = load(self.model.as_deref())?;
        self.settings().check(&model)?;
        Ok(model)
    }

    pub fn settings(&self) -> EngineSettings {
        EngineSettings { options: self.options(), statics: self.statics.clone(), max_symbols: None }
    }

    pub fn options(&self) -> Options {
        let &Self { device, threads, half, int8, .. } = self;
        Options { device, threads, half, int8, ..Options::default() }
    }
}

pub fn load(path: Option<&Path>) -> anyhow::Result<Model> {
    Ok(path.map_or_else(|| Ok(Model::embedded()), Model::load)?)
}
