//! One step of an LSTM or a GRU.

use super::frame::{Frame, Kernel, Rows, vectors};
use super::product::{Operands, Product};
use super::ring::RingLayout;
use super::simd::{MAX_LANES, Stored, Target};
use attick_models::graph;
use attick_models::plan::Span;
use rten_vecmath::{Sigmoid, Tanh};
use std::cell::Cell;

pub struct Rnn<E> {
    pub restarts: bool,
    pub cell: graph::Cell,
    pub product: Product<E>,
    pub gates: Span,
    pub output: Span,
    pub ring: RingLayout,
}

impl<T: Target, E: Stored> Kernel<T> for Rnn<E> {
    #[inline(always)]
    fn run(&self, target: T, frame: &mut Frame) {
        let width = self.output.len;
        let state: &mut [f32] = self.ring.elements(frame.rings);
        if frame.position == 0 || self.restarts {
            state.fill(0.0);
        }
        let (hidden, memory) =
            Cell::from_mut(state).as_slice_of_cells().split_at(width.next_multiple_of(MAX_LANES));
        let [input, output] = [hidden, frame.spare].map(|cells| Rows { cells, stride: 0 });
        for row in 0..frame.count {
            self.product.multiply(
                target,
                &Operands { input, residual: None, output, floor: f32::NEG_INFINITY },
                1,
            );
            let gates = frame.rows.at(row, self.gates);
            for at in vectors::<T>(width) {
                // Past the width, lanes would otherwise carry the next gate's numbers from tick to tick.
                let used = target.first(width - at);
                let (mut from_input, mut from_state) = ([used; 4], [used; 4]);
                for gate in 0..self.cell.gates() {
                    from_input[gate] = used & target.load(gates, gate * width + at);
                    from_state[gate] = used & target.load(frame.spare, gate * width + at);
                }
                let first = (from_input[0] + from_state[0]).apply(Sigmoid {});
                let keep = (from_input[1] + from_state[1]).apply(Sigmoid {});
                let next = match self.cell {
                    graph::Cell::Lstm => {
                        let candidate = (from_input[2] + from_state[2]).apply(Tanh {});
                        let remembered = keep.mul_add(target.load(memory, at), first * candidate);
                        remembered.store(memory, at);
                        (from_input[3] + from_state[3]).apply(Sigmoid {}) * remembered.apply(Tanh {})
                    }
                    graph::Cell::Gru => {
                        let candidate = first.mul_add(from_state[2], from_input[2]).apply(Tanh {});
                        keep.mul_add(target.load(hidden, at) - candidate, candidate)
                    }
                };
                next.store(hidden, at);
                next.store(frame.rows.at(row, self.output), at);
            }
        }
    }
}
