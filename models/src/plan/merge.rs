//! The one rule, for both modes, by which two products in a row become one.
//!
//! `(x A + a) B` is `x (A B) + a B`. With 40 inputs, 128 columns between and 384 outputs, the second product
//! reads 49,152 weights and the merged one 15,360.

use super::matrix::{Encoding, Matrix};
use crate::reference::row_times_matrix;
use crate::{Constant, Precision, Tensor};

/// Bounds the time that loading spends on one pair.
const MAX_MULTIPLY_ADDS: usize = 1 << 28;

pub(super) struct Merged {
    pub weights: Constant,
    /// The first product's bias, as it comes out of the second.
    pub bias: Vec<f64>,
}

/// `None` unless one product is less work than those that it replaces, and as exact. `first_stays` says that
/// something else reads the first product, so that only the second is replaced.
pub(super) fn merge(
    first: &Matrix,
    first_bias: &[f64],
    second: &Matrix,
    first_stays: bool,
) -> Option<Merged> {
    let inputs = first.rows();
    let between = first.columns();
    let outputs = second.columns();
    let replaced = between * outputs + if first_stays { 0 } else { inputs * between };
    let is_worthwhile = inputs * outputs < replaced && inputs * between * outputs <= MAX_MULTIPLY_ADDS;
    if !is_worthwhile || !first.takes_folding() || second.encoding != Encoding::F32 {
        return None;
    }
    let second = second.values();
    let times_second = |row: &[f64]| row_times_matrix(row, &second.data);
    let weights = Tensor::new([inputs, outputs], first.values().rows().flat_map(times_second).collect());
    Some(Merged { weights: Constant::new(&weights, Precision::F32), bias: times_second(first_bias) })
}
