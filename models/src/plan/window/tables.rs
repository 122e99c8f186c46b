//! The results of a window's operations, as tables of rows laid end to end in one range of addresses.

use super::motion::Motion;
use crate::error::require;
use crate::plan::{ALIGN, General, Kind, Shards, Span};
use std::collections::HashMap;
use std::ops::Range;

/// The numbers in one result, and in all of them together.
const MAX_NUMBERS: usize = 1 << 25;
const MAX_TOTAL: usize = 1 << 28;

/// The tables that every window starts with: the newest tick, and the last T.
pub const TICK: usize = 0;
pub const TICKS: usize = 1;

/// One number of the graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Cell {
    At(u32),
    /// The bits of a constant.
    Number(u32),
}

impl Cell {
    pub fn at(address: usize) -> Self {
        Self::At(address as u32)
    }

    pub fn of(number: f64) -> Self {
        Self::Number((number as f32).to_bits())
    }

    pub fn address(self) -> Option<usize> {
        if let Self::At(address) = self { Some(address as usize) } else { None }
    }

    pub fn number(self) -> Option<f32> {
        if let Self::Number(bits) = self { Some(f32::from_bits(bits)) } else { None }
    }
}

pub struct Table {
    pub span: Span,
    pub rows: usize,
    pub source: Source,
    pub motion: Motion,
}

pub enum Source {
    Given,
    /// The number at each address, padding included.
    Fixed(Vec<f32>),
    /// Where each number comes from, row by row.
    Copied(Vec<Cell>),
    Computed(Kind),
}

impl Table {
    /// The rows that hold these addresses.
    pub fn rows_at(&self, addresses: &Range<usize>) -> Range<usize> {
        let row = |address: usize| (address - self.span.offset) / self.span.stride;
        row(addresses.start)..row(addresses.end - 1) + 1
    }

    /// The addresses that a row is made from. Each range lies in one table.
    pub fn reads(&self, row: usize) -> Vec<Range<usize>> {
        match &self.source {
            Source::Given | Source::Fixed(_) => Vec::new(),
            Source::Copied(cells) => runs(&cells[row * self.span.len..][..self.span.len]).collect(),
            Source::Computed(kind) => kind.reads(row..row + 1),
        }
    }

    /// Whether `rows` rows of `span` are just this table.
    pub fn is(&self, span: Span, rows: usize) -> bool {
        span.range() == self.span.range() && rows == self.rows && (rows == 1 || span == self.span)
    }
}

/// The stretches of neighbouring addresses among `cells`.
pub fn runs(cells: &[Cell]) -> impl Iterator<Item = Range<usize>> {
    let follows = |a: &Cell, b: &Cell| a.address().is_some_and(|a| b.address() == Some(a + 1));
    cells.chunk_by(follows).filter_map(|run| run[0].address().map(|start| start..start + run.len()))
}

pub fn require_room(numbers: usize) -> Result<(), String> {
    require!(numbers <= MAX_NUMBERS, "expected up to {MAX_NUMBERS} numbers in a result, found {numbers}");
    Ok(())
}

pub fn require_total_room(numbers: usize) -> Result<(), String> {
    require!(
        numbers <= MAX_TOTAL,
        "expected up to {MAX_TOTAL} numbers in all of a window's results, found more"
    );
    Ok(())
}

pub struct Tables {
    pub list: Vec<Table>,
    copies: HashMap<(usize, Vec<Cell>), Span>,
}

impl Tables {
    /// Also returns the cells of the graph's input.
    pub fn new(ticks: usize, inputs: usize, statics: usize) -> Result<(Self, Vec<Cell>), String> {
        let mut tables = Self { list: Vec::new(), copies: HashMap::new() };
        let tick = tables.place(1, inputs, Source::Given, Motion::newest(ticks))?;
        let copy = |start: usize, len: usize| {
            let (inputs, sources) =
                (vec![Span { stride: 0, ..tick }], (start..start + len).map(|at| (0, at)));
            Source::Computed(Kind::General(General::Gather {
                inputs,
                sources: Shards::shared(sources.collect()),
            }))
        };
        let moving = inputs - statics;
        let window = tables.place(ticks, moving, copy(0, moving), Motion::window(ticks))?;
        let steady = match statics {
            0 => 0..0,
            _ => tables.place(1, statics, copy(moving, statics), Motion::steady(1))?.range(),
        };
        let cells = (0..ticks).flat_map(|row| window.after(row).range().chain(steady.clone()));
        Ok((tables, cells.map(Cell::at).collect()))
    }

