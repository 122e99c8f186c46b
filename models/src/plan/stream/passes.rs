//! The stream planner's passes, in order.

use super::buffers::{self, Producers};
use super::split::Split;
use super::values::{Rule, Values};
use super::{ahead, fold, fuse, loops, lower, walk};
use crate::plan::limits::require_few_stages;
use crate::plan::matrix::Accuracy;
use crate::plan::program::{Category, Plan};
use crate::plan::stage::{Span, Stage};
use crate::{Error, Graph};
use std::collections::BTreeMap;

pub fn plan(graph: &Graph, split: Split) -> Result<Plan, Error> {
    let mut values = walk::values(graph)?;
    fold::fold(&mut values);
    fuse::fuse(&mut values);
    let lower::Lowered { mut stages, rings, input, mut output, workers } = lower::lower(&values, split);
    require_few_stages(&stages)?;
    loops::gather_loops(&mut stages, &mut output);
    let kept = ahead::mark(&mut stages, output);
    let mut plan = Plan {
        reach: reach(&stages, output),
        stages,
        rings,
        input,
        output,
        kept,
        row_len: 0,
        workers,
        categories: categories(&values),
        accuracy: Accuracy::Exact,
        window: None,
        owners: values.owners,
    };
    buffers::share_row(&mut plan);
    Ok(plan)
}

/// The ticks on the longest path from the input to the answer, counting the current one.
fn reach(stages: &[Stage], answer: Span) -> u64 {
    let producers = Producers::new(stages);
    let lookback_of = |lookbacks: &[usize], span| producers.of(span).map_or(0, |stage| lookbacks[stage]);
    let mut lookbacks = Vec::with_capacity(stages.len());
    for stage in stages {
        let furthest = stage.kind.inputs().into_iter().map(|input| lookback_of(&lookbacks, input)).max();
        lookbacks.push(furthest.unwrap_or(0) + stage.kind.dependence().lookback());
    }
    lookback_of(&lookbacks, answer) as u64 + 1
}

/// The input columns that index a table or hold a piece of time, each with its tightest limit.
fn categories(values: &Values) -> Vec<Category> {
    let mut smallest = BTreeMap::new();
    for value in &values.list {
        let limits: Vec<_> = match &value.rule {
            Rule::Lookup { table } => value.inputs[0].iter().map(|index| (index, table.shape()[0])).collect(),
            Rule::Attention(attention) => {
                attention.turn.time.iter().flatten().zip(crate::time::BITS.map(|bits| 1 << bits)).collect()
            }
            _ => continue,
        };
        for (source, limit) in limits.into_iter().filter(|(source, _)| source.value == 0) {
            let entries = smallest.entry(source.column).or_insert(usize::MAX);
            *entries = limit.min(*entries);
        }
    }
    smallest.into_iter().map(|(column, entries)| Category { column, entries }).collect()
}
