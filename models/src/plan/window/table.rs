//! The result of one operation on a window, as rows of equal width.

use super::origin::{Origin, runs};
use crate::plan::stage::{Kind, Span};
use std::ops::Range;

pub struct Table {
    pub span: Span,
    pub rows: usize,
    pub source: Source,
    pub timing: Timing,
    /// Whether its numbers are sure to have been rounded, so that they have no exact digits to lose.
    pub is_rounded: bool,
}

pub enum Source {
    /// The newest tick, which the device writes.
    Given,
    /// The number at each address, padding included.
    Fixed(Vec<f32>),
    /// Where each number comes from, row by row.
    Copied(Vec<Origin>),
    Computed(Kind),
}

/// How each row relates to time.
#[derive(Clone, PartialEq)]
pub struct Timing {
    /// For each row, how many of the window's ticks it and the rows before it wait for. 0 is a steady row.
    pub ticks_needed: Vec<usize>,
    /// The rows that equal the row `slide` further on in the last window.
    pub slides: Vec<bool>,
    pub slide: usize,
}

impl Timing {
    /// Rows that no tick changes.
    pub fn steady(rows: usize) -> Self {
        Self { ticks_needed: vec![0; rows], slides: vec![false; rows], slide: 0 }
    }

    /// The one row that holds the newest of `ticks`.
    pub fn newest(ticks: usize) -> Self {
        Self { ticks_needed: vec![ticks], ..Self::steady(1) }
    }

    /// A row for each tick.
    pub fn window(ticks: usize) -> Self {
        Self {
            ticks_needed: (1..=ticks).collect(),
            slides: (1..=ticks).map(|tick| tick < ticks).collect(),
            slide: 1,
        }
    }
}

impl Table {
    /// The rows that hold these addresses.
    pub fn rows_at(&self, addresses: &Range<usize>) -> Range<usize> {
        let row = |address: usize| (address - self.span.offset) / self.span.stride;
        row(addresses.start)..row(addresses.end - 1) + 1
    }

    /// The row and the column of an address.
    pub fn place_of(&self, address: usize) -> (usize, usize) {
        let from_start = address - self.span.offset;
        (from_start / self.span.stride, from_start % self.span.stride)
    }

    /// The addresses that a row is made from. Each range lies in one table.
    pub fn reads(&self, row: usize) -> Vec<Range<usize>> {
        match &self.source {
            Source::Given | Source::Fixed(_) => Vec::new(),
            Source::Copied(origins) => runs(&origins[row * self.span.len..][..self.span.len]).collect(),
            Source::Computed(kind) => kind.reads(row..row + 1),
        }
    }

    /// An address in each run or span that the table is made from.
    pub fn operands(&self) -> Vec<usize> {
        match &self.source {
            Source::Given | Source::Fixed(_) => Vec::new(),
            Source::Copied(origins) => runs(origins).map(|run| run.start).collect(),
            Source::Computed(kind) => kind.inputs().iter().map(|span| span.offset).collect(),
        }
    }

    /// The constants at these addresses, if that is what the table holds.
    pub fn fixed(&self, addresses: Range<usize>) -> Option<&[f32]> {
        let Source::Fixed(numbers) = &self.source else { return None };
        Some(&numbers[addresses.start - self.span.offset..][..addresses.len()])
    }

    /// Whether `rows` rows of `span` are just this table.
    pub fn is(&self, span: Span, rows: usize) -> bool {
        span.range() == self.span.range() && rows == self.rows && (rows == 1 || span == self.span)
    }

    /// How many of the window's ticks the numbers at these addresses wait for.
    pub fn ticks_needed(&self, addresses: &Range<usize>) -> usize {
        self.timing.ticks_needed[self.rows_at(addresses).end - 1]
    }
}

/// The position of the table that holds an address, in a list whose addresses ascend.
pub fn owner(list: &[Table], address: usize) -> usize {
    list.partition_point(|table| table.span.offset <= address) - 1
}
