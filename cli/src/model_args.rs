//! The arguments that choose a model and how it runs, shared by every command that runs one.

use std::path::{Path, PathBuf};

use attick::{Device, Model, Options};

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

    /// Keeps matrices and the cache in float16: faster, but outside the usual tolerance
    #[arg(long)]
    pub half: bool,
}

impl ModelArgs {
    pub fn load(&self) -> anyhow::Result<Model> {
        load(self.model.as_deref())
    }

    pub fn options(&self) -> Options {
        Options { device: self.device, threads: self.threads, half: self.half, ..Options::default() }
    }
}

pub fn load(path: Option<&Path>) -> anyhow::Result<Model> {
    Ok(path.map_or_else(|| Ok(Model::embedded()), Model::load)?)
}
