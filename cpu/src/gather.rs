//! The stages that only move numbers.

use super::frame::{Frame, Kernel, Rows, vectors};
use super::simd::{MAX_LANES, Target};
use attick_models::plan::{Category, Matrix, Span};
use std::cell::Cell;

pub struct Gather {
    output: Span,
    runs: Vec<Run>,
    /// Where each column starts, if each is a stretch of neighbouring numbers.
    columns: Option<Vec<usize>>,
}

/// Neighbouring columns of the output, with neighbouring sources or all with the same one.
struct Run {
    from: Span,
    column: usize,
    repeats: bool,
}

impl Gather {
    pub fn new(inputs: &[Span], sources: &[(usize, usize)], output: Span) -> Self {
        let sources: Vec<_> = sources.iter().map(|&(input, column)| inputs[input].part(column, 1)).collect();
        let mut runs = Vec::<Run>::new();
        for (column, &source) in sources.iter().enumerate() {
            match runs.last_mut() {
                Some(run) if source == run.from.part(0, 1) && (run.repeats || run.from.len == 1) => {
                    (run.repeats, run.from.len) = (true, run.from.len + 1)
                }
                Some(run) if source == run.from.part(run.from.len, 1) && !run.repeats => run.from.len += 1,
                _ => runs.push(Run { from: source, column, repeats: false }),
            }
        }
        let columns = sources.iter().map(|source| (source.stride == 1).then_some(source.offset)).collect();
        Self { output, runs, columns }
    }
}

impl<T: Target> Kernel<T> for Gather {
    #[inline(always)]
    fn run(&self, target: T, frame: &mut Frame) {
        let (scratch, padded) = (frame.rows, self.output.len.next_multiple_of(MAX_LANES));
        if let Some(columns) = self.columns.as_ref().filter(|_| self.runs.len() > 1) {
            let line = |column: usize| &scratch.0[columns[column]..];
            return transpose(target, line, [columns.len(), frame.count], 1.0, scratch.from(self.output));
        }
        for row in 0..frame.count {
            let output = scratch.at(row, self.output);
            for run in &self.runs {
                let from = scratch.at(row, run.from);
                for at in vectors::<T>(run.from.len) {
                    let x = if run.repeats { target.splat(from[0].get()) } else { target.load(from, at) };
                    // The next run overwrites what this one spills.
                    x.store_first(output, run.column + at, padded - run.column - at);
                }
            }
        }
    }
}

/// Row i of `output` gets number i of each line, times `factor`, and junk up to the end of its last vector.
#[inline(always)]
#[expect(clippy::needless_range_loop, reason = "plain loops over constants unroll into registers")]
pub fn transpose<'a, T: Target>(
    target: T,
    line: impl Fn(usize) -> &'a [Cell<f32>],
    [lines, len]: [usize; 2],
    factor: f32,
    output: Rows,
) {
    let output = output.block(len, lines.next_multiple_of(T::LANES));
    for first in vectors::<T>(lines) {
        let mut starts = [&[][..]; MAX_LANES];
        for index in 0..T::LANES {
            starts[index] = &line((first + index).min(lines - 1))[..len.next_multiple_of(T::LANES)];
        }
        for at in vectors::<T>(len) {
            let mut block = [target.splat(0.0); MAX_LANES];
            for index in 0..T::LANES {
                block[index] = target.load(starts[index], at) * target.splat(factor);
            }
            for _ in 0..T::LANES.ilog2() {
                let before = block;
                for pair in 0..T::LANES / 2 {
                    block[2 * pair] = before[pair].weave::<0>(before[pair + T::LANES / 2]);
                    block[2 * pair + 1] = before[pair].weave::<1>(before[pair + T::LANES / 2]);
                }
            }
            for index in 0..T::LANES {
                if at + index < len {
                    block[index].store(output.row(at + index), first);
                }
            }
        }
    }
}

pub struct Lookup {
    pub indices: Span,
    pub table: Matrix,
    pub output: Span,
}

impl<T: Target> Kernel<T> for Lookup {
    fn run(&self, _: T, frame: &mut Frame) {
        for row in 0..frame.count {
            let outputs = frame.rows.at(row, self.output)[..self.output.len].chunks(self.table.columns());
            for (output, index) in outputs.zip(frame.rows.at(row, self.indices)) {
                let entry = Category::entry(index.get(), self.table.rows());
                for (column, to) in output.iter().enumerate() {
                    to.set(entry.map_or(f32::NAN, |entry| self.table.get(entry, column)));
                }
            }
        }
    }
}

pub struct Shift {
    pub input: Span,
    pub output: Span,
}

impl<T: Target> Kernel<T> for Shift {
    #[inline(always)]
    fn run(&self, target: T, frame: &mut Frame) {
        let [input, output] = [self.input, self.output].map(|span| &frame.rows.0[span.range()]);
        for (from, to) in input.chunks_exact(T::LANES).zip(output.chunks_exact(T::LANES)) {
            target.load(from, 0).store(to, 0);
        }
    }
}
