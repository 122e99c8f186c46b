//! Steps of an LSTM or a GRU.
//!
//! A step has two halves. The first multiplies the last output by the weights, needs no tick, and leaves its
//! gates in the stream's state. The second adds the gates that came from the input, and makes the new output.

use super::activations::Squash::{Sigmoid, Tanh};
use super::activations::{squash, tanh};
use super::frame::{Block, Frame, Half, Kernel, Rows, Run, vectors};
use super::product::{Operands, Product};
use super::ring::RingLayout;
use super::simd::{MAX_LANES, Target, Vector};
use attick_models::graph;
use attick_models::plan::Span;
use std::cell::Cell;
use std::ops::Range;

const LSTM_GATES: usize = graph::Cell::Lstm.gates();
const GRU_GATES: usize = graph::Cell::Gru.gates();
/// The vectors of an LSTM's memory that go through tanh together: as many as the first pass has gates.
const OUTPUT_VECTORS: usize = 4;

pub struct Rnn<T: Target> {
    pub cell: graph::Cell,
    pub restarts: bool,
    pub gates: Span,
    pub output: Span,
    pub product: Product<T>,
    pub ring: RingLayout,
    /// The bytes of the state that hold the first half's gates: for each vector of units, one of each gate.
    pub own_gates: Range<usize>,
}

/// What the second half of one step works on. Each list of units is padded to whole vectors.
#[derive(Clone, Copy)]
struct Step<'a> {
    width: usize,
    /// A row for each gate.
    from_input: Block<'a>,
    /// As in [`Rnn::own_gates`].
    from_state: &'a [Cell<f32>],
    last_output: &'a [Cell<f32>],
    /// An LSTM's. A GRU has none, and does not touch it.
    memory: &'a [Cell<f32>],
    output: &'a [Cell<f32>],
}

impl<T: Target> Kernel<T> for Rnn<T> {
    #[inline(always)]
    fn run(&self, target: T, frame: &mut Frame) {
        for run in frame.runs {
            // A count that is a constant takes the loops over copies out of a tick.
            match frame.copies.count {
                1 => self.steps(target, frame, run, 1),
                count => target.enter(
                    #[inline(always)]
                    || self.steps(target, frame, run, count),
                ),
            }
        }
    }
}

impl<T: Target> Rnn<T> {
    #[inline(always)]
    fn steps(&self, target: T, frame: &mut Frame, run: &Run, count: usize) {
        let &mut Frame { rows, half, spare, copies, .. } = frame;
        let width = self.output.len;
        let padded = width.next_multiple_of(T::LANES);
        let state = Cell::from_mut(bytemuck::cast_slice_mut::<u8, f32>(frame.state(run))).as_slice_of_cells();
        // All of these have a row for each copy.
        let in_state =
            |start: usize| Rows { cells: &state[start / size_of::<f32>()..], stride: copies.state_stride };
        let kept = in_state(self.ring.bytes().start);
        let own_gates = in_state(self.own_gates.start);
        let memory = kept.after(0, width.next_multiple_of(MAX_LANES));
        let by_gate = |cells| Rows { cells, stride: width }.block(self.cell.gates(), padded);
        if run.position == 0 || self.restarts {
            let ring_len = self.ring.bytes().len() / size_of::<f32>();
            (0..count).flat_map(|copy| &kept.row(copy)[..ring_len]).for_each(|number| number.set(0.0));
        }
        let mut last_output = kept;
        for row in run.row_range() {
            // Back and forth, so that a step starts with the weights that the nearest cache still holds.
            let is_backwards = (row - run.first_row) % 2 == 1;
            let operands = Operands { is_backwards, ..Operands::new(last_output, own_gates, spare) };
            if half == Half::Ahead {
                return self.product.multiply(target, &operands, count);
            }
            let gates = rows.from(self.gates).across(row, copies.row_stride);
            let output = rows.from(self.output).across(row, copies.row_stride);
            let step = |copy: usize| Step {
                width,
                from_input: by_gate(gates.row(copy)),
                from_state: own_gates.row(copy),
                last_output: last_output.row(copy),
                memory: memory.row(copy),
                output: &output.row(copy)[..padded],
            };
            if half == Half::Both && count == 1 && self.product.has_float_panels_of(self.cell.gates()) {
                let step = step(0);
                match self.cell {
                    graph::Cell::Lstm => {
                        self.product.multiply_and::<LSTM_GATES>(
                            target,
                            &operands,
                            #[inline(always)]
                            |columns| step.lstm_gates(target, columns.start / LSTM_GATES, T::LANES),
                        );
                        step.lstm_output(target, padded);
                    }
                    graph::Cell::Gru => self.product.multiply_and::<GRU_GATES>(
                        target,
                        &operands,
                        #[inline(always)]
                        |columns| step.gru(target, columns.start / GRU_GATES, T::LANES),
                    ),
                }
            } else {
                if half == Half::Both {
                    self.product.multiply(target, &operands, count);
                }
                for copy in 0..count {
                    match self.cell {
                        graph::Cell::Lstm => {
                            step(copy).lstm_gates(target, 0, padded);
                            step(copy).lstm_output(target, padded);
                        }
                        graph::Cell::Gru => step(copy).gru(target, 0, padded),
                    }
                }
            }
            last_output = output;
        }
        for copy in 0..count {
            for at in vectors::<T>(width) {
                target.load(last_output.row(copy), at).store(kept.row(copy), at);
            }
        }
    }
}

