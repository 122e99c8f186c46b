//! Exact algebra that leaves a tick less to do.

use super::values::{Cell, Rule, Value, Values};
use crate::graph::Binary;
use crate::plan::matrix::row_len;
use crate::reference::row_times_matrix;
use crate::{Constant, Precision, Tensor};

/// Bounds the time that loading spends on merging two products.
const MAX_MERGE_MULTIPLICATIONS: usize = 1 << 26;

pub fn fold(values: &mut Values) {
    let mut reads = values.reads();
    // Where each folded value's columns are now.
    let mut moved: Vec<Option<Vec<Cell>>> = vec![None; values.list.len()];
    let follow = |moved: &[Option<Vec<Cell>>], cell: &mut Cell| {
        if let Some(cells) = &moved[cell.value] {
            *cell = cells[cell.column];
        }
    };
    for id in 0..values.list.len() {
        let (earlier, rest) = values.list.split_at_mut(id);
        let value = &mut rest[0];
        value.inputs.iter_mut().flatten().for_each(|cell| follow(&moved, cell));
        let is_needed = reads[id].iter().any(|&count| count > 0);
        if is_needed && let Some(cells) = absorb_affine(earlier, value, &reads) {
            for (column, cell) in cells.iter().enumerate() {
                reads[cell.value][cell.column] = reads[id][column];
            }
            moved[id] = Some(cells);
        }
    }
    values.output.iter_mut().for_each(|cell| follow(&moved, cell));
    for id in 0..values.list.len() {
        if let Some(merged) = merge_products(&values.list, &values.list[id]) {
            values.list[id] = merged;
        }
    }
}

/// Moves arithmetic with a constant into the product or norm before it, and returns that one's cells.
fn absorb_affine(earlier: &mut [Value], value: &Value, reads: &[Vec<u32>]) -> Option<Vec<Cell>> {
    let Rule::Binary(function) = value.rule else { return None };
    let fixed = |side: usize| match &earlier[value.inputs[side][0].value].rule {
        Rule::Fixed(numbers) => Some((side, numbers)),
        _ => None,
    };
    let (side, numbers) = fixed(1).or_else(|| fixed(0))?;
    let cells = &value.inputs[1 - side];
    let mut sources: Vec<_> = cells.iter().map(|cell| cell.value).collect();
    sources.dedup();
    let has_fixed_weights = |&source: &usize| {
        matches!(earlier[source].rule, Rule::Product { .. }) && full_weights(&earlier[source]).is_none()
    };
    let takes_no_scale = sources.iter().any(has_fixed_weights);
    let changes = cells.iter().zip(numbers).map(|(cell, &number)| {
        let (scale, shift) = match (function, side) {
            (Binary::Add, _) => (1.0, number),
            (Binary::Sub, 1) => (1.0, -number),
            (Binary::Sub, _) => (-1.0, number),
            (Binary::Mul, _) => (number, 0.0),
            (Binary::Div, 1) => (1.0 / number, 0.0),
            _ => return None,
        };
        let (old_scale, old_shift) = earlier[cell.value].affine.get(cell.column)?;
        let is_exact = scale.is_finite() && shift.is_finite() && (scale == 1.0 || !takes_no_scale);
        (is_exact && reads[cell.value][cell.column] == 1)
            .then_some((old_scale * scale, old_shift * scale + shift))
    });
    for (cell, change) in cells.iter().zip(changes.collect::<Option<Vec<_>>>()?) {
        earlier[cell.value].affine[cell.column] = change;
    }
    Some(cells.clone())
}

/// A product's weights and first column, if other numbers may be folded into them. Those in half precision
/// would have to be rounded again or doubled in size, and handwritten ones would lose the digits of prices.
fn full_weights(value: &Value) -> Option<(&Constant, usize)> {
    match &value.rule {
        Rule::Product { weights, first } if weights.precision().bytes() > 2 && !weights.is_handwritten() => {
            Some((weights, *first))
        }
        _ => None,
    }
}

/// A product of a widening product, such as the first queries after the input projection, reads fewer
/// weights if it starts from the narrow side.
fn merge_products(all: &[Value], outer: &Value) -> Option<Value> {
    let (outer_weights, outer_first) = full_weights(outer)?;
    let middle = &outer.inputs[0];
    let inner = &all[middle[0].value];
    let (inner_weights, inner_first) = full_weights(inner)?;
    let narrow = inner.inputs[0].len();
    let is_worthwhile =
        narrow < middle.len() && narrow * middle.len() * outer.width <= MAX_MERGE_MULTIPLICATIONS;
    if !is_worthwhile || middle.iter().any(|cell| cell.value != middle[0].value) {
        return None;
    }
    let second = Tensor::from_fn([middle.len(), outer.width], |at| {
        outer_weights.get(at / outer.width * row_len(outer_weights) + outer_first + at % outer.width)
    });
    let through = |first: &dyn Fn(usize) -> f64| {
        row_times_matrix(&middle.iter().map(|cell| first(cell.column)).collect::<Vec<_>>(), &second.data)
    };
    let rows = (0..narrow).flat_map(|row| {
        through(&|column| {
            inner_weights.get(row * row_len(inner_weights) + inner_first + column) * inner.affine[column].0
        })
    });
    let weights = Constant::new(&Tensor::new([narrow, outer.width], rows.collect()), Precision::F64);
    let shifts = through(&|column| inner.affine[column].1);
    let affine = outer
        .affine
        .iter()
        .zip(shifts)
        .map(|(&(scale, shift), more)| (scale, shift + scale * more))
        .collect();
    Some(Value {
        rule: Rule::Product { weights, first: 0 },
        inputs: inner.inputs.clone(),
        width: outer.width,
        affine,
    })
}
