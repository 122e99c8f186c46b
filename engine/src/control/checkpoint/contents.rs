//! What a checkpoint holds. None of it depends on the device, or on how symbols are dealt out among workers.

use std::path::PathBuf;

use attick_market::{BookState, FeatureState};
use serde::{Deserialize, Serialize};

use crate::control::operation::{Setup, SwapPurpose};
use crate::tick::served_stream::Progress;
use crate::tick::swap::Course;
use crate::tick::tables::Symbol;

/// All but the streams.
#[derive(Serialize, Deserialize)]
pub struct Outline {
    pub setup: Setup,
    pub run: u64,
    pub operation: u64,
    pub journal_offset: Option<u64>,
    pub feeding: u8,
    pub vacant_ids: Vec<u32>,
    pub next_topic: u32,
    pub topics: Vec<TopicRecord>,
    pub symbols: Vec<SymbolRecord>,
    /// As [`attick_market::Decoder::save`] gives them. Only a checkpoint between two calls can hold any.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub decoders: Vec<Vec<u8>>,
    /// How many streams follow.
    pub streams: usize,
}

#[derive(Serialize, Deserialize)]
pub struct TopicRecord {
    pub id: u32,
    pub publish: Option<PathBuf>,
    /// Versions: of the model that was there before any swap that is under way, and of the one before that.
    pub model: u64,
    pub previous: Option<u64>,
    pub swap: Option<SwapRecord>,
}

#[derive(Serialize, Deserialize)]
pub struct SwapRecord {
    /// The version of the model that the swap brought in.
    pub model: u64,
    pub purpose: SwapPurpose,
    pub course: Course,
}

#[derive(Serialize, Deserialize)]
pub struct SymbolRecord {
    pub name: String,
    pub statics: Vec<f32>,
    pub symbol: Symbol,
    pub book: BookState,
}

/// What goes with one stream's state.
#[derive(Serialize, Deserialize)]
pub struct StreamRecord {
    pub topic: u32,
    /// The version of its model.
    pub model: u64,
    /// Its symbol, or any member of its basket. `None` for a basket that has no member yet.
    pub symbol: Option<u32>,
    pub features: Option<FeatureState>,
    pub warming_rows: u64,
    pub progress: Progress,
    /// Whether this model, and not the other of a swap, answers.
    pub answers: bool,
    pub position: u64,
    pub ring_lengths: Vec<usize>,
}
