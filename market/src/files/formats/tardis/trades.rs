//! Tardis's `trades`, which are merged by their receive time into the books of other files.

use crate::decode::clock::{Clock, TimeUnit};
use crate::decode::error::Result;
use crate::decode::number::Number;
use crate::event::{Event, Side};
use crate::files::reader::{Gives, Reader};
use crate::files::sink::Sink;
use crate::files::stamp::Stamp;
use crate::files::symbol_column::SymbolColumn;
use crate::files::table::cursor::Table;

const AGGRESSORS: &[(&str, Option<Side>)] =
    &[("buy", Some(Side::Bid)), ("sell", Some(Side::Ask)), ("unknown", None)];

struct TradesFile {
    table: Table,
    symbol_column: SymbolColumn,
    /// Time, side, price and amount.
    columns: [usize; 4],
    clock: Clock,
}

pub fn open_trades(table: Table) -> Result<Box<dyn Reader>> {
    Ok(Box::new(TradesFile {
        columns: table.require_all(["local_timestamp", "side", "price", "amount"])?,
        symbol_column: SymbolColumn::require(&table)?,
        table,
        clock: Clock::new(Some(TimeUnit::Microseconds)),
    }))
}

impl Reader for TradesFile {
    fn read_record(&mut self, sink: &mut Sink) -> Result<bool> {
        if !self.table.advance()? {
            return Ok(false);
        }
        let table = &self.table;
        let [time, side, price, amount] = self.columns;
        let Some(symbol) = self.symbol_column.slot(table, sink)? else { return Ok(true) };
        let trade = Event::trade(
            symbol,
            table.time(time, &mut self.clock)?,
            table.word(side, AGGRESSORS)?,
            table.number(price, Number::price)?,
            table.number(amount, Number::size)?,
        );
        sink.output.events.push(trade.more());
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
        Gives::Trades
    }

    fn finish(&mut self, sink: &mut Sink) -> Result<()> {
        self.table.note_possible_cut(&mut sink.output.account);
        Ok(())
    }
}
