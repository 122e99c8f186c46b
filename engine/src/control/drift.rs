//! How a model's live inputs compare with the rows that were checked at export.

use crate::model::Model;
use crate::predictions::{InputDrift, Moments};

/// A sample's weight falls by e over this many later ones. One row in eight is a sample.
const MEMORY_SAMPLES: u64 = 1024;

/// The moving mean and variance of one column.
#[derive(Clone, Copy, Default)]
struct Moving {
    mean: f64,
    variance: f64,
}

pub struct Drift {
    pub model_version: u64,
    names: Vec<String>,
    /// Empty if the export had no real rows.
    exported: Vec<Moments>,
    columns: Vec<Moving>,
    samples: u64,
}

impl Drift {
    pub fn new(model: &Model) -> Self {
        let numbered = || (0..model.inputs()).map(|index| format!("input_{index}")).collect();
        let statistics = model.file().input_statistics.iter();
        Self {
            model_version: model.version(),
            names: model.input_names().map_or_else(numbered, <[String]>::to_vec),
            exported: statistics
                .map(|column| Moments { mean: column.mean, deviation: column.deviation })
                .collect(),
            columns: vec![Moving::default(); model.inputs()],
            samples: 0,
        }
    }

    /// Until there are enough samples to forget some, these are the plain mean and variance.
    pub fn add(&mut self, row: &[f32]) {
        if !row.iter().all(|value| value.is_finite()) {
            return;
        }
        self.samples += 1;
        let weight = 1.0 / self.samples.min(MEMORY_SAMPLES) as f64;
        for (column, &value) in self.columns.iter_mut().zip(row) {
            let difference = f64::from(value) - column.mean;
            column.mean += weight * difference;
            column.variance = (1.0 - weight) * (column.variance + weight * difference * difference);
        }
    }

    pub fn has_samples(&self) -> bool {
        self.samples > 0
    }

    pub fn inputs(&self) -> Vec<InputDrift> {
        let input = |(index, column): (usize, &Moving)| InputDrift {
            name: self.names[index].clone(),
            recent: Moments { mean: column.mean, deviation: column.variance.sqrt() },
            exported: self.exported.get(index).copied(),
        };
        self.columns.iter().enumerate().map(input).collect()
    }
}
