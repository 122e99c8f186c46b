//! Steps of an LSTM or a GRU.

use super::activations::{sigmoid, tanh};
use super::frame::{Frame, Kernel, vectors};
use super::memory::{Packed, Packer};
use super::ring::RingLayout;
use super::simd::{MAX_LANES, Stored, Target, Vector};
use attick_models::graph;
use attick_models::plan::{self, Span};
use std::cell::Cell;
use std::io;

#[derive(Clone)]
pub struct Rnn<E> {
    pub restarts: bool,
    pub gates: Span,
    pub output: Span,
    cell: graph::Cell,
    /// A panel for each vector of units, in which each input has a vector for each gate. So one panel's
    /// gates are complete, and their functions run, while the next panel is read.
    weights: Packed<E>,
    /// As one input of each panel.
    bias: Packed<f32>,
    ring: RingLayout,
}

impl<E: Stored> Rnn<E> {
    pub fn new<T: Target>(
        packer: &mut Packer,
        stage: &plan::Rnn,
        output: Span,
        ring: RingLayout,
    ) -> io::Result<Self> {
        let (width, line) = (output.len, stage.cell.gates() * T::LANES);
        let column = |panel: usize, at: usize| {
            let unit = panel * T::LANES + at % T::LANES;
            (unit < width).then_some(at % line / T::LANES * width + unit)
        };
        let bias_len = width.div_ceil(T::LANES) * line;
        let bias: Vec<_> =
            (0..bias_len).map(|at| column(at / line, at).map_or(0.0, |at| stage.bias[at])).collect();
        let weights = packer.pack_with(bias_len * width, |weights| {
            for (at, weight) in weights.iter_mut().enumerate() {
                let (panel, input) = (at / line / width, at / line % width);
                *weight = E::round(column(panel, at).map_or(0.0, |column| stage.weights.get(input, column)));
            }
        })?;
        let &plan::Rnn { restarts, gates, cell, .. } = stage;
        Ok(Self { restarts, gates, output, cell, weights, bias: packer.pack(&bias)?, ring })
    }

    /// `next` takes the gates from the input and from the state, and a vector of the last output and of memory.
    #[inline(always)]
    #[expect(clippy::needless_range_loop, reason = "plain loops over constants unroll into registers")]
    fn steps<T: Target, const GATES: usize>(
        &self,
        target: T,
        frame: &mut Frame,
        next: impl Fn([[Vector<T>; GATES]; 2], &[Cell<f32>], &[Cell<f32>], usize) -> Vector<T>,
    ) {
        let (width, line) = (self.output.len, GATES * T::LANES);
        let state: &mut [f32] = self.ring.elements(frame.rings);
        if frame.position == 0 || self.restarts {
            state.fill(0.0);
        }
        let (kept, memory) =
            Cell::from_mut(state).as_slice_of_cells().split_at(width.next_multiple_of(MAX_LANES));
        let (panels, mut hidden) = (width.div_ceil(T::LANES), kept);
        for row in 0..frame.count {
            let (gates, output) = (frame.rows.at(row, self.gates), frame.rows.at(row, self.output));
            for turn in 0..panels {
                // Back and forth, so that a step starts with the panels that the nearest cache still holds.
                let panel = if row % 2 == 0 { turn } else { panels - 1 - turn };
                let weights = &self.weights[panel * width * line..][..width * line];
                // Even and odd inputs have sums of their own, so that none waits for the last.
                let mut sums = [[target.splat(0.0); GATES]; 2];
                let (pairs, odd) = hidden[..width].as_chunks::<2>();
                for (pair, weights) in pairs.iter().zip(weights.chunks_exact(2 * line)) {
                    for at in 0..2 * GATES {
                        let sum = &mut sums[at / GATES][at % GATES];
                        *sum = target
                            .splat(pair[at / GATES].get())
                            .mul_add(target.load(weights, at * T::LANES), *sum);
                    }
                }
                // Past the width, lanes would otherwise carry the next gate's numbers from tick to tick.
                let (at, used) = (panel * T::LANES, target.first(width - panel * T::LANES));
                for gate in 0..GATES {
                    let mut rest = target.load(&self.bias, panel * line + gate * T::LANES);
                    if let [last] = odd {
                        let weights = target.load(weights, (width - 1) * line + gate * T::LANES);
                        rest = target.splat(last.get()).mul_add(weights, rest);
                    }
                    sums[1][gate] = sums[0][gate] + (sums[1][gate] + rest);
                    sums[0][gate] = used & target.load(gates, gate * width + at);
                }
                next(sums, hidden, memory, at).store(output, at);
            }
            hidden = output;
        }
        for at in vectors::<T>(width) {
            target.load(hidden, at).store(kept, at);
        }
    }
}

impl<T: Target, E: Stored> Kernel<T> for Rnn<E> {
    #[inline(always)]
    fn run(&self, target: T, frame: &mut Frame) {
        match self.cell {
            graph::Cell::Lstm => self.steps::<T, 4>(
                target,
                frame,
                #[inline(always)]
                |[input, state], _, memory, at| {
                    let added = sigmoid(target, input[0] + state[0]) * tanh(target, input[2] + state[2]);
                    let remembered =
                        sigmoid(target, input[1] + state[1]).mul_add(target.load(memory, at), added);
                    remembered.store(memory, at);
                    sigmoid(target, input[3] + state[3]) * tanh(target, remembered)
                },
            ),
            graph::Cell::Gru => self.steps::<T, 3>(
                target,
                frame,
                #[inline(always)]
                |[input, state], hidden, _, at| {
                    let candidate =
                        tanh(target, sigmoid(target, input[0] + state[0]).mul_add(state[2], input[2]));
                    sigmoid(target, input[1] + state[1])
                        .mul_add(target.load(hidden, at) - candidate, candidate)
                },
            ),
        }
    }
}
