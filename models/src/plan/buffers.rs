//! Lets buffers that are never needed together share scratch, so that a tick stays in the nearest cache.

use super::{ALIGN, Plan, Span};

/// Takes a plan whose buffers lie end to end, the input and then each stage's output.
pub(super) fn share(plan: &mut Plan) {
    let buffers: Vec<Span> =
        [plan.input].into_iter().chain(plan.stages.iter().map(|stage| stage.output)).collect();
    let buffer_of = |span: &Span| buffers.partition_point(|buffer| buffer.offset <= span.offset) - 1;
    // Stage i writes buffer i + 1.
    let mut needed_until: Vec<usize> = (0..buffers.len()).collect();
    for (index, stage) in plan.stages.iter_mut().enumerate() {
        stage.kind.inputs_mut().into_iter().for_each(|span| needed_until[buffer_of(span)] = index + 1);
    }
    needed_until[buffer_of(&plan.output)] = usize::MAX;

    let (mut offsets, mut live) = (Vec::new(), Vec::<(Span, usize)>::new());
    for (index, buffer) in buffers.iter().enumerate() {
        live.retain(|&(_, until)| until >= index);
        let mut room = Span { offset: ALIGN, len: buffer.len.next_multiple_of(ALIGN) };
        let mut before = 0;
        while let Some((taken, _)) = live.get(before).filter(|(taken, _)| taken.offset < room.range().end) {
            (room.offset, before) = (taken.range().end, before + 1);
        }
        live.insert(before, (room, needed_until[index]));
        offsets.push(room.offset);
        plan.row_len = plan.row_len.max(room.range().end + ALIGN);
    }
    let spans = plan
        .stages
        .iter_mut()
        .flat_map(|stage| stage.kind.inputs_mut().into_iter().chain([&mut stage.output]));
    for span in spans.chain([&mut plan.input, &mut plan.output]) {
        let buffer = buffer_of(span);
        span.offset = offsets[buffer] + (span.offset - buffers[buffer].offset);
    }
}