    /// The position in the list of the table that holds an address.
    pub fn owner(&self, address: usize) -> usize {
        self.list.partition_point(|table| table.span.offset <= address) - 1
    }

    pub fn at(&self, address: usize) -> &Table {
        &self.list[self.owner(address)]
    }

    pub fn compute(&mut self, rows: usize, width: usize, kind: Kind) -> Result<Span, String> {
        self.add(rows, width, Source::Computed(kind))
    }

    /// Rows of `width` that hold `cells`: where they already are, if they lie evenly there.
    pub fn operand(&mut self, cells: &[Cell], width: usize) -> Result<Span, String> {
        if let Some(span) = self.find(cells, width) {
            return Ok(span);
        }
        if let Some(numbers) = cells.iter().map(|cell| cell.number()).collect::<Option<Vec<_>>>() {
            return self.fix(&numbers, width);
        }
        let key = (width, cells.to_vec());
        if let Some(&span) = self.copies.get(&key) {
            return Ok(span);
        }
        let placed = self.place_numbers(cells)?;
        let span = self.add(cells.len() / width, width, Source::Copied(placed))?;
        self.copies.insert(key, span);
        Ok(span)
    }

    pub fn find(&self, cells: &[Cell], width: usize) -> Option<Span> {
        let (offset, last) = (cells[0].address()?, cells[cells.len() - 1].address()?);
        let stride = cells.get(width).map_or(Some(0), |next| next.address()?.checked_sub(offset))?;
        let span = Span { offset, len: width, stride };
        let addresses = (0..cells.len() / width).flat_map(|row| span.after(row).range());
        let is_even = addresses.zip(cells).all(|(address, cell)| cell.address() == Some(address));
        (is_even && self.owner(offset) == self.owner(last)).then_some(span)
    }

    /// Constant rows, stored once if they are all the same.
    pub fn fix(&mut self, numbers: &[f32], width: usize) -> Result<Span, String> {
        let repeats = numbers.iter().zip(&numbers[width..]).all(|(a, b)| a.to_bits() == b.to_bits());
        let numbers = if repeats { &numbers[..width] } else { numbers };
        let padding = std::iter::repeat_n(&0.0, width.next_multiple_of(ALIGN) - width);
        let padded = numbers.chunks(width).flat_map(|row| row.iter().chain(padding.clone()));
        let span = self.add(numbers.len() / width, width, Source::Fixed(padded.copied().collect()))?;
        Ok(Span { stride: if repeats { 0 } else { span.stride }, ..span })
    }

    /// The constants at these addresses, if that is what they hold.
    pub fn fixed(&self, addresses: Range<usize>) -> Option<&[f32]> {
        let table = self.at(addresses.start);
        let Source::Fixed(numbers) = &table.source else { return None };
        Some(&numbers[addresses.start - table.span.offset..][..addresses.len()])
    }

    /// Gives the constants among `cells` addresses, so that they can be copied like the rest.
    fn place_numbers(&mut self, cells: &[Cell]) -> Result<Vec<Cell>, String> {
        let (mut numbers, mut columns) = (Vec::new(), HashMap::new());
        for (cell, number) in cells.iter().filter_map(|&cell| Some((cell, cell.number()?))) {
            columns.entry(cell).or_insert_with(|| {
                numbers.push(number);
                numbers.len() - 1
            });
        }
        let start = if numbers.is_empty() { 0 } else { self.fix(&numbers, numbers.len())?.offset };
        Ok(cells
            .iter()
            .map(|cell| cell.number().map_or(*cell, |_| Cell::at(start + columns[cell])))
            .collect())
    }

    fn add(&mut self, rows: usize, width: usize, source: Source) -> Result<Span, String> {
        let span = self.place(rows, width, source, Motion::steady(0))?;
        let last = self.list.len() - 1;
        self.list[last].motion = Motion::of(self, &self.list[last]);
        Ok(span)
    }

    fn place(&mut self, rows: usize, width: usize, source: Source, motion: Motion) -> Result<Span, String> {
        // The gap keeps a run of addresses from reaching into the next table.
        let offset = self.list.last().map_or(0, |last| last.span.after(last.rows).offset + ALIGN);
        let span = Span { offset, len: width, stride: width.next_multiple_of(ALIGN) };
        require_total_room(span.after(rows).offset)?;
        self.list.push(Table { span, rows, source, motion });
        Ok(span)
    }
}
