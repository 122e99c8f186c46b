//! The stages that only move numbers.

use super::frame::{Frame, Kernel, vectors};
use super::listed_gather::ListedGather;
use super::simd::{MAX_LANES, Target};
use super::transpose::transpose;
use attick_models::plan::{Category, Matrix, Span};

pub struct Gather {
    output: Span,
    form: Form,
}

enum Form {
    /// Each row is put together from stretches.
    Stretches(Vec<Stretch>),
    /// Each column is a stretch of neighbouring numbers, which starts here.
    Transposed(Vec<usize>),
    /// No source moves from row to row. There is then usually one row, which may hold a whole table.
    Listed(ListedGather),
}

/// Neighbouring columns of the output, with neighbouring sources or all with the same one.
struct Stretch {
    from: Span,
    column: usize,
    repeats: bool,
}

impl Gather {
    pub fn new(inputs: &[Span], sources: &[(usize, usize)], output: Span) -> Self {
        let sources = sources.iter().map(|&(input, column)| inputs[input].part(column, 1));
        if inputs.iter().all(|input| input.stride == 0) {
            let addresses: Vec<_> = sources.map(|source| source.offset).collect();
            return Self { output, form: Form::Listed(ListedGather::new(&addresses, output)) };
        }
        let mut stretches = Vec::<Stretch>::new();
        for (column, source) in sources.clone().enumerate() {
            match stretches.last_mut() {
                Some(last) if source == last.from.part(0, 1) && (last.repeats || last.from.len == 1) => {
                    last.repeats = true;
                    last.from.len += 1;
                }
                Some(last) if source == last.from.part(last.from.len, 1) && !last.repeats => {
                    last.from.len += 1
                }
                _ => stretches.push(Stretch { from: source, column, repeats: false }),
            }
        }
        let columns: Option<_> =
            sources.map(|source| (source.stride == 1).then_some(source.offset)).collect();
        let form =
            columns.filter(|_| stretches.len() > 1).map_or(Form::Stretches(stretches), Form::Transposed);
        Self { output, form }
    }
}

impl<T: Target> Kernel<T> for Gather {
    #[inline(always)]
    fn run(&self, target: T, frame: &mut Frame) {
        let scratch = frame.rows;
        match &self.form {
            Form::Listed(listed) => {
                for row in 0..frame.count {
                    listed.run(target, scratch.0, scratch.at(row, self.output));
                }
            }
            Form::Transposed(columns) => {
                let line = |column: usize| &scratch.0[columns[column]..];
                transpose(target, line, [columns.len(), frame.count], 1.0, scratch.from(self.output));
            }
            Form::Stretches(stretches) => {
                let padded = self.output.len.next_multiple_of(MAX_LANES);
                for row in 0..frame.count {
                    let output = scratch.at(row, self.output);
                    for Stretch { from, column, repeats } in stretches {
                        let input = scratch.at(row, *from);
                        for at in vectors::<T>(from.len) {
                            let x =
                                if *repeats { target.splat(input[0].get()) } else { target.load(input, at) };
                            // The next stretch overwrites what this one spills.
                            x.store_first(output, column + at, padded - column - at);
                        }
                    }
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
