//! Finds the work of a stream that need not wait for the tick.
//!
//! A stage with state may have a first half that reads only that state. A stage without state can run ahead
//! as a whole if all of its inputs can. Take a convolution of 8 taps:
//!
//! | Stage | Ahead | On the tick |
//! |---|---|---|
//! | conv | writes the 7 older taps | stores the row, and writes it as the newest tap |
//! | linear | multiplies the older taps | |
//! | linear | | multiplies the newest tap, and adds the stage before |

use super::buffers::Producers;
use crate::plan::dependence::Dependence;
use crate::plan::stage::{Ahead, Conv, Kind, Span, Stage};

/// Sets each stage's [`Ahead`], and returns the outputs that have to last until the tick comes.
pub fn mark(stages: &mut [Stage], answer: Span) -> Vec<Span> {
    let producers = Producers::new(stages);
    // How many columns of each stage's output, from the first on, are known before the tick.
    let mut early_columns = Vec::with_capacity(stages.len());
    let mut is_kept = vec![false; stages.len()];
    for index in 0..stages.len() {
        let inputs = stages[index].kind.inputs();
        let is_early = |span: &Span| {
            let end = |producer: usize| stages[producer].output.offset + early_columns[producer];
            producers.of(*span).is_some_and(|producer| span.range().end <= end(producer))
        };
        let stage = &stages[index];
        let ahead = own_ahead(&stage.kind, inputs.iter().all(is_early));
        early_columns.push(if ahead == Ahead::Whole { stage.output.len } else { older_taps(&stage.kind) });
        stages[index].ahead = ahead;
        for input in inputs {
            let Some(producer) = producers.of(input) else { continue };
            if ahead != Ahead::Whole {
                is_kept[producer] |= input.offset < stages[producer].output.offset + early_columns[producer];
            } else if stages[producer].ahead == Ahead::Nothing {
                // A convolution writes its older taps early only for a reader that gains by it.
                stages[producer].ahead = Ahead::Part;
            }
        }
    }
    if let Some(producer) = producers.of(answer) {
        is_kept[producer] |= early_columns[producer] > 0;
    }
    let kept =
        stages.iter().zip(is_kept).filter(|(stage, is_kept)| *is_kept && stage.ahead != Ahead::Nothing);
    kept.map(|(stage, _)| stage.output).collect()
}

/// What a stage can do ahead, whoever reads it.
fn own_ahead(kind: &Kind, has_early_inputs: bool) -> Ahead {
    match kind {
        Kind::Rnn(_) => Ahead::Part,
        Kind::Attention(attention) if !attention.rope.is_empty() && attention.time.is_none() => Ahead::Part,
        Kind::Fused(fused) if has_early_inputs && !fused.updates_state() => Ahead::Whole,
        _ if has_early_inputs && kind.dependence() == Dependence::Row => Ahead::Whole,
        _ => Ahead::Nothing,
    }
}

/// The columns of a stage's output that are copies of earlier ticks.
fn older_taps(kind: &Kind) -> usize {
    match kind {
        Kind::Conv(Conv { input, taps, weights: None, .. }) => (taps - 1) * input.len,
        _ => 0,
    }
}
