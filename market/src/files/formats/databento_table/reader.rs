//! Databento's records as a table: its CSV export, or a data frame saved as Parquet.

use super::prices::{Prices, Unit};
use crate::decode::clock::{Clock, TimeUnit};
use crate::decode::databento::instruments::{FileRules, Instruments};
use crate::decode::databento::record::{
    ALL_VENUES, BookType, Detail, Header, LAST, LevelsRecord, OrderRecord, SCHEMAS,
};
use crate::decode::databento::symbology::InstrumentNames;
use crate::decode::error::{Decoded, FeedError, Result};
use crate::decode::needs::Contents;
use crate::decode::number::{Expected, Number};
use crate::event::{Event, Kind};
use crate::files::opening::{Opener, Opening};
use crate::files::reader::{Gives, Reader};
use crate::files::sink::Sink;
use crate::files::stamp::Stamp;
use crate::files::table::cursor::Table;
use crate::files::table::levels::LevelColumns;

pub const OPENER: Opener = Opener::Table { recognises, open };

/// How many rows may wait for a price that shows the unit.
const MAX_HELD_ROWS: usize = 10_000;

enum Schema {
    /// The columns of the action, side, price, size and order id.
    Orders([usize; 5]),
    Levels(LevelColumns),
}

/// What a row holds besides its header.
#[derive(Clone, Copy)]
enum Body {
    Order(OrderRecord),
    EmptySnapshot,
    /// The levels themselves are kept apart, so that their buffer can be used again.
    Levels(LevelsRecord),
}

/// A row that waits until the unit of prices is known.
struct Held {
    header: Header,
    body: Body,
    levels: Vec<Event>,
    name: Option<Vec<u8>>,
}

struct Columns {
    time: usize,
    instrument: usize,
    flags: usize,
    venue_time: Option<usize>,
    record_type: Option<usize>,
    publisher: Option<usize>,
    symbol: Option<usize>,
    /// The levels name their venues, as only those of a consolidated book do.
    has_level_venues: bool,
    /// In a table of levels: the action, side, price and size of what changed them.
    cause: Option<[usize; 4]>,
}

struct DatabentoCsv {
    table: Table,
    schema: Schema,
    columns: Columns,
    clock: Clock,
    last_time_ns: i64,
    prices: Prices,
    held: Vec<Held>,
    instruments: Instruments,
}

/// With levels but without the flags, it is a plain table that has kept Databento's names.
fn recognises(table: &Table, _: &Opening) -> bool {
    let has = |name| table.find(&[name]).is_some();
    has("instrument_id")
        && (has("rtype") || has("action") && has("flags"))
        && (!has("bid_px_00") || has("flags"))
}

fn open(table: Table, opening: &mut Opening, sink: &mut Sink) -> Result<Box<dyn Reader>> {
    let needs = opening.purpose.needs();
    let find = |name| table.find(&[name]);
    let schema = match LevelColumns::from_header(&table)? {
        Some(levels) => Schema::Levels(levels.with_order_counts(&table, needs)),
        None if find("order_id").is_some() => {
            Schema::Orders(table.require_all(["action", "side", "price", "size", "order_id"])?)
        }
        None if find("depth").is_some() => {
            return Err(FeedError::new(table.name(), format_args!("expected {SCHEMAS}, found trades")));
        }
        None => return Err(table.header_error(SCHEMAS)),
    };
    let lacks_receive_times = find("ts_recv").is_none() && find("ts_event").is_some();
    let time = if lacks_receive_times { "ts_event" } else { "ts_recv" };
    let [time, instrument, flags] = table.require_all([time, "instrument_id", "flags"])?;
    let columns = Columns {
        time,
        instrument,
        flags,
        venue_time: find("ts_event"),
        record_type: find("rtype"),
        publisher: find("publisher_id"),
        symbol: find("symbol"),
        has_level_venues: find("bid_pb_00").is_some(),
        cause: table.require_all(["action", "side", "price", "size"]).ok(),
    };
    let mut instruments: Instruments = sink.carried.take();
    instruments.start_file(FileRules { has_one_schema: true, lacks_receive_times, needs });
    Ok(Box::new(DatabentoCsv {
        table,
        schema,
        columns,
        clock: Clock::new(Some(TimeUnit::Nanoseconds)),
        last_time_ns: 0,
        prices: Prices::default(),
        held: Vec::new(),
        instruments,
    }))
}

