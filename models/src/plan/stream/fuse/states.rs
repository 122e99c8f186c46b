//! Gives one state its stage.
//!
//! If only elementwise arithmetic lies between the old state and the new, one stage does both, in place. If
//! something else does, such as the product in `h = tanh(x W + h U)`, one stage copies the state out and a
//! later one replaces it. The stages from the one to the other are then a loop.

use super::expression::{
    Draft, Expression, Replacement, Strip, elementwise_source, has_repeats, is_elementwise, operand_strip,
};
use super::layout::VECTOR_LANES;
use super::parts::Parts;
use super::rewriter::Rewriter;
use crate::graph::Reduce;
use crate::plan::fused::{Formula, Fused, FusedOutput, FusedState};
use crate::plan::stream::values::{ColumnId, KeptColumns, Rule, Value, columns_of};

/// How a stage that replaces a state gets the old one, and whether others then read its result.
#[derive(Clone, Copy, PartialEq)]
enum Form {
    InPlace,
    /// From a copy.
    FromCopy,
    /// From a copy, and whatever else needs the new state computes it again. This is always possible.
    Repeated,
}

/// The value of one state, and all that is computed from it within a tick.
struct Site<'a> {
    rewriter: &'a Rewriter<'a>,
    state: usize,
    is_downstream: Vec<bool>,
}

/// Replaces the value `next`, which is a [`Rule::Next`], and its state.
pub fn fuse_state(rewriter: &mut Rewriter, next: usize) {
    let Value { rule: Rule::Next { state }, inputs, .. } =
        std::mem::replace(&mut rewriter.values.list[next], Value::unread())
    else {
        unreachable!("the caller chose it by its rule")
    };
    let Rule::State { first, kept } = rewriter.values.list[state].rule.clone() else {
        unreachable!("a next value names a state")
    };
    let site = Site { is_downstream: rewriter.downstream(&[state], |_| true), rewriter, state };
    let (form, parts, mut draft, sums) = site.best(&Parts::new(state, &inputs[0]));

    let old: Vec<_> = parts.old.iter().flat_map(|part| draft.layout.arranged(part)).collect();
    let kept = KeptColumns { columns: old.iter().map(|each| kept.columns[each.column]).collect(), ..kept };
    let first: Vec<_> = kept.columns.iter().map(|&column| first.get(column) as f32).collect();
    let copy = (form != Form::InPlace).then(|| copy_out(&draft, old, first.clone()));
    draft.stage.state.as_mut().expect("a site's draft has one").first = first;
    rewriter.add(draft, Some(kept.clone()));
    if let Some(copy) = copy {
        rewriter.add(copy, Some(kept));
    }
    sums.into_iter().for_each(|sum| rewriter.reads[sum].fill(0));
}

/// The stage that only reads the state which `update` replaces. `old` is its columns, in the ring's order.
fn copy_out(update: &Draft, old: Vec<ColumnId>, first: Vec<f32>) -> Draft {
    let grid = update.stage.grid;
    let parts = 0..old.len() / grid.points();
    let output = |part| FusedOutput { formula: part, column: part * grid.points(), is_summed: false };
    let stage = Fused {
        grid,
        formulas: parts.clone().map(|part| Formula::State { part }).collect(),
        outputs: parts.map(output).collect(),
        state: Some(FusedState { ring: 0, first, updates: Vec::new() }),
    };
    Draft { stage, layout: update.layout, inputs: Vec::new(), replaced: old }
}

