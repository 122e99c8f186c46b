//! Finds the stages that a burst has to run row by row, and moves all others out from among them.
//!
//! Take `h = tanh(x W + h U)`. One stage copies `h` out, one multiplies it by `U`, and one adds, squashes and
//! stores. Each needs the last of them to have finished the row before, so they are a loop. The product with
//! `W` goes before the loop, and takes all rows at once.

use super::buffers::Producers;
use crate::ordering::loops_in_order;
use crate::plan::program::split_states;
use crate::plan::span::Span;
use crate::plan::stage::Stage;

/// Takes stages whose buffers lie end to end, and leaves them so.
pub fn gather_loops(stages: &mut [Stage], answer: &mut Span) {
    let pairs = split_states(stages);
    if pairs.is_empty() {
        return;
    }
    let producers = Producers::new(stages);
    let sources_of =
        |stage: &Stage| stage.kind.inputs().into_iter().filter_map(|span| producers.of(span)).collect();
    let mut sources: Vec<Vec<usize>> = stages.iter().map(sources_of).collect();
    for (reader, writer) in pairs {
        sources[reader].push(writer);
        sources[writer].push(reader);
    }
    let order = loops_in_order(&sources).concat();

    let old_outputs: Vec<_> = stages.iter().map(|stage| stage.output).collect();
    let mut new_offsets = vec![0; stages.len()];
    let mut end = old_outputs[0].offset;
    for &index in &order {
        new_offsets[index] = end;
        end += old_outputs[index].len;
    }
    for span in stages.iter_mut().flat_map(Stage::spans_mut).chain([answer]) {
        if let Some(producer) = producers.of(*span) {
            span.offset = new_offsets[producer] + (span.offset - old_outputs[producer].offset);
        }
    }
    stages.sort_by_key(|stage| stage.output.offset);
}
