//! Stages too rare to tune.

use super::elementwise::{activate, larger, smaller};
use super::frame::{Frame, Kernel};
use super::simd::Target;
use attick_models::graph::{Reduce, Unary};
use attick_models::plan::{self, Category, Matrix, Span};
use std::cell::Cell;

pub struct General {
    output: Span,
    form: Form,
}

enum Form {
    /// Offsets in the row.
    Gather(Vec<usize>),
    Lookup {
        indices: Span,
        table: Matrix,
    },
    Reduce {
        function: Reduce,
        input: Span,
        group: usize,
    },
    Softmax {
        input: Span,
        group: usize,
    },
}

impl General {
    pub fn new(stage: &plan::General, output: Span, worker: usize) -> Self {
        let form = match stage.clone() {
            plan::General::Gather { inputs, sources } => Form::Gather(
                sources.of(worker).iter().map(|&(input, column)| inputs[input].offset + column).collect(),
            ),
            plan::General::Lookup { indices, table } => Form::Lookup { indices, table },
            plan::General::Reduce { function, input, group } => Form::Reduce { function, input, group },
            plan::General::Softmax { input, group } => Form::Softmax { input, group },
        };
        Self { output, form }
    }
}

impl<T: Target> Kernel<T> for General {
    #[inline(always)]
    fn run(&self, target: T, frame: &mut Frame) {
        for row in frame.rows.cells.chunks(frame.rows.stride).take(frame.count) {
            let output = &row[self.output.range()];
            match self.form {
                Form::Gather(ref sources) => {
                    output.iter().zip(sources).for_each(|(to, &from)| to.set(row[from].get()))
                }
                Form::Lookup { indices, ref table } => {
                    for (output, index) in output.chunks(table.columns()).zip(&row[indices.range()]) {
                        let entry = Category::entry(index.get(), table.rows());
                        for (column, to) in output.iter().enumerate() {
                            to.set(entry.map_or(f32::NAN, |entry| table.get(entry, column)));
                        }
                    }
                }
                Form::Reduce { function, input, group } => {
                    output
                        .iter()
                        .zip(row[input.range()].chunks(group))
                        .for_each(|(to, run)| to.set(reduce(function, run)));
                }
                Form::Softmax { input, group } => {
                    for (output, input) in output.chunks(group).zip(row[input.range()].chunks(group)) {
                        let peak = reduce(Reduce::Max, input);
                        output.iter().zip(input).for_each(|(to, x)| to.set(x.get() - peak));
                    }
                    let padded = &row[self.output.offset..];
                    activate(target, Unary::Exp, padded, padded, output.len());
                    for output in output.chunks(group) {
                        let total = reduce(Reduce::Sum, output);
                        output.iter().for_each(|x| x.set(x.get() / total));
                    }
                }
            }
        }
    }
}

fn reduce(function: Reduce, run: &[Cell<f32>]) -> f32 {
    let numbers = run.iter().map(Cell::get);
    match function {
        Reduce::Sum => numbers.sum(),
        Reduce::Mean => numbers.sum::<f32>() / run.len() as f32,
        Reduce::Max => numbers.fold(f32::NEG_INFINITY, larger),
        Reduce::Min => numbers.fold(f32::INFINITY, smaller),
    }
}
