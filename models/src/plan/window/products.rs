//! Matrix products in a window, and the convolutions and pools that come down to products and reductions.

use super::layout::Layout;
use super::lower::{Cells, Lowering, Value};
use super::pointwise::row_len;
use super::tables::{Cell, Source, require_room};
use crate::graph::{Binary, Reduce, Sweep};
use crate::plan::matrix::Column;
use crate::plan::{ALIGN, Elementwise, General, Kind, Linear, Matrix, Operand, Shards, Span};
use crate::{Constant, Tensor, reference};
use std::ops::Range;

impl Lowering {
    pub fn matmul(&mut self, left: &Value, right: &Value, shape: &[usize]) -> Result<Vec<Cell>, String> {
        let &[ref batch @ .., rows, columns] = shape else { unreachable!("a product has two axes or more") };
        let is_single = |x: &Constant| x.shape().iter().rev().skip(2).all(|&size| size == 1);
        let (inner, batches) = (left.shape()[left.shape().len() - 1], batch.iter().product());
        let transposed = |cells, [a, b]: [usize; 2]| Tensor::new([batches, a, b], cells).permute(&[0, 2, 1]);
        match (left, right) {
            (Value::Cells(x), Value::Fixed(weights)) if is_single(weights) => {
                self.product(x, weights, 0..columns)
            }
            (Value::Fixed(weights), Value::Cells(x)) if is_single(weights) => {
                let turned = weights.values().reshape([rows, inner]).permute(&[1, 0]);
                let x = transposed(x.data.clone(), [inner, columns]);
                let product = self.product(&x, &Constant::new(&turned, weights.precision()), 0..rows)?;
                Ok(transposed(product, [columns, rows]).data)
            }
            _ => {
                let mut operand = |x: &Value, sizes: [usize; 2]| {
                    require_room(batches * sizes[0] * sizes[1])?;
                    self.tables.operand(&x.cells().broadcast(&[batch, &sizes].concat()).data, sizes[1])
                };
                let (left, right) = (operand(left, [rows, inner])?, operand(right, [inner, columns])?);
                let matmul = Kind::General(General::Matmul { left, right, group: rows, skipped: 0 });
                let span = self.tables.compute(batches * rows, columns, matmul)?;
                Ok(Layout::in_order(batches * rows, columns).cells(span))
            }
        }
    }

    /// Each row of `x` times some columns of a constant, whose last axis gives the columns.
    fn product(&mut self, x: &Cells, weights: &Constant, columns: Range<usize>) -> Result<Vec<Cell>, String> {
        // The inputs may be summed in any order, so they are taken in that of their addresses.
        let mut order: Vec<_> = (0..row_len(x)).collect();
        if let Some(row) = x.rows().find(|row| row.iter().all(|cell| cell.address().is_some())) {
            order.sort_by_key(|&input| row[input]);
        }
        let sorted: Vec<_> = x.rows().flat_map(|row| order.iter().map(|&input| row[input])).collect();
        let layout = Layout::by_rows(&self.tables, &sorted, order.len());
        let input = layout.operand(&mut self.tables, &sorted)?;
        let columns = columns.map(|index| Column { source: weights.clone(), index, scale: 1.0 });
        let matrix = Matrix::new(order.into_iter().map(Some).collect(), columns.collect());
        let output = layout.resized(matrix.columns());
        Ok(output.cells(self.multiply(input, layout.rows(), matrix)?))
    }

    /// `(x + positions) * W` is `x * W + positions * W`: the first part slides, and the second is constant.
    fn multiply(&mut self, input: Span, rows: usize, matrix: Matrix) -> Result<Span, String> {
        let outputs = matrix.columns();
        let Some((sliding, positions)) = self.sliding_plus_constant(input, rows) else {
            let (weights, bias) = (Shards::shared(matrix), Shards::shared(vec![0.0; outputs]));
            let linear = Linear { input, weights, bias, residual: None, activation: None };
            return self.tables.compute(rows, outputs, Kind::Linear(linear));
        };
        let weights = matrix.values();
        let sums =
            positions.chunks(input.len).flat_map(|row| reference::row_times_matrix(row, &weights.data));
        let right = Operand::Row(self.tables.fix(&sums.map(|sum| sum as f32).collect::<Vec<_>>(), outputs)?);
        let left = Operand::Row(self.multiply(sliding, rows, matrix)?);
        let sum = Elementwise::Binary { function: Binary::Add, activation: None, left, right };
        self.tables.compute(rows, outputs, Kind::Elementwise(sum))
    }

