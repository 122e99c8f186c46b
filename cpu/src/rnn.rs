//! Steps of an LSTM or a GRU.
//!
//! A step has two halves. The first multiplies the last output by the weights, needs no tick, and leaves its
//! gates in the stream's state. The second adds the gates that came from the input, and makes the new output.

use super::activations::{sigmoid, tanh};
use super::frame::{Frame, Half, Kernel, Rows, Run, vectors};
use super::product::{Multiply, Operands};
use super::ring::RingLayout;
use super::simd::{MAX_LANES, Target, Vector};
use attick_models::graph;
use attick_models::plan::Span;
use std::cell::Cell;
use std::ops::Range;

pub struct Rnn<P> {
    pub cell: graph::Cell,
    pub restarts: bool,
    pub gates: Span,
    pub output: Span,
    pub product: P,
    pub ring: RingLayout,
    /// The bytes of the state that hold the first half's gates, and a vector more.
    pub own_gates: Range<usize>,
}

impl<P> Rnn<P> {
    /// `next` takes a vector of each gate from the input and from the state, the last output, an LSTM's memory,
    /// and the first unit of the vector. It gives the new output.
    #[inline(always)]
    #[expect(clippy::needless_range_loop, reason = "plain loops over constants unroll into registers")]
    fn steps<T: Target, const GATES: usize>(
        &self,
        target: T,
        frame: &mut Frame,
        run: &Run,
        next: impl Fn([[Vector<T>; GATES]; 2], &[Cell<f32>], &[Cell<f32>], usize) -> Vector<T>,
    ) where
        P: Multiply<T>,
    {
        let &mut Frame { rows, half, spare, .. } = frame;
        let width = self.output.len;
        let state = Cell::from_mut(bytemuck::cast_slice_mut::<u8, f32>(frame.state(run))).as_slice_of_cells();
        let floats =
            |bytes: Range<usize>| &state[bytes.start / size_of::<f32>()..bytes.end / size_of::<f32>()];
        let ring = floats(self.ring.bytes());
        let own_gates = floats(self.own_gates.clone());
        if run.position == 0 || self.restarts {
            ring.iter().for_each(|number| number.set(0.0));
        }
        let (kept, memory) = ring.split_at(width.next_multiple_of(MAX_LANES));
        let mut hidden = kept;
        for row in run.row_range() {
            if half != Half::Tick {
                let [input, output] = [hidden, own_gates].map(|cells| Rows { cells, stride: 0 });
                // Back and forth, so that a step starts with the weights that the nearest cache still holds.
                let is_backwards = (run.position + (row - run.first_row) as u64) % 2 == 1;
                self.product.multiply(
                    target,
                    &Operands { is_backwards, ..Operands::new(input, output, spare) },
                    1,
                );
            }
            if half == Half::Ahead {
                return;
            }
            let gates = rows.at(row, self.gates);
            let output = rows.at(row, self.output);
            for at in vectors::<T>(width) {
                // Past the width, lanes would otherwise carry the next gate's numbers from tick to tick.
                let used = target.first(width - at);
                let mut both = [[target.splat(0.0); GATES]; 2];
                for gate in 0..GATES {
                    both[0][gate] = used & target.load(gates, gate * width + at);
                    both[1][gate] = used & target.load(own_gates, gate * width + at);
                }
                next(both, hidden, memory, at).store(output, at);
            }
            hidden = output;
        }
        for at in vectors::<T>(width) {
            target.load(hidden, at).store(kept, at);
        }
    }
}

impl<T: Target, P: Multiply<T>> Kernel<T> for Rnn<P> {
    #[inline(always)]
    fn run(&self, target: T, frame: &mut Frame) {
        for run in frame.runs {
            match self.cell {
                graph::Cell::Lstm => self.steps::<T, 4>(
                    target,
                    frame,
                    run,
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
                    run,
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
}
