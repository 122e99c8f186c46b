//! Turns the rows of a copied table into gather stages.
//!
//! A gather's sources move evenly from row to row, so rows that follow a few such patterns take a stage for
//! each. Other rows take one stage with a single long row, which lists the source of every number.

use super::origin::Origin;
use super::table::Table;
use super::tables::Tables;
use crate::plan::stage::{General, Kind, Shards, Span};
use std::ops::Range;

/// Past this many stages, it is quicker to list the source of every number in one.
const MAX_PIECES: usize = 6;

/// A stage that makes some rows of a table.
pub struct Piece {
    pub rows: usize,
    pub output: Span,
    pub kind: Kind,
}

pub fn gathers(tables: &Tables, table: &Table, origins: &[Origin], rows: Range<usize>) -> Vec<Piece> {
    let span = table.span;
    let width = span.len;
    let addresses = |row: usize| origins[row * width..][..width].iter().filter_map(|origin| origin.address());
    let stride =
        |(from, to): (usize, usize)| to.checked_sub(from).filter(|_| tables.owner(from) == tables.owner(to));
    let strides = |row: usize| -> Option<Vec<usize>> {
        (row + 1 < rows.end).then(|| addresses(row).zip(addresses(row + 1)).map(stride).collect())?
    };
    let mut pieces = Vec::new();
    let mut start = rows.start;
    while start < rows.end && pieces.len() < MAX_PIECES {
        let first = strides(start);
        let moves = (start..rows.end).take_while(|&row| first.is_some() && strides(row) == first).count();
        let sources = addresses(start).zip(first.unwrap_or(vec![0; width])).collect();
        pieces.push(Piece { rows: moves + 1, output: span.after(start), kind: gather(tables, sources) });
        start += moves + 1;
    }
    if start == rows.end {
        return pieces;
    }
    // The padding between rows repeats the last number before it.
    let padded = |at: usize| {
        let row = rows.start + at / span.stride;
        origins[row * width + (at % span.stride).min(width - 1)]
    };
    let len = span.reach(rows.len()).len();
    let sources = (0..len).filter_map(|at| Some((padded(at).address()?, 0))).collect();
    vec![Piece { rows: 1, output: span.after(rows.start).part(0, len), kind: gather(tables, sources) }]
}

/// Takes the address and the stride of each column's source. Those with one table and stride share a span.
fn gather(tables: &Tables, sources: Vec<(usize, usize)>) -> Kind {
    let mut inputs = Vec::<Span>::new();
    let mut keys = Vec::new();
    let mut indices = Vec::new();
    for &(address, stride) in &sources {
        let key = (tables.owner(address), stride);
        let index = keys.iter().position(|known| *known == key).unwrap_or_else(|| {
            keys.push(key);
            inputs.push(Span { offset: address, len: 1, stride });
            keys.len() - 1
        });
        let offset = inputs[index].offset.min(address);
        let end = inputs[index].range().end.max(address + 1);
        inputs[index] = Span { offset, len: end - offset, stride };
        indices.push(index);
    }
    let column = |(&(address, _), index): (&(usize, usize), usize)| (index, address - inputs[index].offset);
    let sources = Shards::shared(sources.iter().zip(indices).map(column).collect());
    Kind::General(General::Gather { sources, inputs })
}
