//! Turns the rows of a copied table into gather stages, whose sources move evenly from row to row.

use super::tables::{Cell, Table, Tables};
use crate::plan::{General, Kind, Shards, Span};
use std::ops::Range;

/// Past this many stages, it is quicker to list the source of every number in one.
const MAX_PIECES: usize = 6;

/// Each stage's rows, output and kind.
pub fn gathers(
    tables: &Tables,
    table: &Table,
    cells: &[Cell],
    rows: Range<usize>,
) -> Vec<(usize, Span, Kind)> {
    let (span, width) = (table.span, table.span.len);
    let row = |row: usize| cells[row * width..][..width].iter().filter_map(|cell| cell.address());
    let strides = |from: usize| -> Option<Vec<usize>> {
        let stride = |(from, to): (usize, usize)| {
            to.checked_sub(from).filter(|_| tables.owner(from) == tables.owner(to))
        };
        (from + 1 < rows.end).then(|| row(from).zip(row(from + 1)).map(stride).collect())?
    };
    let (mut pieces, mut start) = (Vec::new(), rows.start);
    while start < rows.end && pieces.len() < MAX_PIECES {
        let first = strides(start);
        let moves = (start..rows.end).take_while(|&from| first.is_some() && strides(from) == first).count();
        let strides = first.unwrap_or(vec![0; width]);
        pieces.push((moves + 1, span.after(start), gather(tables, row(start).zip(strides).collect())));
        start += moves + 1;
    }
    if start == rows.end {
        return pieces;
    }
    // The padding between rows repeats the last number before it.
    let padded =
        |at: usize| cells[(rows.start + at / span.stride) * width + (at % span.stride).min(width - 1)];
    let len = span.reach(rows.len()).len();
    let sources = (0..len).filter_map(|at| Some((padded(at).address()?, 0))).collect();
    vec![(1, span.after(rows.start).part(0, len), gather(tables, sources))]
}

/// Takes the address and the stride of each column's source. Sources that share a table and a stride share a span.
fn gather(tables: &Tables, sources: Vec<(usize, usize)>) -> Kind {
    let (mut inputs, mut keys, mut indices) = (Vec::<Span>::new(), Vec::new(), Vec::new());
    for &(address, stride) in &sources {
        let key = (tables.owner(address), stride);
        let index = keys.iter().position(|known| *known == key).unwrap_or_else(|| {
            keys.push(key);
            inputs.push(Span { offset: address, len: 1, stride });
            keys.len() - 1
        });
        let (offset, end) = (inputs[index].offset.min(address), inputs[index].range().end.max(address + 1));
        inputs[index] = Span { offset, len: end - offset, stride };
        indices.push(index);
    }
    let columns =
        sources.iter().zip(indices).map(|((address, _), index)| (index, address - inputs[index].offset));
    Kind::General(General::Gather { sources: Shards::shared(columns.collect()), inputs })
}
