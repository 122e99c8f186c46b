//! Folds an elementwise operation, or a second product, into the stage before it, if only it reads that.
//!
//! `relu(x * W + bias)` is lowered as three tables. The second takes the first's product and adds its bias,
//! the third takes that and adds its activation, and the first two are left with no reader.

use super::table::Source;
use super::tables::Tables;
use crate::graph::{Binary, Unary};
use crate::plan::matrix::{Column, Matrix, flush};
use crate::plan::merge::merge;
use crate::plan::stage::{Elementwise, Kind, Linear, Norm, Operand, Shards, Span};

/// How much larger a constant may be than one that is added to it. A far larger one takes a price's level
/// away, and their sum would round off the digits that are left.
const MAX_SHIFT_RATIO: f32 = 64.0;

/// What an operation does to one of its operands.
enum Change {
    Activate(Unary),
    Shift(Vec<f32>),
    Scale(Vec<f64>),
    Add(Span),
    Multiply(Matrix),
}

/// The table that is fused away stays in the list, where nothing reads it.
pub fn fuse(tables: &mut Tables, output: Span) {
    let readers = count_readers(tables, output);
    for id in (0..tables.list.len()).filter(|&id| readers[id] > 0) {
        for (input, change) in changes(tables, id) {
            let table = &tables.list[id];
            let earlier = tables.at(input.offset);
            // Fusing must not make the earlier stage wait for the tick, or redo rows that it could have kept.
            let keeps_savings = earlier.timing == table.timing
                || earlier.timing.slide == 0 && earlier.timing.ticks_needed == table.timing.ticks_needed;
            if let Source::Computed(kind) = &earlier.source
                && earlier.is(input, table.rows)
                && readers[tables.owner(input.offset)] == 1
                && keeps_savings
                && let kind = kind.clone()
                && let Some(kind) = absorb(tables, kind, change)
            {
                tables.list[id].source = Source::Computed(kind);
                break;
            }
        }
    }
}

/// How often each table is read by the answer and by the tables that the answer needs.
fn count_readers(tables: &Tables, output: Span) -> Vec<usize> {
    let mut readers = vec![0; tables.list.len()];
    readers[tables.owner(output.offset)] = 1;
    for (id, table) in tables.list.iter().enumerate().rev() {
        if readers[id] > 0 {
            table.operands().into_iter().for_each(|address| readers[tables.owner(address)] += 1);
        }
    }
    readers
}

/// The ways to see a table as a change to one of its operands.
fn changes(tables: &Tables, id: usize) -> Vec<(Span, Change)> {
    let table = &tables.list[id];
    let constants = |span: Span| {
        let numbers = tables.fixed(span.range()).filter(|_| span.stride == 0)?;
        numbers.iter().all(|x| x.is_finite()).then(|| numbers.iter().copied())
    };
    match table.source {
        Source::Computed(Kind::Linear(Linear { input, ref weights, .. })) => {
            vec![(input, Change::Multiply(weights.of(0).clone()))]
        }
        Source::Computed(Kind::Elementwise(Elementwise::Unary { function, input })) => {
            vec![(input, Change::Activate(function))]
        }
        Source::Computed(Kind::Elementwise(Elementwise::Binary {
            function,
            left: Operand::Row(left),
            right: Operand::Row(right),
            ..
        })) => {
            let change = |other: Span, is_left: bool| match (function, constants(other)) {
                (Binary::Add, None) => Some(Change::Add(other)),
                (Binary::Add, Some(terms)) => Some(Change::Shift(terms.collect())),
                (Binary::Sub, Some(terms)) if is_left => {
                    Some(Change::Shift(terms.map(|term| -term).collect()))
                }
                (Binary::Mul, Some(factors)) => Some(Change::Scale(factors.map(f64::from).collect())),
                (Binary::Div, Some(divisors)) if is_left && divisors.clone().all(f32::is_normal) => {
                    Some(Change::Scale(divisors.map(|divisor| 1.0 / f64::from(divisor)).collect()))
                }
                _ => None,
            };
            let both = [(left, change(right, true)), (right, change(left, false))];
            both.into_iter().filter_map(|(input, change)| Some((input, change?))).collect()
        }
        _ => Vec::new(),
    }
}

/// `kind` with the change built in, if it has a place for it.
fn absorb(tables: &mut Tables, mut kind: Kind, change: Change) -> Option<Kind> {
    let add =
        |numbers: &mut [f32], terms: &[f32]| numbers.iter_mut().zip(terms).for_each(|(x, term)| *x += term);
    let scale = |numbers: &mut [f32], factors: &[f64]| {
        numbers.iter_mut().zip(factors).for_each(|(x, factor)| *x = flush(f64::from(*x) * factor));
    };
    match (&mut kind, change) {
        (Kind::Linear(Linear { activation: slot @ None, .. }), Change::Activate(function)) => {
            *slot = Some(function)
        }
        (Kind::Linear(Linear { activation: None, residual: slot @ None, .. }), Change::Add(other)) => {
            *slot = Some(other)
        }
        (Kind::Linear(Linear { activation: None, bias, .. }), Change::Shift(terms)) => {
            add(&mut bias.0[0], &terms)
        }
        (
            Kind::Linear(Linear { activation: None, residual: None, weights, bias, .. }),
            Change::Scale(factors),
        ) if weights.of(0).takes_folding() => {
            let Matrix { rows, columns, .. } = weights.of(0);
            let scaled =
                |(column, factor): (&Column, &f64)| Column { scale: column.scale * factor, ..column.clone() };
            *weights = Shards::shared(Matrix::new(
                rows.to_vec(),
                columns.iter().zip(&factors).map(scaled).collect(),
            ));
            scale(&mut bias.0[0], &factors);
        }
        (
            Kind::Linear(Linear { activation: None, residual: None, weights, bias, .. }),
            Change::Multiply(second),
        ) => {
            let terms: Vec<_> = bias.of(0).iter().map(|&term| term.into()).collect();
            let merged = merge(weights.of(0), &terms, &second, false)?;
            *weights = Shards::shared(Matrix::whole(&merged.weights));
            *bias = Shards::shared(merged.bias.into_iter().map(flush).collect());
        }
        (Kind::Norm(Norm { shift, .. }), Change::Shift(terms)) => add(shift, &terms),
        (Kind::Norm(Norm { gain, shift, .. }), Change::Scale(factors)) => {
            scale(gain, &factors);
            scale(shift, &factors);
        }
        // A table of constants has one reader, so it can take the terms in place.
        (
            Kind::Elementwise(Elementwise::Binary {
                function: Binary::Add, right: Operand::Row(right), ..
            }),
            Change::Shift(terms),
        ) => {
            let owner = tables.owner(right.offset);
            let table = &mut tables.list[owner];
            let Source::Fixed(numbers) = &mut table.source else { return None };
            let largest = |numbers: &[f32]| numbers.iter().fold(0.0, |most: f32, x| most.max(x.abs()));
            if largest(numbers) > MAX_SHIFT_RATIO * largest(&terms) {
                return None;
            }
            numbers.chunks_mut(table.span.stride).for_each(|row| add(row, &terms));
        }
        _ => return None,
    }
    Some(kind)
}
