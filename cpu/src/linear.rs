//! The linear stage, alone or with the norm before it.

use super::elementwise::activate;
use super::frame::{Copies, Frame, Kernel, Rows, Runnable, TILE_ROWS};
use super::norm::Norm;
use super::product::{Lookahead, Operands, Product};
use super::simd::{MAX_LANES, Target};
use attick_models::graph::Unary;
use attick_models::plan::{Matrix, Span};
use std::cell::Cell;
use std::ops::Range;

pub struct Linear<T: Target> {
    pub target: T,
    pub product: Product<T>,
    pub input: Span,
    pub residual: Option<Span>,
    pub output: Span,
    pub activation: Option<Unary>,
    /// What to fetch of each stream's state in a batch of several: see [`Lookahead`].
    pub lookahead: Range<usize>,
}

impl<T: Target> Linear<T> {
    #[inline(always)]
    fn operands<'a>(&self, frame: &Frame<'a>) -> Operands<'a> {
        let rows = frame.rows;
        Operands {
            residual: self.residual.map(|residual| rows.from(residual)),
            floor: if self.is_relu() { 0.0 } else { f32::NEG_INFINITY },
            is_brief: frame.is_brief,
            ..Operands::new(rows.from(self.input), rows.from(self.output), frame.spare)
        }
    }

    /// A row at a time, with that row of each window in one tile.
    #[cold]
    fn across_copies(&self, frame: &Frame) {
        let Copies { count, row_stride, .. } = frame.copies;
        let own = self.operands(frame);
        for row in 0..frame.count {
            let [input, output] = [own.input, own.output].map(|rows| rows.across(row, row_stride));
            let residual = own.residual.map(|rows| rows.across(row, row_stride));
            self.product.multiply(self.target, &Operands { input, residual, output, ..own }, count);
            self.activate(output, count);
        }
    }

    #[inline(always)]
    const fn is_relu(&self) -> bool {
        matches!(self.activation, Some(Unary::Relu))
    }

    /// Applies any activation but a ReLU, which is the product's floor.
    #[inline(always)]
    fn activate(&self, output: Rows, count: usize) {
        if let Some(function) = self.activation.filter(|_| !self.is_relu()) {
            activate(self.target, function, output, output, count, self.output.len);
        }
    }
}

impl<T: Target> Runnable for Linear<T> {
    fn run(&self, frame: &mut Frame) {
        if frame.copies.count > 1 {
            return self.across_copies(frame);
        }
        let lookahead;
        let mut operands = self.operands(frame);
        if frame.runs.len() > 1 {
            let bytes = frame.among_states(self.lookahead.clone());
            lookahead = Lookahead::new(frame.runs, bytes.clone());
            operands.lookahead = (!bytes.is_empty()).then_some(&lookahead);
        }
        self.product.multiply(self.target, &operands, frame.count);
        self.activate(operands.output, frame.count);
    }
}

/// A norm of a whole row, and the product that reads it.
///
/// The norm is `scale * u + shift`, where `u` is the centred row times the gain. Its product is therefore
/// `scale * (u W) + (shift W + bias)`, and can start on `u` while the scale still waits for a sum, a root and
/// a quotient. The weights stay as they are, and the mean is taken off before any product, so no digit is
/// lost.
pub struct NormedLinear<T: Target> {
    pub norm: Norm,
    /// With the bias of [`shifted_bias`].
    pub linear: Linear<T>,
}

/// `shift W + bias`.
pub fn shifted_bias(shift: &[f32], matrix: &Matrix, bias: &[f32]) -> Vec<f32> {
    let mut sums: Vec<f64> = bias.iter().map(|&term| term.into()).collect();
    let mut reader = matrix.reader(0..bias.len());
    for (row, &shift) in shift.iter().enumerate() {
        sums.iter_mut()
            .zip(reader.row(row))
            .for_each(|(sum, weight)| *sum += f64::from(shift) * f64::from(weight));
    }
    sums.into_iter().map(|sum| sum as f32).collect()
}

impl<T: Target> NormedLinear<T> {
    const fn stride(&self) -> usize {
        self.norm.group.next_multiple_of(MAX_LANES)
    }

    pub fn spare_len(&self) -> usize {
        TILE_ROWS * self.stride() + self.linear.product.spare_len()
    }

    #[inline(always)]
    fn tiles(&self, target: T, frame: &Frame, unscaled: Rows, spare: &[Cell<f32>]) {
        const HALF_TILE: usize = TILE_ROWS / 2;
        let operands = self.linear.operands(frame);
        for first in (0..frame.count).step_by(TILE_ROWS) {
            let count = TILE_ROWS.min(frame.count - first);
            let mut factors = [0.0; TILE_ROWS];
            let (halves, rest) = factors[..count].as_chunks_mut::<HALF_TILE>();
            for (row, factors) in (0..).step_by(HALF_TILE).zip(halves) {
                *factors = self.norm.run_apart(target, frame.rows, first + row, unscaled.after(row, 0));
            }
            for (row, factor) in (count - rest.len()..).zip(rest) {
                [*factor] = self.norm.run_apart(target, frame.rows, first + row, unscaled.after(row, 0));
            }
            let tile = Operands { factors: &factors, spare, ..operands.for_rows(first, unscaled) };
            self.linear.product.multiply(target, &tile, count);
        }
    }
}

impl<T: Target> Kernel<T> for NormedLinear<T> {
    #[inline(always)]
    fn run(&self, target: T, frame: &mut Frame) {
        let Self { norm, linear } = self;
        let (unscaled, spare) = frame.spare.split_at(TILE_ROWS * self.stride());
        let unscaled = Rows { cells: unscaled, stride: self.stride() };
        let mut factors = [0.0; TILE_ROWS];
        if frame.count == 1 {
            [factors[0]] = norm.run_apart::<T, 1>(target, frame.rows, 0, unscaled);
            let operands = Operands { input: unscaled, factors: &factors, spare, ..linear.operands(frame) };
            linear.product.multiply(target, &operands, 1);
        } else {
            // In a function of its own, so that a step does not pay for setting it up.
            target.enter(
                #[inline(always)]
                || self.tiles(target, frame, unscaled, spare),
            );
        }
        linear.activate(frame.rows.from(linear.output), frame.count);
    }
}
