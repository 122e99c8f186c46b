//! Fuses the elementwise arithmetic that is left once the states have their stages: the gates of a cell, or
//! the weighted sum of a convolution's kept ticks.

use super::expression::{Expression, Replacement, is_elementwise};
use super::layout::VECTOR_LANES;
use super::rewriter::Rewriter;
use crate::graph::{Binary, Reduce};
use crate::plan::stream::values::{ColumnId, Rule, Values, columns_of};

/// Starts from the last value, so that each chain is found from its end.
pub fn fuse_chains(rewriter: &mut Rewriter) {
    let mut is_taken = vec![false; rewriter.values.list.len()];
    for id in (0..is_taken.len()).rev() {
        let values = &*rewriter.values;
        let value = &values.list[id];
        let columns = columns_of(id, value.width);
        let (strip, summed) = match value.rule {
            _ if is_taken[id] => continue,
            Rule::Reduce { function: Reduce::Sum, group } if value.width >= VECTOR_LANES => {
                (&value.inputs[0], Some(group))
            }
            _ if is_elementwise(value) => (&columns, None),
            _ => continue,
        };
        let inlines = |strip: &[ColumnId]| {
            !joins_product(values, strip[0].value) && (strip[0].value == id || rewriter.is_read_once(strip))
        };
        let mut expression = Expression::new(values, &[], &inlines);
        let formula = expression.add(strip);
        let operations = expression.inlined.len() + usize::from(summed.is_some());
        if operations < 2 {
            continue;
        }
        expression.inlined.iter().for_each(|&inlined| is_taken[inlined] = true);
        let points = strip.len();
        let replacement = Replacement { formula, is_summed: summed.is_some(), columns };
        let draft = expression.finish(points, summed, &[replacement]);
        rewriter.add(draft, None);
    }
}

/// Whether a value is the activation or the residual of a product, which its linear stage does at no cost.
fn joins_product(values: &Values, id: usize) -> bool {
    let value = &values.list[id];
    let is_product = |side: &Vec<ColumnId>| matches!(values.list[side[0].value].rule, Rule::Product { .. });
    matches!(value.rule, Rule::Unary(_) | Rule::Binary(Binary::Add)) && value.inputs.iter().any(is_product)
}