    fn sliding_plus_constant(&self, input: Span, rows: usize) -> Option<(Span, Vec<f64>)> {
        let table = self.tables.at(input.offset);
        let Source::Computed(Kind::Elementwise(Elementwise::Binary {
            function: Binary::Add,
            left: Operand::Row(left),
            right: Operand::Row(right),
            ..
        })) = table.source
        else {
            return None;
        };
        // Moving and adding to a row of results costs about what a vector of inputs does.
        if !table.is(input, rows) || table.motion.slide > 0 || input.len <= ALIGN {
            return None;
        }
        [(left, right), (right, left)].into_iter().find_map(|(sliding, constant)| {
            let mut numbers = Vec::new();
            for row in 0..rows {
                numbers.extend(self.tables.fixed(constant.after(row).range())?.iter().map(|&x| f64::from(x)));
            }
            (self.tables.at(sliding.offset).motion.slide > 0).then_some((sliding, numbers))
        })
    }

    pub fn conv(
        &mut self,
        x: &Cells,
        weights: &Constant,
        sweeps: &[Sweep],
        groups: usize,
        shape: &[usize],
    ) -> Result<Vec<Cell>, String> {
        let &[ref kernel @ .., reads, outputs] = weights.shape() else {
            unreachable!("weights have two axes or more")
        };
        let patches = patches(x, kernel, sweeps, shape, 0.0)?;
        let (stops, taps) = (patches.shape[0], patches.shape[1]);
        if groups > 1 && reads == 1 && outputs == groups {
            let flat = patches.reshape([stops, taps * outputs]);
            let factors =
                Tensor::from_fn(flat.shape.clone(), |at| Cell::of(weights.get(at % (taps * outputs))));
            let terms = self.binary(Binary::Mul, &flat, &factors)?;
            return self.reduce(Reduce::Sum, &terms.reshape([stops, taps, outputs]), 1);
        }
        let (share, mut parts) = (outputs / groups, Vec::new());
        for group in 0..groups {
            let own = patches.slice(2, group * reads, (group + 1) * reads, 1).reshape([stops, taps * reads]);
            parts.push(Tensor::new(
                [stops, share],
                self.product(&own, weights, group * share..(group + 1) * share)?,
            ));
        }
        Ok(Tensor::concat(&parts.iter().collect::<Vec<_>>(), 1).data)
    }

    pub fn pool(
        &mut self,
        function: Reduce,
        x: &Cells,
        kernel: &[usize],
        sweeps: &[Sweep],
        shape: &[usize],
    ) -> Result<Vec<Cell>, String> {
        let padding = match function {
            Reduce::Sum | Reduce::Mean => 0.0,
            Reduce::Max => f64::NEG_INFINITY,
            Reduce::Min => f64::INFINITY,
        };
        self.reduce(function, &patches(x, kernel, sweeps, shape, padding)?, 1)
    }
}

/// `[stops, taps, channels]`: what lies under the kernel wherever it stops.
fn patches(
    x: &Cells,
    kernel: &[usize],
    sweeps: &[Sweep],
    stops: &[usize],
    padding: f64,
) -> Result<Cells, String> {
    let (axes, channels) = (kernel.len(), row_len(x));
    require_room(
        stops[..axes].iter().chain(kernel).fold(channels, |count, &size| count.saturating_mul(size)),
    )?;
    let mut patches = x.clone();
    // Each axis in turn becomes two, its stops and its taps. One place past its end holds the padding.
    for (axis, sweep) in sweeps.iter().enumerate() {
        let (places, taps) = (x.shape[axis], kernel[axis]);
        let place = |at: usize| {
            let padded = at / taps * sweep.stride + at % taps * sweep.dilation;
            padded.checked_sub(sweep.padding[0]).map_or(places, |place| place.min(places))
        };
        require_room(patches.data.len() / places * stops[axis] * taps)?;
        let outside = patches.slice(2 * axis, 0, 1, 1).map(|_| Cell::of(padding));
        let padded = Tensor::concat(&[&patches, &outside], 2 * axis);
        patches = padded.gather(2 * axis, &Tensor::from_fn([stops[axis], taps], place));
    }
    let order: Vec<_> = (0..2 * axes).step_by(2).chain((1..2 * axes).step_by(2)).chain([2 * axes]).collect();
    Ok(patches.permute(&order).reshape([stops[..axes].iter().product(), kernel.iter().product(), channels]))
}
