//! All the tables of a window, laid end to end in one range of addresses.

use super::origin::{Origin, numbers, runs};
use super::sliding;
use super::table::{Source, Table, Timing, owner};
use crate::error::require;
use crate::graph::Binary;
use crate::plan::program::ALIGN;
use crate::plan::stage::{Elementwise, General, Kind, Shards, Span};
use std::collections::HashMap;
use std::ops::Range;

/// The numbers in one result, and in all of them together.
const MAX_NUMBERS: usize = 1 << 25;
const MAX_TOTAL: usize = 1 << 28;

/// The tables that every window starts with: the newest tick, and the last T.
pub const TICK: usize = 0;
pub const TICKS: usize = 1;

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
    /// By their width and what they hold, so that no copy is made twice.
    copies: HashMap<(usize, Vec<Origin>), Span>,
}

impl Tables {
    /// Also returns the origins of the graph's input.
    pub fn new(ticks: usize, inputs: usize, statics: usize) -> Result<(Self, Vec<Origin>), String> {
        let mut tables = Self { list: Vec::new(), copies: HashMap::new() };
        let tick = tables.place(1, inputs, Source::Given, Timing::newest(ticks))?;
        let copy = |columns: Range<usize>| {
            Source::Computed(Kind::General(General::Gather {
                inputs: vec![Span { stride: 0, ..tick }],
                sources: Shards::shared(columns.map(|column| (0, column)).collect()),
            }))
        };
        let moving = inputs - statics;
        let window = tables.place(ticks, moving, copy(0..moving), Timing::window(ticks))?;
        let steady = match statics {
            0 => 0..0,
            _ => tables.place(1, statics, copy(moving..inputs), Timing::steady(1))?.range(),
        };
        let addresses = (0..ticks).flat_map(|row| window.after(row).range().chain(steady.clone()));
        Ok((tables, addresses.map(Origin::at).collect()))
    }

    /// The position in the list of the table that holds an address.
    pub fn owner(&self, address: usize) -> usize {
        owner(&self.list, address)
    }

    pub fn at(&self, address: usize) -> &Table {
        &self.list[self.owner(address)]
    }

    /// How many of the window's ticks these numbers wait for.
    pub fn ticks_needed(&self, origins: &[Origin]) -> usize {
        sliding::ticks_needed(&self.list, runs(origins))
    }

    /// The constants at these addresses, if that is what they hold.
    pub fn fixed(&self, addresses: Range<usize>) -> Option<&[f32]> {
        self.at(addresses.start).fixed(addresses)
    }

    pub fn compute(&mut self, rows: usize, width: usize, kind: Kind) -> Result<Span, String> {
        self.add(rows, width, Source::Computed(kind))
    }

    /// Rows of `width` that hold `origins`: where they already are, if they lie evenly there.
    pub fn operand(&mut self, origins: &[Origin], width: usize) -> Result<Span, String> {
        if let Some(span) = self.find(origins, width) {
            return Ok(span);
        }
        if let Some(numbers) = numbers(origins) {
            return self.fix(&numbers, width);
        }
        let key = (width, origins.to_vec());
        if let Some(&span) = self.copies.get(&key) {
            return Ok(span);
        }
        let placed = self.place_numbers(origins)?;
        let span = self.add(origins.len() / width, width, Source::Copied(placed))?;
        self.copies.insert(key, span);
        Ok(span)
    }

    /// The span whose rows of `width` are `origins`, if they lie evenly in one table.
    pub fn find(&self, origins: &[Origin], width: usize) -> Option<Span> {
        let offset = origins[0].address()?;
        let last = origins[origins.len() - 1].address()?;
        let stride = origins.get(width).map_or(Some(0), |next| next.address()?.checked_sub(offset))?;
        let span = Span { offset, len: width, stride };
        let addresses = (0..origins.len() / width).flat_map(|row| span.after(row).range());
        let is_even = addresses.zip(origins).all(|(address, origin)| origin.address() == Some(address));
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

    /// Gives the constants among `origins` addresses, so that they can be copied like the rest.
    fn place_numbers(&mut self, origins: &[Origin]) -> Result<Vec<Origin>, String> {
        let mut numbers = Vec::new();
        let mut columns = HashMap::new();
        for (origin, number) in origins.iter().filter_map(|&origin| Some((origin, origin.number()?))) {
            columns.entry(origin).or_insert_with(|| {
                numbers.push(number);
                numbers.len() - 1
            });
        }
        let start = if numbers.is_empty() { 0 } else { self.fix(&numbers, numbers.len())?.offset };
        let placed = |origin: &Origin| match origin {
            Origin::At(_) => *origin,
            Origin::Number(_) => Origin::at(start + columns[origin]),
        };
        Ok(origins.iter().map(placed).collect())
    }

    fn add(&mut self, rows: usize, width: usize, source: Source) -> Result<Span, String> {
        let span = self.place(rows, width, source, Timing::steady(0))?;
        let (table, earlier) = self.list.split_last_mut().expect("it was just placed");
        table.timing = sliding::timing(earlier, table);
        table.is_rounded = is_rounded(earlier, table);
        Ok(span)
    }

    fn place(&mut self, rows: usize, width: usize, source: Source, timing: Timing) -> Result<Span, String> {
        // The gap keeps a run of addresses from reaching into the next table.
        let offset = self.list.last().map_or(0, |last| last.span.after(last.rows).offset + ALIGN);
        let span = Span { offset, len: width, stride: width.next_multiple_of(ALIGN) };
        require_total_room(span.after(rows).offset)?;
        self.list.push(Table { span, rows, source, timing, is_rounded: false });
        Ok(span)
    }
}

fn is_rounded(earlier: &[Table], table: &Table) -> bool {
    let operands = || table.operands().into_iter().map(|address| earlier[owner(earlier, address)].is_rounded);
    match &table.source {
        Source::Computed(Kind::Linear(linear)) => linear.weights.of(0).takes_folding(),
        Source::Computed(Kind::General(General::Softmax { .. })) => true,
        Source::Computed(
            Kind::General(General::Matmul { .. })
            | Kind::Elementwise(Elementwise::Binary { function: Binary::Add | Binary::Mul, .. }),
        ) => operands().any(|is_rounded| is_rounded),
        Source::Copied(_) => operands().all(|is_rounded| is_rounded),
        _ => false,
    }
}
