//! Databento's CSV export, with raw or pretty prices and times.

use super::Reader;
use super::databento::{Header, Instruments, OrderRecord, SCHEMAS};
use crate::feed::table::{LevelColumns, Table};
use crate::feed::text::{Clock, Expected, Number, TimeUnit};
use crate::feed::{FeedError, Result, Sink};

enum Schema {
    /// The columns of the action, side, price, size and order id.
    Orders([usize; 5]),
    Levels(LevelColumns),
}

/// How a file writes its prices, which the first one that is not zero settles.
struct Prices {
    /// In billionths, and not in currency units.
    raw: Option<bool>,
    times_are_raw: bool,
}

impl Prices {
    #[inline]
    fn read(&mut self, number: Number) -> std::result::Result<Option<i64>, Expected> {
        // The undefined price is the largest integer, which a float rounds up.
        if number.float() >= 9.22e18 {
            return Ok(None);
        }
        if self.raw.is_none() {
            self.raw = match number.whole().map(i64::unsigned_abs) {
                Some(0) => return Ok(Some(0)),
                _ if number.has_decimals(9) => Some(false),
                None | Some(..1_000) => Some(false),
                Some(10_000_000..) => Some(true),
                // A spreadsheet has dropped the decimals of a high price, or a raw price is under a cent.
                Some(_) => Some(self.times_are_raw),
            };
        }
        match self.raw {
            Some(true) => number
                .unabridged()?
                .whole()
                .ok_or("a whole number of billionths, as the prices before it")
                .map(Some),
            _ => number.price().map(Some),
        }
    }
}

struct DatabentoCsv {
    table: Table,
    schema: Schema,
    /// The columns of the time, instrument and flags.
    columns: [usize; 3],
    venue_time_column: Option<usize>,
    publisher_column: Option<usize>,
    symbol_column: Option<usize>,
    clock: Clock,
    prices: Prices,
    instruments: Instruments,
}

/// With levels but without the flags, it is a plain table that has kept Databento's names.
pub fn recognises(table: &Table) -> bool {
    let has = |name| table.find(&[name]).is_some();
    has("instrument_id")
        && (has("rtype") || has("action"))
        && (!has("bid_px_00") || has("flags") && has("action"))
}

pub fn open(table: Table) -> Result<Box<dyn Reader>> {
    let schema = match LevelColumns::from_header(&table)? {
        Some(levels) => Schema::Levels(levels),
        None if table.find(&["order_id"]).is_some() => {
            Schema::Orders(table.require_all(["action", "side", "price", "size", "order_id"])?)
        }
        None if table.find(&["depth"]).is_some() => {
            return Err(FeedError::new(table.name(), format_args!("expected {SCHEMAS}, found trades")));
        }
        None => return Err(table.header_error(SCHEMAS)),
    };
    let time = if table.find(&["ts_recv"]).is_none() && table.find(&["ts_event"]).is_some() {
        "ts_event"
    } else {
        "ts_recv"
    };
    Ok(Box::new(DatabentoCsv {
        schema,
        columns: table.require_all([time, "instrument_id", "flags"])?,
        venue_time_column: table.find(&["ts_event"]),
        publisher_column: table.find(&["publisher_id"]),
        symbol_column: table.find(&["symbol"]),
        table,
        clock: Clock::new(Some(TimeUnit::Nanoseconds)),
        prices: Prices { raw: None, times_are_raw: false },
        instruments: Instruments::default(),
    }))
}

#[inline(always)]
fn bounded<T: TryFrom<u64>>(number: Number) -> std::result::Result<T, Expected> {
    number.id()?.try_into().map_err(|_| "a smaller number")
}

impl Reader for DatabentoCsv {
    fn read_record(&mut self, sink: &mut Sink) -> Result<bool> {
        if !self.table.advance()? {
            return Ok(false);
        }
        let Self { table, prices, columns: [time, instrument, flags], .. } = self;
        let header = Header {
            time_ns: table.time(*time, &mut self.clock)?,
            publisher: self.publisher_column.map_or(Ok(0), |column| table.number(column, bounded))?,
            instrument: table.number(*instrument, bounded)?,
            flags: table.number(*flags, bounded)?,
        };
        if prices.raw.is_none() {
            prices.times_are_raw = table.text(*time).iter().all(u8::is_ascii_digit);
        }
        let name =
            || self.symbol_column.map(|column| table.text(column).to_vec()).filter(|name| !name.is_empty());
        match &self.schema {
            &Schema::Orders([action, side, price, size, order_id]) => {
                let letter = |column, letters: &str| match *table.text(column) {
                    [letter] if letters.bytes().any(|known| known == letter.to_ascii_uppercase()) => {
                        Ok(letter.to_ascii_uppercase())
                    }
                    _ => Err(table.cell_error(column, format_args!("one of the letters {letters}"))),
                };
                let record = OrderRecord {
                    action: letter(action, "ACMRTFN")?,
                    side: letter(side, "ABN")?,
                    price: table.optional_number(price, |number| prices.read(number))?.flatten(),
                    size: table.number(size, Number::size)?,
                    order_id: table.number(order_id, Number::id)?,
                };
                self.instruments.order(header, record, name, sink).map_err(|problem| table.error(problem))?;
            }
            Schema::Levels(levels) => {
                let venue_ns = self
                    .venue_time_column
                    .map_or(Ok(header.time_ns), |column| table.time(column, &mut self.clock))?;
                if let Some(end) = self
                    .instruments
                    .start_levels(header, venue_ns, name, sink)
                    .map_err(|problem| table.error(problem))?
                {
                    levels.read(table, end, &mut sink.events, |number| prices.read(number))?;
                    sink.events.push(end);
                }
            }
        }
        Ok(true)
    }

    fn is_drained(&self) -> bool {
        self.table.is_drained()
    }

    fn finish(&mut self, sink: &mut Sink) -> Result<()> {
        self.instruments.finish(sink).map_err(|problem| FeedError::new(self.table.name(), problem))
    }

    fn levels(&self) -> Option<usize> {
        if let Schema::Levels(levels) = &self.schema { Some(levels.levels()) } else { None }
    }
}
