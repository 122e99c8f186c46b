//! Chooses how each matrix and cache is stored, from the [`Accuracy`] that the user asked for.

use super::dependence::Dependence;
use super::matrix::{Accuracy, Encoding, Matrix};
use super::program::Plan;
use super::stage::{Kind, Stage};
use crate::{Error, Precision};
use std::collections::HashMap;

/// In a smaller matrix, such as a model's head, 8 bits would save no time to speak of.
const MIN_8_BIT_WEIGHTS: usize = 1 << 10;
/// Each column has a scale of 4 bytes, which a few rows do not pay for.
const MIN_8_BIT_ROWS: usize = 16;

impl Plan {
    /// The same plan with its matrices, keys and values stored as `accuracy` allows. Even an exact plan may
    /// gain: weights that lie on an 8-bit grid are stored in 8 bits.
    pub fn with_accuracy(mut self, accuracy: Accuracy) -> Result<Self, Error> {
        let reads_raw = self.stages_on_raw_input();
        // A window's products wait for arithmetic and not for memory, so widening each weight would only
        // cost.
        let seeks_grids = self.window.is_none() || accuracy == Accuracy::Int8;
        let mut encoded = HashMap::<usize, Vec<Matrix>>::new();
        for (stage, reads_raw) in self.stages.iter_mut().zip(reads_raw) {
            if let (Kind::Attention(attention), Accuracy::Half | Accuracy::Int8) = (&stage.kind, accuracy) {
                self.rings[attention.key_ring].precision = Precision::F16;
                self.rings[attention.value_ring].precision = Precision::F16;
            }
            let shards = stage.kind.matrices_mut();
            let Some(identity) = shards.first().map(Matrix::identity) else { continue };
            if let Some(known) = encoded.get(&identity) {
                shards.clone_from_slice(known);
                continue;
            }
            if !(seeks_grids && encode_in_8_bits(shards, accuracy, reads_raw)) && accuracy != Accuracy::Exact
            {
                encode_in_16_bits(shards)?;
            }
            encoded.insert(identity, shards.to_vec());
        }
        self.accuracy = accuracy;
        Ok(self)
    }

    /// Whether each stage reads numbers that no trained layer or norm has put on one scale yet. A price may
    /// then lie beside a size, and 8 bits for both would leave nothing of the smaller.
    fn stages_on_raw_input(&self) -> Vec<bool> {
        let mut is_raw = vec![false; self.row_len];
        is_raw[self.input.range()].fill(true);
        let mut reads_raw = vec![false; self.stages.len()];
        // A window's first stages read what its last ones left, which a second pass sees.
        for _ in 0..1 + usize::from(self.window.is_some()) {
            for (stage, reads_raw) in self.stages.iter().zip(&mut reads_raw) {
                let reads = stage.kind.reads(0..stage.rows);
                *reads_raw |= reads.into_iter().any(|range| is_raw[range].contains(&true));
                is_raw[stage.output.reach(stage.rows)].fill(*reads_raw && !evens_scales(stage));
            }
        }
        reads_raw
    }
}

fn evens_scales(stage: &Stage) -> bool {
    match &stage.kind {
        Kind::Linear(linear) => !linear.weights.of(0).is_handwritten(),
        Kind::Norm(_) => true,
        kind => kind.dependence() == Dependence::LastResult && !kind.matrices().is_empty(),
    }
}

/// Returns whether it could. The choice and the scales are those of the whole matrix, so that a weight is
/// rounded in the same way however the workers share it.
fn encode_in_8_bits(shards: &mut [Matrix], accuracy: Accuracy, reads_raw: bool) -> bool {
    let stacked = Matrix::stacked(shards);
    let whole_columns = stacked.as_ref().map_or(&*shards, std::slice::from_ref);
    let first = &whole_columns[0];
    if first.rows() < MIN_8_BIT_ROWS || first.rows() * Matrix::distinct_columns(shards) < MIN_8_BIT_WEIGHTS {
        return false;
    }
    let may_round = accuracy == Accuracy::Int8 && !reads_raw && !first.is_handwritten();
    let scales = match whole_columns.iter().map(Matrix::grid_scales).collect::<Option<Vec<_>>>() {
        Some(grids) => grids,
        None if may_round => whole_columns.iter().map(|matrix| matrix.scales_up_to(i8::MAX.into())).collect(),
        None => return false,
    };
    for (matrix, scales) in shards.iter_mut().zip(scales.into_iter().cycle()) {
        matrix.store_in_8_bits(scales, may_round);
    }
    true
}

fn encode_in_16_bits(shards: &mut [Matrix]) -> Result<(), Error> {
    let limit = half::f16::MAX.to_f32();
    for matrix in shards.iter_mut().filter(|matrix| matrix.encoding == Encoding::F32) {
        let largest = matrix.scales_up_to(1.0).into_iter().fold(0.0, f32::max);
        if largest > limit {
            let problem = format!("half precision needs weights within ±{limit}, found {largest}");
            return Err(Error::Model(problem));
        }
        matrix.encoding = Encoding::F16;
    }
    Ok(())
}
