//! Matrix products in a window.

use super::elementwise::of_rows;
use super::layout::Layout;
use super::origin::{Lowered, Origin, Origins, row_len};
use super::table::Source;
use super::tables::{Tables, require_room};
use crate::graph::Binary;
use crate::plan::matrix::{Column, Matrix};
use crate::plan::program::ALIGN;
use crate::plan::stage::{Elementwise, General, Kind, Linear, Operand, Shards, Span};
use crate::{Constant, Tensor, reference};
use std::ops::Range;

/// `shape` is that of the result.
pub fn matmul(
    tables: &mut Tables,
    left: &Lowered,
    right: &Lowered,
    shape: &[usize],
) -> Result<Vec<Origin>, String> {
    let &[ref batch @ .., rows, columns] = shape else { unreachable!("a product has two axes or more") };
    let inner = left.shape()[left.shape().len() - 1];
    let batches = batch.iter().product();
    let is_single = |x: &Constant| x.shape().iter().rev().skip(2).all(|&size| size == 1);
    let transposed = |origins, [a, b]: [usize; 2]| Tensor::new([batches, a, b], origins).permute(&[0, 2, 1]);
    match (left, right) {
        (Lowered::Varying(x), Lowered::Constant(weights)) if is_single(weights) => {
            product(tables, x, weights, 0..columns)
        }
        (Lowered::Constant(weights), Lowered::Varying(x)) if is_single(weights) => {
            let turned = weights.values().reshape([rows, inner]).permute(&[1, 0]);
            let x = transposed(x.data.clone(), [inner, columns]);
            let product = product(tables, &x, &Constant::new(&turned, weights.precision()), 0..rows)?;
            Ok(transposed(product, [columns, rows]).data)
        }
        _ => of_two_tables(tables, &left.origins(), &right.origins(), shape),
    }
}

/// A product whose right side is not one constant matrix, and so lies in scratch like the left.
///
/// Where the right side repeats along an axis of the batch, that axis joins the left side's rows, so that
/// each matrix is stored once and read for many rows. A left side that slides keeps its order, to be reused.
fn of_two_tables(
    tables: &mut Tables,
    left: &Origins,
    right: &Origins,
    shape: &[usize],
) -> Result<Vec<Origin>, String> {
    let &[ref batch @ .., rows, columns] = shape else { unreachable!("a product has two axes or more") };
    let inner = row_len(left);
    let rank = shape.len();
    let slides = left.data[0].address().is_some_and(|address| tables.at(address).timing.slide > 0);
    let repeats =
        |axis: &usize| (axis + right.shape.len()).checked_sub(rank).is_none_or(|own| right.shape[own] == 1);
    let (joined, apart): (Vec<_>, Vec<_>) = (0..batch.len()).partition(|axis| !slides && repeats(axis));
    let order = [&apart[..], &joined, &[rank - 2, rank - 1]].concat();
    let mut operand = |x: &Origins, batch: &[usize], sizes: [usize; 2]| {
        let shape = [batch, &sizes].concat();
        require_room(shape.iter().product())?;
        tables.operand(&x.broadcast(&shape).permute(&order).data, sizes[1])
    };
    let own_batch: Vec<_> =
        (0..batch.len()).map(|axis| if apart.contains(&axis) { batch[axis] } else { 1 }).collect();
    let left = operand(left, batch, [rows, inner])?;
    let right = operand(right, &own_batch, [inner, columns])?;
    let all_rows = batch.iter().product::<usize>() * rows;
    let group = all_rows / own_batch.iter().product::<usize>();
    let span = tables.compute(
        all_rows,
        columns,
        Kind::General(General::Matmul { left, right, group, skipped: 0 }),
    )?;
    let sizes: Vec<_> = order.iter().map(|&axis| shape[axis]).collect();
    let mut back: Vec<_> = (0..rank).collect();
    back.sort_by_key(|&at| order[at]);
    Ok(Tensor::new(sizes, Layout::in_order(all_rows, columns).origins(span)).permute(&back).data)
}

/// Each row of `x` times some columns of a constant, whose last axis gives the columns.
pub fn product(
    tables: &mut Tables,
    x: &Origins,
    weights: &Constant,
    columns: Range<usize>,
) -> Result<Vec<Origin>, String> {
    // The inputs may be summed in any order, so they are taken in that of their addresses.
    let mut order: Vec<_> = (0..row_len(x)).collect();
    if let Some(row) = x.rows().find(|row| row.iter().all(|origin| origin.address().is_some())) {
        order.sort_by_key(|&input| row[input]);
    }
    let sorted: Vec<_> = x.rows().flat_map(|row| order.iter().map(|&input| row[input])).collect();
    let layout = Layout::by_rows(tables, &sorted, order.len());
    let input = layout.operand(tables, &sorted)?;
    let columns = columns.map(|index| Column { source: weights.clone(), index, scale: 1.0 });
    let matrix = Matrix::new(order.into_iter().map(Some).collect(), columns.collect());
    let output = layout.resized(matrix.columns());
    Ok(output.origins(multiply(tables, input, layout.rows(), matrix)?))
}

/// `(x + positions) * W` is `x * W + positions * W`: the first part slides, and the second is constant.
fn multiply(tables: &mut Tables, input: Span, rows: usize, matrix: Matrix) -> Result<Span, String> {
    let outputs = matrix.columns();
    let Some((sliding, positions)) = sliding_plus_constant(tables, input, rows) else {
        let linear = Linear {
            input,
            weights: Shards::shared(matrix),
            bias: Shards::shared(vec![0.0; outputs]),
            residual: None,
            activation: None,
        };
        return tables.compute(rows, outputs, Kind::Linear(linear));
    };
    let weights = matrix.values();
    let sums = positions.chunks(input.len).flat_map(|row| reference::row_times_matrix(row, &weights.data));
    let constant = tables.fix(&sums.map(|sum| sum as f32).collect::<Vec<_>>(), outputs)?;
    let varying = multiply(tables, sliding, rows, matrix)?;
    tables.compute(rows, outputs, Kind::Elementwise(of_rows(Binary::Add, varying, constant)))
}

fn sliding_plus_constant(tables: &Tables, input: Span, rows: usize) -> Option<(Span, Vec<f64>)> {
    let table = tables.at(input.offset);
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
    if !table.is(input, rows) || table.timing.slide > 0 || input.len <= ALIGN {
        return None;
    }
    [(left, right), (right, left)].into_iter().find_map(|(sliding, constant)| {
        let mut numbers = Vec::new();
        for row in 0..rows {
            numbers.extend(tables.fixed(constant.after(row).range())?.iter().map(|&x| f64::from(x)));
        }
        (tables.at(sliding.offset).timing.slide > 0).then_some((sliding, numbers))
    })
}
