//! Tardis's `incremental_book_L2`: absolute amounts by price, in groups that share a receive time.

use super::Reader;
use super::symbol_column::SymbolColumn;
use crate::feed::table::Table;
use crate::feed::text::{Clock, Number, TimeUnit};
use crate::feed::{FeedError, Result, Sink};
use crate::{Event, Kind, Side};

#[derive(Clone, Copy, Default)]
struct Symbol {
    has_snapshot: bool,
    /// Whether it has rows in the current group, and whether the last of them was part of a snapshot.
    in_group: bool,
    in_snapshot: bool,
}

struct Tardis {
    table: Table,
    symbol_column: SymbolColumn,
    /// Time, snapshot flag, side, price and amount.
    columns: [usize; 5],
    clock: Clock,
    symbols: Vec<Symbol>,
    group_time_ns: i64,
    /// The symbols that are owed a tick when the group ends.
    group: Vec<u32>,
}

pub fn recognises(table: &Table) -> bool {
    table.find(&["is_snapshot"]).is_some() && table.find(&["side"]).is_some()
}

pub fn open(table: Table) -> Result<Box<dyn Reader>> {
    Ok(Box::new(Tardis {
        columns: table.require_all(["local_timestamp", "is_snapshot", "side", "price", "amount"])?,
        symbol_column: SymbolColumn::find(&table)
            .ok_or_else(|| table.header_error("a column named symbol"))?,
        table,
        clock: Clock::new(Some(TimeUnit::Microseconds)),
        symbols: Vec::new(),
        group_time_ns: 0,
        group: Vec::new(),
    }))
}

impl Tardis {
    fn end_group(&mut self, sink: &mut Sink) {
        for symbol in self.group.drain(..) {
            self.symbols[symbol as usize] = Symbol { has_snapshot: true, ..Symbol::default() };
            sink.events.push(Event::new(Kind::Nothing, symbol, self.group_time_ns));
        }
    }
}

impl Reader for Tardis {
    fn read_record(&mut self, sink: &mut Sink) -> Result<bool> {
        if !self.table.advance()? {
            return Ok(false);
        }
        let [time, snapshot, side, price, amount] = self.columns;
        let time_ns = self.table.time(time, &mut self.clock)?;
        if time_ns != self.group_time_ns {
            self.end_group(sink);
            self.group_time_ns = time_ns;
        }
        let table = &self.table;
        let Some(symbol) = self.symbol_column.slot(table, sink)? else { return Ok(true) };
        let is_snapshot =
            table.word(snapshot, &[("false", false), ("true", true), ("0", false), ("1", true)])?;
        let side = table.word(side, &[("bid", Side::Bid), ("ask", Side::Ask)])?;
        let (price, size) = (table.number(price, Number::price)?, table.number(amount, Number::size)?);

        if symbol as usize >= self.symbols.len() {
            self.symbols.resize(symbol as usize + 1, Symbol::default());
        }
        let state = &mut self.symbols[symbol as usize];
        if !is_snapshot && !state.has_snapshot {
            return Ok(true);
        }
        if is_snapshot && !state.in_snapshot {
            sink.events.push(Event::clear(symbol, time_ns).more());
        }
        if !state.in_group {
            self.group.push(symbol);
        }
        *state = Symbol { has_snapshot: true, in_group: true, in_snapshot: is_snapshot };
        sink.events.push(Event::level(symbol, time_ns, side, price, size).more());
        Ok(true)
    }

    fn is_drained(&self) -> bool {
        self.table.is_drained()
    }

    fn finish(&mut self, sink: &mut Sink) -> Result<()> {
        self.end_group(sink);
        if !self.symbols.is_empty() && !self.symbols.iter().any(|symbol| symbol.has_snapshot) {
            return Err(FeedError::new(
                self.table.name(),
                "expected a snapshot to start the book from, found only updates",
            ));
        }
        Ok(())
    }
}
