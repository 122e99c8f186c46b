//! Exact algebra that leaves a tick less to do.

use super::values::{ColumnId, Rule, Value, Values};
use crate::graph::Binary;
use crate::plan::matrix::{Matrix, takes_folding};
use crate::plan::merge::merge;

/// Moves arithmetic with constants into the product or norm before it, so that `(x W + b) / 2` is one
/// product. Then merges products that follow each other.
pub fn fold(values: &mut Values) {
    let mut reads = values.reads();
    // Where each folded value's columns are now.
    let mut moved: Vec<Option<Vec<ColumnId>>> = vec![None; values.list.len()];
    let follow = |moved: &[Option<Vec<ColumnId>>], source: &mut ColumnId| {
        if let Some(targets) = &moved[source.value] {
            *source = targets[source.column];
        }
    };
    for id in 0..values.list.len() {
        let (earlier, rest) = values.list.split_at_mut(id);
        let value = &mut rest[0];
        value.inputs.iter_mut().flatten().for_each(|source| follow(&moved, source));
        let is_needed = reads[id].iter().any(|&count| count > 0);
        if is_needed && let Some(targets) = absorb_affine(earlier, value, &reads) {
            for (column, source) in targets.iter().enumerate() {
                reads[source.value][source.column] = reads[id][column];
            }
            moved[id] = Some(targets);
        }
    }
    values.output.iter_mut().for_each(|source| follow(&moved, source));
    for id in 0..values.list.len() {
        if let Some(merged) = merge_products(&values.list, &values.list[id], &reads) {
            merged.inputs[0].iter().for_each(|read| reads[read.value][read.column] += 1);
            values.list[id] = merged;
        }
    }
}

/// Moves arithmetic with a constant into the product or norm before it, and returns that one's columns.
fn absorb_affine(earlier: &mut [Value], value: &Value, reads: &[Vec<u32>]) -> Option<Vec<ColumnId>> {
    let Rule::Binary(function) = value.rule else { return None };
    let fixed = |side: usize| match &earlier[value.inputs[side][0].value].rule {
        Rule::Fixed(numbers) => Some((side, numbers)),
        _ => None,
    };
    let (side, numbers) = fixed(1).or_else(|| fixed(0))?;
    let targets = &value.inputs[1 - side];
    let mut sources: Vec<_> = targets.iter().map(|source| source.value).collect();
    sources.dedup();
    let has_fixed_weights = |&source: &usize| match &earlier[source].rule {
        Rule::Product { weights, .. } => !takes_folding(weights),
        _ => false,
    };
    let takes_no_scale = sources.iter().any(has_fixed_weights);
    let changes = targets.iter().zip(numbers).map(|(source, &number)| {
        let (scale, shift) = match (function, side) {
            (Binary::Add, _) => (1.0, number),
            (Binary::Sub, 1) => (1.0, -number),
            (Binary::Sub, _) => (-1.0, number),
            (Binary::Mul, _) => (number, 0.0),
            (Binary::Div, 1) => (1.0 / number, 0.0),
            _ => return None,
        };
        let (old_scale, old_shift) = earlier[source.value].affine.get(source.column)?;
        let is_exact = scale.is_finite() && shift.is_finite() && (scale == 1.0 || !takes_no_scale);
        (is_exact && reads[source.value][source.column] == 1)
            .then_some((old_scale * scale, old_shift * scale + shift))
    });
    for (source, change) in targets.iter().zip(changes.collect::<Option<Vec<_>>>()?) {
        earlier[source.value].affine[source.column] = change;
    }
    Some(targets.clone())
}

/// The product that `outer` becomes if its input is one product, and [the two are better as one](merge).
fn merge_products(all: &[Value], outer: &Value, reads: &[Vec<u32>]) -> Option<Value> {
    let between = outer.inputs.first()?;
    let inner_id = between.first()?.value;
    let inner = &all[inner_id];
    if between.iter().any(|read| read.value != inner_id) {
        return None;
    }
    let first = matrix(inner, between.iter().map(|read| read.column))?;
    let second = matrix(outer, 0..outer.width)?;
    let first_bias: Vec<_> = between.iter().map(|read| inner.affine[read.column].1).collect();
    let first_stays = between.iter().any(|read| reads[inner_id][read.column] > 1);
    let merged = merge(&first, &first_bias, &second, first_stays)?;
    // The second matrix had the outer product's scales in it.
    let affine = outer.affine.iter().zip(merged.bias).map(|(&(_, shift), more)| (1.0, shift + more));
    Some(Value {
        rule: Rule::Product { weights: merged.weights, first: 0 },
        inputs: inner.inputs.clone(),
        width: outer.width,
        affine: affine.collect(),
    })
}

/// Some columns of a value's weights, if it is a product.
fn matrix(value: &Value, columns: impl Iterator<Item = usize>) -> Option<Matrix> {
    let columns = columns.map(|column| value.weights_of(column)).collect::<Option<_>>()?;
    Some(Matrix::new((0..value.inputs[0].len()).map(Some).collect(), columns))
}
