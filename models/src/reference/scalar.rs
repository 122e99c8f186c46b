//! Functions of one number, two numbers, or one row.

use crate::graph::{Binary, Reduce, Unary};
use std::f64::consts::{PI, SQRT_2};

/// NaN always passes through, as in PyTorch.
#[inline(always)]
pub fn unary(function: Unary, x: f64) -> f64 {
    match function {
        Unary::Abs => x.abs(),
        Unary::Sign if x == 0.0 => 0.0,
        Unary::Sign => x.signum(),
        Unary::Floor => x.floor(),
        Unary::Round => x.round_ties_even(),
        Unary::Sqrt => x.sqrt(),
        Unary::Rsqrt => 1.0 / x.sqrt(),
        Unary::Exp => x.exp(),
        Unary::Log => x.ln(),
        Unary::Log1p => x.ln_1p(),
        Unary::Log2 => x.log2(),
        Unary::Log10 => x.log10(),
        Unary::Sin => x.sin(),
        Unary::Cos => x.cos(),
        Unary::Atan => x.atan(),
        Unary::Asinh => x.asinh(),
        Unary::Tanh => x.tanh(),
        Unary::Sigmoid => 1.0 / (1.0 + (-x).exp()),
        Unary::Erf => libm::erf(x),
        Unary::Relu if x < 0.0 => 0.0,
        Unary::LeakyRelu(slope) if x < 0.0 => x * f64::from(slope),
        Unary::Elu if x < 0.0 => x.exp_m1(),
        Unary::Relu | Unary::LeakyRelu(_) | Unary::Elu => x,
        Unary::Gelu => x / 2.0 * (1.0 + libm::erf(x / SQRT_2)),
        Unary::GeluTanh => x / 2.0 * (1.0 + ((2.0 / PI).sqrt() * (x + 0.044715 * x.powi(3))).tanh()),
        Unary::Silu => x / (1.0 + (-x).exp()),
        Unary::Softplus => x.max(0.0) + (-x.abs()).exp().ln_1p(),
    }
}

/// A function of two numbers, as [`Binary`] defines it.
#[inline(always)]
pub fn binary(function: Binary, a: f64, b: f64) -> f64 {
    match function {
        Binary::Add => a + b,
        Binary::Sub => a - b,
        Binary::Mul => a * b,
        Binary::Div => a / b,
        Binary::Pow => a.powf(b),
        Binary::Fmod => a % b,
        Binary::Min | Binary::Max if a.is_nan() || b.is_nan() => f64::NAN,
        Binary::Min => a.min(b),
        Binary::Max => a.max(b),
        Binary::Less => f64::from(a < b),
        Binary::LessEqual => f64::from(a <= b),
        Binary::Equal => f64::from(a == b),
    }
}

pub(super) fn reduce(function: Reduce, row: &[f64]) -> f64 {
    match function {
        Reduce::Sum => row.iter().sum(),
        Reduce::Mean => row.iter().sum::<f64>() / row.len() as f64,
        Reduce::Max => row.iter().fold(f64::NEG_INFINITY, |a, &b| binary(Binary::Max, a, b)),
        Reduce::Min => row.iter().fold(f64::INFINITY, |a, &b| binary(Binary::Min, a, b)),
    }
}

pub(super) fn softmax(row: &[f64]) -> Vec<f64> {
    let peak = reduce(Reduce::Max, row);
    let weights: Vec<_> = row.iter().map(|x| (x - peak).exp()).collect();
    let total: f64 = weights.iter().sum();
    weights.iter().map(|weight| weight / total).collect()
}

pub(super) fn norm(row: &[f64], centered: bool, epsilon: f64) -> Vec<f64> {
    let mean = if centered { reduce(Reduce::Mean, row) } else { 0.0 };
    let variance = row.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / row.len() as f64;
    row.iter().map(|x| (x - mean) / (variance + epsilon).sqrt()).collect()
}

pub(crate) fn row_times_matrix(row: &[f64], matrix: &[f64]) -> Vec<f64> {
    let columns = matrix.len() / row.len();
    let mut sums = vec![0.0; columns];
    add_row_times_matrix(&mut sums, row, matrix, columns);
    sums
}

/// Adds to each of `sums` the products of `row` with its column of a matrix, whose rows are `stride` apart.
///
/// Most of the reference's time goes here, so the compiler may use AVX where the CPU has it. It is the same
/// source, and every sum has the same bits.
pub(super) fn add_row_times_matrix(sums: &mut [f64], row: &[f64], matrix: &[f64], stride: usize) {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx") {
        #[target_feature(enable = "avx")]
        fn with_avx(sums: &mut [f64], row: &[f64], matrix: &[f64], stride: usize) {
            add_terms(sums, row, matrix, stride);
        }
        // SAFETY: the CPU has AVX.
        return unsafe { with_avx(sums, row, matrix, stride) };
    }
    add_terms(sums, row, matrix, stride);
}

/// The terms are added from first to last. Taking four in one pass only spares reading and writing the sums.
#[inline(always)]
fn add_terms(sums: &mut [f64], row: &[f64], matrix: &[f64], stride: usize) {
    let columns = sums.len();
    let weights_of = |term: usize| &matrix[term * stride..][..columns];
    let in_fours = row.len() / 4 * 4;
    for term in (0..in_fours).step_by(4) {
        let x = &row[term..term + 4];
        let weights = [weights_of(term), weights_of(term + 1), weights_of(term + 2), weights_of(term + 3)];
        for column in 0..columns {
            sums[column] = (0..4).fold(sums[column], |sum, at| sum + x[at] * weights[at][column]);
        }
    }
    for (term, x) in row.iter().enumerate().skip(in_fours) {
        sums.iter_mut().zip(weights_of(term)).for_each(|(sum, weight)| *sum += x * weight);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_product_has_the_bits_of_adding_its_terms_one_by_one() {
        let numbers = |count: usize| (0..count).map(|at| (at as f64 + 0.5).tan()).collect::<Vec<_>>();
        for terms in 1..14 {
            for columns in 1..40 {
                let stride = columns + 3;
                let row = numbers(terms);
                let matrix = numbers(terms * stride);
                let mut sums = numbers(columns);
                add_row_times_matrix(&mut sums, &row, &matrix, stride);
                for (column, start) in numbers(columns).into_iter().enumerate() {
                    let add = |sum: f64, term: usize| sum + row[term] * matrix[term * stride + column];
                    assert_eq!(sums[column], (0..terms).fold(start, add), "{terms} by {columns}");
                }
            }
        }
    }
}
