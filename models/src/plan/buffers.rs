//! Lets buffers that are never needed together share scratch, so that a tick stays in the nearest cache.

use super::program::{ALIGN, Plan};
use super::stage::{Span, Stage};
use std::ops::Range;

pub(super) struct Buffer {
    /// Where the plan has it so far. Ranges ascend and do not overlap.
    pub range: Range<usize>,
    /// Whether it keeps its numbers from tick to tick.
    pub lasts: bool,
}

/// Moves each span with the buffer that it starts in, and sets the length of scratch.
///
/// A buffer lives from the first stage that touches it to the last. In the order of their births, each takes
/// the first gap that is large enough among those still alive.
pub(super) fn share(plan: &mut Plan, buffers: &[Buffer]) {
    let buffer_of = |span: &Span| buffers.partition_point(|buffer| buffer.range.start <= span.offset) - 1;
    // The input is written at step 0, and stage i runs at step i + 1.
    let mut lives: Vec<_> =
        buffers.iter().map(|buffer| if buffer.lasts { (0, usize::MAX) } else { (usize::MAX, 0) }).collect();
    let mut touch = |span: &Span, step: usize| {
        let (first, last) = &mut lives[buffer_of(span)];
        *first = step.min(*first);
        *last = step.max(*last);
    };
    touch(&plan.input, 0);
    for (stage, step) in plan.stages.iter_mut().zip(1..) {
        stage.spans_mut().for_each(|span| touch(span, step));
    }
    touch(&plan.output, usize::MAX);

    let mut order: Vec<_> = (0..buffers.len()).collect();
    order.sort_by_key(|&buffer| lives[buffer].0);
    let mut offsets = vec![0; buffers.len()];
    let mut live = Vec::<(Range<usize>, usize)>::new();
    for buffer in order {
        let (first, last) = lives[buffer];
        live.retain(|&(_, until)| until >= first);
        let len = buffers[buffer].range.len().next_multiple_of(ALIGN);
        let mut offset = ALIGN;
        let mut before = 0;
        while let Some((taken, _)) = live.get(before).filter(|(taken, _)| taken.start < offset + len) {
            offset = taken.end;
            before += 1;
        }
        live.insert(before, (offset..offset + len, last));
        offsets[buffer] = offset;
        plan.row_len = plan.row_len.max(offset + len + ALIGN);
    }
    for span in spans_mut(plan) {
        let buffer = buffer_of(span);
        span.offset = offsets[buffer] + (span.offset - buffers[buffer].range.start);
    }
}

pub(super) fn spans_mut(plan: &mut Plan) -> impl Iterator<Item = &mut Span> {
    let stages = plan.stages.iter_mut().flat_map(Stage::spans_mut);
    let constants = plan.window.iter_mut().flat_map(|window| &mut window.constants).map(|(span, _)| span);
    stages.chain(constants).chain(&mut plan.kept).chain([&mut plan.input, &mut plan.output])
}