#[inline(always)]
fn bounded<T: TryFrom<u64>>(number: Number) -> std::result::Result<T, Expected> {
    number.id()?.try_into().map_err(|_| "a smaller number")
}

/// The largest integer, or no value at all, stands for a time that is not defined.
#[inline(always)]
fn optional_time(table: &Table, column: usize, clock: &mut Clock) -> Result<Option<i64>> {
    table.time(column, clock).map(Some).or_else(|error| match table.text(column) {
        b"" | b"NaT" | b"18446744073709551615" => Ok(None),
        _ => Err(error),
    })
}

/// An order's record, but for its id.
#[inline(always)]
fn read_change(
    table: &Table,
    [action, side, price, size]: [usize; 4],
    prices: &mut Prices,
) -> Result<OrderRecord> {
    let letter = |column, letters: &str| match *table.text(column) {
        [letter] if letters.bytes().any(|known| known == letter.to_ascii_uppercase()) => {
            Ok(letter.to_ascii_uppercase())
        }
        _ => Err(table.cell_error(column, format_args!("one of the letters {letters}"))),
    };
    Ok(OrderRecord {
        action: letter(action, "ACMRTFN")?,
        side: letter(side, "ABN")?,
        price: table.optional_number(price, |number| prices.read(number))?.flatten(),
        size: table.number(size, Number::size)?,
        order_id: 0,
    })
}

impl DatabentoCsv {
    #[inline(always)]
    fn parse_row(&mut self) -> Result<(Header, Body)> {
        let Self { table, columns, clock, prices, .. } = self;
        let received_ns = optional_time(table, columns.time, clock)?;
        let mut venue_time =
            || columns.venue_time.map_or(Ok(None), |column| optional_time(table, column, clock));
        self.last_time_ns = match received_ns {
            Some(time_ns) => time_ns,
            None => {
                venue_time()?.ok_or_else(|| table.cell_error(columns.time, "a time"))?.max(self.last_time_ns)
            }
        };
        let mut header = Header {
            time_ns: self.last_time_ns,
            publisher: columns.publisher.map_or(Ok(0), |column| table.number(column, bounded))?,
            instrument: table.number(columns.instrument, bounded)?,
            flags: table.number(columns.flags, bounded)?,
        };
        let Schema::Orders([action, side, price, size, order_id]) = self.schema else {
            let record_type = columns.record_type.and_then(|column| table.number(column, bounded).ok());
            let known = record_type.and_then(BookType::of).filter(|known| known.detail != Detail::Orders);
            let book_type = known.unwrap_or(BookType { detail: Detail::Top, ..BookType::ORDERS });
            if columns.has_level_venues || book_type.is_consolidated {
                header.publisher = ALL_VENUES;
            }
            let venue_ns = venue_time()?.unwrap_or(header.time_ns);
            let cause = columns.cause.filter(|_| book_type.contents.trades);
            let cause = cause.map(|cause| read_change(table, cause, prices)).transpose()?;
            return Ok((header, Body::Levels(LevelsRecord { book_type, venue_ns, cause })));
        };
        let change = read_change(table, [action, side, price, size], prices)?;
        let record = OrderRecord { order_id: table.number(order_id, Number::id)?, ..change };
        let is_empty_snapshot = received_ns.is_none() && record.action == b'R' && header.flags & LAST != 0;
        Ok((header, if is_empty_snapshot { Body::EmptySnapshot } else { Body::Order(record) }))
    }

    /// Looks at a row for the unit of prices. True if the row has to wait for a later one to show it.
    #[cold]
    fn hold_row(&mut self, sink: &mut Sink) -> Result<bool> {
        let (header, body) = self.parse_row()?;
        let mut levels = Vec::new();
        if let Schema::Levels(columns) = &self.schema {
            let base = Event::new(Kind::Nothing, 0, header.time_ns);
            // A first reading may mix the units within the row, and is only for what it shows of them.
            _ = columns.read(&self.table, base, &mut levels, |number| self.prices.read(number));
            if self.prices.unit.is_none() {
                levels.clear();
                columns.read(&self.table, base, &mut levels, |number| self.prices.read(number))?;
            }
        }
        if self.prices.unit.is_none() && self.held.len() == MAX_HELD_ROWS {
            self.prices.conclude().map_err(|problem| self.table.error(problem))?;
        }
        let must_wait = self.prices.unit.is_none() && self.prices.largest_unsure > 0;
        if must_wait {
            self.held.push(Held { header, body, levels, name: symbol_of(&self.table, &self.columns) });
        } else {
            self.release_held(sink).map_err(|problem| self.table.error(problem))?;
        }
        Ok(must_wait)
    }

