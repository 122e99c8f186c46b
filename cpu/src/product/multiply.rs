//! The three ways in which a product goes through its panels.

use super::operands::Operands;
use super::panel::Panel;
use super::rounding;
use crate::frame::{Rows, TILE_ROWS};
use crate::simd::Target;
use std::cell::Cell;
use std::ops::Range;
use std::sync::Arc;

/// A packed matrix and its bias. `T` is the instruction set whose vectors it was laid out for.
#[derive(Clone)]
pub struct Product<T> {
    pub(super) panels: Arc<[Panel<T>]>,
    pub(super) inputs: usize,
    pub(super) form: Form,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Dense,
    /// A single row lists its inputs that are not zero, and reads only their weights. A term of zero changes
    /// no sum, so the result has the bits that reading every weight gives.
    Sparse,
    /// The inputs are [rounded](rounding) to bytes.
    Rounded,
}

impl<T: Target> Product<T> {
    /// In a stream plan, a row's result has the same bits whatever `count` is.
    #[inline(always)]
    pub fn multiply(&self, target: T, operands: &Operands, count: usize) {
        match self.form {
            Form::Rounded => self.rounded(target, operands, count),
            Form::Sparse if count == 1 && !operands.is_brief => self.sparse(target, operands),
            Form::Dense | Form::Sparse => self.dense(target, operands, count),
        }
    }

    /// Whether [`Self::multiply_and`] can run it. That adds its bias in a way of its own, so a stream plan,
    /// whose bits must not depend on the way, does without.
    #[inline(always)]
    pub fn has_float_panels_of(&self, vectors: usize) -> bool {
        let first = &self.panels[0];
        first.kernels.is_float32 && !first.matches_rows && first.vectors == vectors
    }

    /// Multiplies one row, and hands each panel's columns to `then` as soon as they are complete. The CPU
    /// does that work while it reads the next panel.
    #[inline(always)]
    pub fn multiply_and<const VECTORS: usize>(
        &self,
        target: T,
        operands: &Operands,
        then: impl Fn(Range<usize>),
    ) {
        let count = self.panels.len();
        for turn in 0..count {
            let panel = &self.panels[if operands.is_backwards { count - 1 - turn } else { turn }];
            panel.float_row::<VECTORS>(target, operands.input.cells, operands.output.cells);
            then(panel.column..panel.column + VECTORS * T::LANES);
        }
    }

    /// The numbers of [`Operands::spare`] that it needs.
    pub const fn spare_len(&self) -> usize {
        match self.form {
            Form::Dense => 0,
            Form::Sparse => self.inputs,
            Form::Rounded => TILE_ROWS * rounding::stride(self.inputs),
        }
    }

    /// The bytes of [lookahead](super::operands::Lookahead) that one row's share of the tiles fetches.
    pub fn lookahead_bytes(&self) -> usize {
        self.panels.iter().map(Panel::lookahead_bytes).sum()
    }

    #[inline(always)]
    fn dense(&self, target: T, operands: &Operands, count: usize) {
        if count > 1 {
            self.panels.iter().for_each(|panel| panel.rows(target, operands, count));
        } else if operands.is_backwards {
            self.panels.iter().rev().for_each(|panel| panel.row(target, operands));
        } else {
            let panels = if operands.is_brief { &self.panels[..1] } else { &self.panels };
            panels.iter().for_each(|panel| panel.row(target, operands));
        }
    }

    #[inline(never)]
    fn sparse(&self, target: T, operands: &Operands) {
        let list = list_nonzero(&operands.input.cells[..self.inputs], operands.spare);
        for (index, panel) in self.panels.iter().enumerate() {
            panel.listed(target, operands, list, self.panels.get(index + 1).unwrap_or(panel));
        }
    }

    /// A tile of rows at a time, so that their bytes take little room.
    #[inline(never)]
    fn rounded(&self, target: T, operands: &Operands, count: usize) {
        let bytes = Rows { cells: operands.spare, stride: rounding::stride(self.inputs) };
        let mut first = 0;
        while first < count {
            let rows = TILE_ROWS.min(count - first);
            let mut factors = [0.0; TILE_ROWS];
            let mut origins = [0.0; TILE_ROWS];
            for row in 0..rows {
                let grid =
                    rounding::round(target, operands.input.row(first + row), self.inputs, bytes.row(row));
                factors[row] = grid.step * operands.factors[row];
                origins[row] = grid.origin * operands.factors[row];
            }
            self.dense(
                target,
                &Operands { factors: &factors, origins: &origins, ..operands.for_rows(first, bytes) },
                rows,
            );
            first += rows;
        }
    }
}

/// The positions of the inputs that are not zero, as the bits of numbers in `spare`. NaN is listed.
#[inline(always)]
fn list_nonzero<'a>(input: &[Cell<f32>], spare: &'a [Cell<f32>]) -> &'a [Cell<f32>] {
    let list = &spare[..input.len()];
    let mut count = 0;
    // With no branch, since nothing could predict it.
    for (index, x) in input.iter().enumerate() {
        // SAFETY: the count is at most the index.
        unsafe { list.get_unchecked(count) }.set(f32::from_bits(index as u32));
        count += usize::from(x.get().to_bits() != 0);
    }
    &list[..count]
}
