//! What a model file holds.

use crate::graph::Graph;

/// Random rows, enough to fill all that the model remembers, and PyTorch's float64 answer to them.
#[derive(Clone, Debug, PartialEq)]
pub struct Check {
    /// Static columns included.
    pub input: Vec<f32>,
    /// A row for each tick that has an answer.
    pub answer: Vec<f64>,
}

/// How one input column was spread over the real rows that were checked at export.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ColumnStatistics {
    /// The column's mean.
    pub mean: f64,
    /// The standard deviation, which is 0 for a column that never changed.
    pub deviation: f64,
}

/// Whatever the user keeps with a model, as JSON values by name. It changes no answer.
pub type Metadata = serde_json::Map<String, serde_json::Value>;

/// All that a model file holds.
#[derive(Clone, Debug, PartialEq)]
pub struct ModelFile {
    /// The function, with its weights.
    pub graph: Graph,
    /// The feature recipe as JSON, or `None` for a model that takes plain vectors.
    pub recipe: Option<String>,
    /// A name for each number in a row, without the static ones. Empty if none were given.
    pub input_names: Vec<String>,
    /// One for each number in a row, without the static ones. Empty if the export had no real rows.
    pub input_statistics: Vec<ColumnStatistics>,
    /// One for each number in an answer.
    pub output_names: Vec<String>,
    /// The user's own notes, which attick stores and does not read.
    pub metadata: Metadata,
    /// The least warm-up in ticks, for state that never forgets: recurrent layers, cells and moving scalers.
    pub warm_up: Option<u64>,
    /// Rows and PyTorch's answers to them, with which any device can be checked.
    pub check: Check,
}

impl ModelFile {
    /// A model that takes plain vectors, with nothing but what every file needs.
    pub fn new(graph: Graph, output_names: Vec<String>, check: Check) -> Self {
        Self {
            graph,
            recipe: None,
            input_names: Vec::new(),
            input_statistics: Vec::new(),
            output_names,
            metadata: Metadata::new(),
            warm_up: None,
            check,
        }
    }
}
