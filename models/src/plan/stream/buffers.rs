//! A stream plan's buffers while they lie end to end: the input, and then each stage's output.

use crate::plan::buffers::{self, Buffer};
use crate::plan::program::Plan;
use crate::plan::stage::{Span, Stage};

/// Says which stage writes a span.
pub struct Producers {
    output_offsets: Vec<usize>,
}

impl Producers {
    pub fn new(stages: &[Stage]) -> Self {
        Self { output_offsets: stages.iter().map(|stage| stage.output.offset).collect() }
    }

    /// `None` for a part of the input.
    pub fn of(&self, span: Span) -> Option<usize> {
        self.output_offsets.partition_point(|&offset| offset <= span.offset).checked_sub(1)
    }
}

/// Lets the buffers share one short row. The input keeps its place, so that a batch can run a row again.
pub fn share_row(plan: &mut Plan) {
    let input = Buffer { range: plan.input.range(), lasts: true };
    let is_kept = |span: Span| plan.kept.binary_search_by_key(&span.offset, |kept| kept.offset).is_ok();
    let outputs =
        plan.stages.iter().map(|stage| Buffer { range: stage.output.range(), lasts: is_kept(stage.output) });
    let all: Vec<_> = std::iter::once(input).chain(outputs).collect();
    buffers::share(plan, &all);
    let row_len = plan.row_len;
    buffers::spans_mut(plan).for_each(|span| span.stride = row_len);
}