impl Step<'_> {
    /// A vector of one of the `gates`, from the input and from the state.
    #[inline(always)]
    fn terms<T: Target>(self, target: T, gates: usize, gate: usize, at: usize) -> [Vector<T>; 2] {
        // Past the width, lanes would otherwise carry other gates' numbers from tick to tick.
        let used = target.first(self.width - at);
        let from_state = target.load(self.from_state, at * gates + gate * T::LANES);
        [used & target.load(self.from_input.row(gate), at), used & from_state]
    }

    #[inline(always)]
    fn sum<T: Target>(self, target: T, gates: usize, gate: usize, at: usize) -> Vector<T> {
        let [from_input, from_state] = self.terms(target, gates, gate, at);
        from_input + from_state
    }

    /// The first of an LSTM's two passes: the new memory, and the output gate in the output's place. Apart,
    /// their chains of steps are short enough for the CPU to overlap several.
    #[inline(always)]
    fn lstm_gates<T: Target>(self, target: T, first: usize, units: usize) {
        for at in vectors::<T>(units).map(|at| first + at) {
            let sums = [
                self.sum(target, LSTM_GATES, 0, at),
                self.sum(target, LSTM_GATES, 1, at),
                self.sum(target, LSTM_GATES, 2, at),
                self.sum(target, LSTM_GATES, 3, at),
            ];
            let [admit, keep, candidate, show] = squash(target, [Sigmoid, Sigmoid, Tanh, Sigmoid], sums);
            keep.mul_add(target.load(self.memory, at), admit * candidate).store(self.memory, at);
            show.store(self.output, at);
        }
    }

    /// The second pass, over all `units`: the output gate times the tanh of the memory.
    #[inline(always)]
    fn lstm_output<T: Target>(self, target: T, units: usize) {
        let stride = OUTPUT_VECTORS * T::LANES;
        let rest = units - units % stride;
        for group in 0..units / stride {
            self.lstm_output_vectors::<T, OUTPUT_VECTORS>(target, group * stride);
        }
        for at in vectors::<T>(units - rest) {
            self.lstm_output_vectors::<T, 1>(target, rest + at);
        }
    }

    #[inline(always)]
    fn lstm_output_vectors<T: Target, const COUNT: usize>(self, target: T, first: usize) {
        let memory = &self.memory[first..][..COUNT * T::LANES];
        let output = &self.output[first..][..COUNT * T::LANES];
        let mut remembered = [target.splat(0.0); COUNT];
        for (index, vector) in remembered.iter_mut().enumerate() {
            *vector = target.load(memory, index * T::LANES);
        }
        for (index, shown) in squash(target, [Tanh; COUNT], remembered).into_iter().enumerate() {
            (target.load(output, index * T::LANES) * shown).store(output, index * T::LANES);
        }
    }

    #[inline(always)]
    fn gru<T: Target>(self, target: T, first: usize, units: usize) {
        for at in vectors::<T>(units).map(|at| first + at) {
            let sums = [self.sum(target, GRU_GATES, 0, at), self.sum(target, GRU_GATES, 1, at)];
            let [reset, keep] = squash(target, [Sigmoid; 2], sums);
            let [from_input, from_state] = self.terms(target, GRU_GATES, 2, at);
            let candidate = tanh(target, reset.mul_add(from_state, from_input));
            keep.mul_add(target.load(self.last_output, at) - candidate, candidate).store(self.output, at);
        }
    }
}
