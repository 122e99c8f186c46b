//! What a journal needs, besides events, to build an engine again and to change it as the control did.

use std::path::PathBuf;

use attick_cpu::Instructions;
use serde::{Deserialize, Serialize};

use super::config::Config;
use super::error::EngineError;
use crate::model::Model;
use crate::options::Options;
use crate::platform::Platform;

/// The settings that can change an answer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Setup {
    /// The version of the first model.
    pub model: u64,
    /// At least 1: the caller's thread counts as one.
    pub workers: usize,
    pub max_symbols: usize,
    pub max_orders: Option<usize>,
    pub max_levels: Option<usize>,
    pub grow_books: bool,
    pub max_batch: usize,
    pub newest_only: bool,
    pub device: String,
    pub threads: usize,
    pub half: bool,
    pub int8: bool,
    /// These two are those of a [`Platform`]. The first journals and checkpoints lack them.
    pub instructions: Option<String>,
    pub release: Option<String>,
}

impl Setup {
    pub fn new(model: &Model, config: &Config, instructions: Option<Instructions>) -> Self {
        Self {
            model: model.version(),
            workers: config.shards(),
            max_symbols: config.max_symbols_for(model),
            max_orders: config.max_orders,
            max_levels: config.max_levels,
            grow_books: config.grow_books,
            max_batch: config.max_batch,
            newest_only: config.newest_only,
            device: config.options.device.to_string(),
            threads: config.options.threads,
            half: config.options.half,
            int8: config.options.int8,
            instructions: instructions.map(|set| set.name().into()),
            release: Some(env!("CARGO_PKG_VERSION").into()),
        }
    }

    pub fn platform(&self) -> Platform {
        Platform {
            release: self.release.clone(),
            device: self.device.clone(),
            instructions: self.instructions.clone(),
        }
    }

    /// Its instruction set, if that is known and this CPU has it.
    pub fn available_instructions(&self) -> Option<Instructions> {
        Instructions::available().find(|set| Some(set.name()) == self.instructions.as_deref())
    }

    /// `config` with these settings in place of its own. Its workers stay as they are.
    pub fn imposed_on(&self, config: Config) -> Result<Config, EngineError> {
        let options = Options {
            device: self.device.parse()?,
            threads: self.threads,
            half: self.half,
            int8: self.int8,
            ..config.options
        };
        Ok(Config {
            options,
            max_symbols: Some(self.max_symbols),
            max_orders: self.max_orders,
            max_levels: self.max_levels,
            grow_books: self.grow_books,
            max_batch: self.max_batch,
            newest_only: self.newest_only,
            ..config
        })
    }
}

/// One change that the control has made. Models go by their versions.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Operation {
    AddSymbol {
        name: String,
        statics: Vec<f32>,
    },
    RemoveSymbol {
        symbol: u32,
    },
    ResetSymbol {
        symbol: u32,
    },
    /// `state` is a saved state's file.
    Restore {
        topic: u32,
        symbol: u32,
        state: Vec<u8>,
    },
    AddModel {
        model: u64,
        publish: Option<PathBuf>,
    },
    RemoveModel {
        topic: u32,
    },
    Swap {
        topic: u32,
        model: u64,
        purpose: SwapPurpose,
    },
    HurrySwap {
        topic: u32,
    },
    ConfirmSwap {
        topic: u32,
    },
    CancelSwap {
        topic: u32,
    },
    /// The model that has been relieved for every symbol is freed.
    EndSwap {
        topic: u32,
    },
    Checkpoint,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum SwapPurpose {
    Replace,
    Trial,
    RollBack,
}

impl Operation {
    /// The version of the model that it brings in.
    pub fn model(&self) -> Option<u64> {
        match *self {
            Self::AddModel { model, .. } | Self::Swap { model, .. } => Some(model),
            _ => None,
        }
    }
}

pub fn find_model(models: &[Model], version: u64) -> Result<&Model, EngineError> {
    models.iter().find(|model| model.version() == version).ok_or(EngineError::MissingModel(version))
}
