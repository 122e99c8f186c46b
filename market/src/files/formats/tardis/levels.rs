//! Tardis's `incremental_book_L2`: absolute amounts by price, in groups that share a receive time.

use crate::decode::clock::{Clock, TimeUnit};
use crate::decode::error::{FeedError, Result};
use crate::decode::levels::{WITHOUT_SNAPSHOT, by_slot, resumes_after_silence};
use crate::decode::needs::Contents;
use crate::decode::number::Number;
use crate::decode::output::Output;
use crate::event::{Event, Kind, Side};
use crate::files::carried::Unfinished;
use crate::files::reader::{Gives, Reader};
use crate::files::sink::Sink;
use crate::files::stamp::Stamp;
use crate::files::symbol_column::SymbolColumn;
use crate::files::table::cells::TRUTH_WORDS;
use crate::files::table::cursor::Table;
use crate::new_day::is_new_day;

#[derive(Clone, Copy, Default)]
struct Symbol {
    /// The time of the last group that had rows of it, from its first snapshot on.
    last_ns: Option<i64>,
    /// Whether it has rows in the current group, and whether the last of them was part of a snapshot.
    in_group: bool,
    in_snapshot: bool,
}

impl Symbol {
    /// Whether an update at this time has a book to change. Tardis restates every book each day.
    #[inline]
    fn has_book_at(self, time_ns: i64) -> bool {
        self.last_ns
            .is_some_and(|last_ns| !resumes_after_silence(last_ns, time_ns) && !is_new_day(last_ns, time_ns))
    }
}

/// The state that runs on from one file to the next, even in the middle of a group.
#[derive(Default)]
struct Groups {
    symbols: Vec<Symbol>,
    time_ns: i64,
    /// The symbols that are owed a tick when the group ends.
    members: Vec<u32>,
}

impl Groups {
    fn end_group(&mut self, output: &mut Output) {
        for symbol in self.members.drain(..) {
            self.symbols[symbol as usize] = Symbol { last_ns: Some(self.time_ns), ..Symbol::default() };
            output.events.push(Event::new(Kind::Nothing, symbol, self.time_ns));
        }
    }
}

impl Unfinished for Groups {
    fn end_recording(&mut self, _file: &str, output: &mut Output) -> Result<()> {
        self.end_group(output);
        Ok(())
    }
}

struct Tardis {
    table: Table,
    symbol_column: SymbolColumn,
    /// Time, snapshot flag, side, price and amount.
    columns: [usize; 5],
    clock: Clock,
    groups: Groups,
    any_without_book: bool,
}

pub fn open_levels(table: Table, sink: &mut Sink) -> Result<Box<dyn Reader>> {
    Ok(Box::new(Tardis {
        columns: table.require_all(["local_timestamp", "is_snapshot", "side", "price", "amount"])?,
        symbol_column: SymbolColumn::require(&table)?,
        table,
        clock: Clock::new(Some(TimeUnit::Microseconds)),
        groups: sink.carried.take(),
        any_without_book: false,
    }))
}

impl Reader for Tardis {
    fn read_record(&mut self, sink: &mut Sink) -> Result<bool> {
        if !self.table.advance()? {
            return Ok(false);
        }
        let Self { table, groups, .. } = self;
        let [time, snapshot, side, price, amount] = self.columns;
        let time_ns = table.time(time, &mut self.clock)?;
        if time_ns != groups.time_ns {
            groups.end_group(&mut sink.output);
            groups.time_ns = time_ns;
        }
        let Some(symbol) = self.symbol_column.slot(table, sink)? else { return Ok(true) };
        let is_snapshot = table.word(snapshot, TRUTH_WORDS)?;
        let side = table.word(side, &[("bid", Side::Bid), ("ask", Side::Ask)])?;
        let price = table.number(price, Number::price)?;
        let size = table.number(amount, Number::size)?;

        let state = by_slot(&mut groups.symbols, symbol as usize);
        if !is_snapshot && !state.in_group && !state.has_book_at(time_ns) {
            state.last_ns = None;
            self.any_without_book = true;
            sink.output.pass_over_messages(1, WITHOUT_SNAPSHOT, symbol);
            return Ok(true);
        }
        if is_snapshot && !state.in_snapshot {
            sink.output.events.push(Event::clear(symbol, time_ns).more());
        }
        if !state.in_group {
            groups.members.push(symbol);
        }
        state.in_group = true;
        state.in_snapshot = is_snapshot;
        sink.output.events.push(Event::level(symbol, time_ns, side, price, size).more());
        Ok(true)
    }

    fn skim(&mut self) -> Result<Option<Stamp>> {
        if !self.table.advance()? {
            return Ok(None);
        }
        let time_ns = self.table.time(self.columns[0], &mut self.clock)?;
        Ok(Some(Stamp::of_rows(Some(time_ns), &[&self.table])))
    }

    fn is_drained(&self) -> bool {
        self.table.is_drained()
    }

    fn gives(&self) -> Gives {
        Gives::Books(Contents { order_flow: true, ..Contents::NONE })
    }

    fn finish(&mut self, sink: &mut Sink) -> Result<()> {
        if self.any_without_book {
            let problem = "expected a snapshot to start the book from, found only updates";
            sink.output.account.explain_emptiness(FeedError::new(self.table.name(), problem));
        }
        sink.carried.put(&mut self.groups, self.table.name());
        Ok(())
    }
}