impl Site<'_> {
    /// The first form that is possible, with as many sums as it can take in, and its order of the points.
    fn best(&self, parts: &Parts) -> (Form, Parts, Draft, Vec<usize>) {
        let possible = |form| Some((form, self.draft(form, parts, &[])?));
        let (form, mut draft) = [Form::InPlace, Form::FromCopy, Form::Repeated]
            .into_iter()
            .find_map(possible)
            .expect("the last form replaces nothing, so it is always possible");
        let mut best_parts = parts.clone();
        let mut sums = Vec::new();
        for (sum, order) in self.sums_over_state(parts) {
            let parts = parts.reordered(&order);
            let agrees = |&other: &usize| self.terms(other) == self.terms(sum) && best_parts.old == parts.old;
            let with_sum = [&sums[..], &[sum]].concat();
            if sums.first().is_none_or(agrees)
                && let Some(better) = self.draft(form, &parts, &with_sum)
            {
                draft = better;
                best_parts = parts;
                sums = with_sum;
            }
        }
        (form, best_parts, draft, sums)
    }

    /// The terms of each sum, if the value is sums, and enough of them to fill a vector.
    fn terms(&self, id: usize) -> Option<usize> {
        let value = &self.rewriter.values.list[id];
        let Rule::Reduce { function: Reduce::Sum, group } = value.rule else { return None };
        (value.width >= VECTOR_LANES).then_some(group)
    }

    /// The sums that have a term for each point of the state, each with the order in which it takes them.
    fn sums_over_state(&self, parts: &Parts) -> Vec<(usize, Vec<usize>)> {
        let values = &*self.rewriter.values;
        let is_near = self.rewriter.downstream(&[self.state], is_elementwise);
        let mut point_of = vec![0; values.list[self.state].width];
        for part in &parts.old {
            part.iter().enumerate().for_each(|(point, old)| point_of[old.column] = point);
        }
        let order = |sum: usize| {
            let mut strip = values.list[sum].inputs[0].clone();
            while !strip.iter().all(|each| each.value == self.state) {
                let value = elementwise_source(values, &strip)?;
                let leads_on = |strip: &Strip| {
                    let id = strip[0].value;
                    id == self.state || (is_near[id] && is_elementwise(&values.list[id]))
                };
                strip =
                    (0..value.inputs.len()).map(|side| operand_strip(value, side, &strip)).find(leads_on)?;
            }
            let order: Vec<_> = strip.iter().map(|old| point_of[old.column]).collect();
            (order.len() == parts.points() && !has_repeats(&order)).then_some(order)
        };
        let is_sum = |&id: &usize| is_near[id] && self.terms(id).is_some() && self.rewriter.is_needed(id);
        (0..values.list.len()).filter(is_sum).filter_map(|sum| Some((sum, order(sum)?))).collect()
    }

    /// `None` if the stage would need, as an operand, something that is computed from its own results.
    fn draft(&self, form: Form, parts: &Parts, sums: &[usize]) -> Option<Draft> {
        let values = &*self.rewriter.values;
        // What is read again elsewhere is computed twice if it is taken in. That is worth it for arithmetic
        // on the state, and for a product that broadcasts.
        let inlines = |strip: &[ColumnId]| {
            let id = strip[0].value;
            self.is_downstream[id]
                || self.rewriter.is_read_once(strip)
                || values.list[id].inputs.iter().any(|side| has_repeats(side))
        };
        let read_in_place = if form == Form::InPlace { &parts.old[..] } else { &[] };
        let mut expression = Expression::new(values, read_in_place, &inlines);
        let mut replacements = Vec::new();
        let whole =
            |formula, strip: &Strip| Replacement { formula, is_summed: false, columns: strip.clone() };
        replacements.extend(read_in_place.iter().map(|old| whole(expression.add(old), old)));
        let updates: Vec<_> = parts.new.iter().map(|new| expression.add(new)).collect();
        for (&formula, new) in updates.iter().zip(&parts.new) {
            if form != Form::Repeated && expression.computes(formula) {
                replacements.push(whole(formula, new));
            }
        }
        for &sum in sums {
            let formula = expression.add(&values.list[sum].inputs[0]);
            replacements.push(Replacement {
                formula,
                is_summed: true,
                columns: columns_of(sum, values.list[sum].width),
            });
        }

        let replaced: Vec<_> = replacements.iter().map(|replacement| replacement.columns[0].value).collect();
        if expression.reads_any(&self.rewriter.downstream(&replaced, |_| true)) {
            return None;
        }
        let summed = sums.first().and_then(|&sum| self.terms(sum));
        let mut draft = expression.finish(parts.points(), summed, &replacements);
        draft.stage.state = Some(FusedState { ring: 0, first: Vec::new(), updates });
        Some(draft)
    }
}