    fn release_held(&mut self, sink: &mut Sink) -> Decoded<()> {
        match self.prices.unit {
            Some(Unit::Currency) => sink.output.account.note("Databento's prices are read as currency units"),
            Some(Unit::Billionths) => sink.output.account.note("Databento's prices are read as billionths"),
            None => {}
        }
        for Held { header, mut body, levels, name } in self.held.drain(..) {
            if let Body::Order(record) | Body::Levels(LevelsRecord { cause: Some(record), .. }) = &mut body {
                record.price = record.price.map(|price| self.prices.convert(price));
            }
            if let Some(end) = start_row(&mut self.instruments, header, body, |_| name, sink)? {
                let converted = |level: Event| Event {
                    symbol: end.symbol,
                    price: self.prices.convert(level.price),
                    ..level
                };
                sink.output.events.extend(levels.into_iter().map(converted).chain([end]));
            }
        }
        Ok(())
    }
}

fn symbol_of(table: &Table, columns: &Columns) -> Option<Vec<u8>> {
    columns.symbol.map(|column| table.text(column).to_vec()).filter(|name| !name.is_empty())
}

/// Adds a row's events. For one that carries levels, gives the event that must follow them.
#[inline(always)]
fn start_row(
    instruments: &mut Instruments,
    header: Header,
    body: Body,
    name: impl FnOnce(&InstrumentNames) -> Option<Vec<u8>>,
    sink: &mut Sink,
) -> Decoded<Option<Event>> {
    match body {
        Body::Order(record) => instruments.order(header, record, name, &mut sink.output)?,
        Body::EmptySnapshot => instruments.empty_snapshot(header),
        Body::Levels(record) => return instruments.start_levels(header, record, name, &mut sink.output),
    }
    Ok(None)
}

impl Reader for DatabentoCsv {
    fn read_record(&mut self, sink: &mut Sink) -> Result<bool> {
        if !self.table.advance()? {
            return Ok(false);
        }
        if self.prices.unit.is_none() && self.hold_row(sink)? {
            return Ok(true);
        }
        let (header, body) = self.parse_row()?;
        let Self { table, columns, prices, .. } = self;
        let end = start_row(&mut self.instruments, header, body, |_| symbol_of(table, columns), sink);
        if let (Some(end), Schema::Levels(levels)) =
            (end.map_err(|problem| table.error(problem))?, &self.schema)
        {
            levels.read(
                table,
                Event::new(Kind::Level, end.symbol, end.time_ns),
                &mut sink.output.events,
                |number| prices.read(number),
            )?;
            sink.output.events.push(end);
        }
        Ok(true)
    }

    fn skim(&mut self) -> Result<Option<Stamp>> {
        if !self.table.advance()? {
            return Ok(None);
        }
        let time_ns = optional_time(&self.table, self.columns.time, &mut self.clock)?;
        Ok(Some(Stamp::of_rows(time_ns, &[&self.table])))
    }

    fn is_drained(&self) -> bool {
        self.table.is_drained()
    }

    fn finish(&mut self, sink: &mut Sink) -> Result<()> {
        if !self.held.is_empty() {
            let released = self.prices.conclude().and_then(|()| self.release_held(sink));
            released.map_err(|problem| FeedError::new(self.table.name(), problem))?;
        }
        self.instruments.finish_file(self.table.name(), &mut sink.output.account);
        sink.carried.put(&mut self.instruments, self.table.name());
        Ok(())
    }

    fn gives(&self) -> Gives {
        let Schema::Levels(levels) = &self.schema else { return Gives::Books(Contents::ALL) };
        let has_cause = self.columns.cause.is_some();
        Gives::Books(Contents {
            trades: has_cause,
            order_counts: levels.has_order_counts(),
            order_flow: has_cause,
        })
    }

    fn levels(&self) -> Option<usize> {
        if let Schema::Levels(levels) = &self.schema { Some(levels.levels()) } else { None }
    }
}
