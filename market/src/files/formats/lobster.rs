//! LOBSTER: a message file and an orderbook file, row for row.
//!
//! Messages alone cannot rebuild the book, as orders beyond the recorded depth come and go unseen. So the
//! book is copied from the orderbook file, and messages give the time, the trading state, and a report
//! of what happened: a trade, an add or a cancel.

use std::path::Path;

use crate::decode::clock::{Clock, TimeUnit};
use crate::decode::error::{FeedError, Result};
use crate::decode::needs::Contents;
use crate::decode::number::{Expected, Number};
use crate::event::{Event, Kind, Side};
use crate::files::lines::Lines;
use crate::files::opening::{Opener, Opening};
use crate::files::paths::pairs::{HALVES, half_in_name};
use crate::files::purpose::Purpose;
use crate::files::reader::{Gives, Reader};
use crate::files::sink::Sink;
use crate::files::source::Source;
use crate::files::stamp::Stamp;
use crate::files::table::cursor::Table;
use crate::files::table::levels::LevelColumns;
use crate::files::table::names;

pub const OPENER: Opener = Opener::Table { recognises, open };

/// Time, type, order id, size, price and side.
const MESSAGE_COLUMNS: usize = 6;
/// Prices are in ten-thousandths, so this many more decimals make them billionths.
const PRICE_DECIMALS: u32 = 5;
const PRICE_UNIT: i64 = 10_i64.pow(PRICE_DECIMALS);
const ABSENT_PRICE: u64 = 9_999_999_999;
/// The types of message. 6 is an auction, which counts as no trade.
const ADD: i64 = 1;
const PART_CANCEL: i64 = 2;
const DELETE: i64 = 3;
const VISIBLE_TRADE: i64 = 4;
const HIDDEN_TRADE: i64 = 5;
const HALT: i64 = 7;

struct Lobster {
    messages: Table,
    books: Table,
    /// 1 if an index column comes before the messages' own.
    time_column: usize,
    levels: LevelColumns,
    clock: Clock,
    symbol: Option<u32>,
}

/// LOBSTER writes no header, but people add one. Then the name, or the file beside it, must tell.
fn recognises(table: &Table, opening: &Opening) -> bool {
    let has_levels = !matches!(LevelColumns::from_header(table), Ok(None));
    let dated_name = half_in_name(opening.path)
        .is_some_and(|(name, _, at)| name[..at].split('_').any(|part| part.matches('-').count() == 2));
    match () {
        () if matches!(opening.purpose, Purpose::Vectors { .. }) && !opening.has_partner() => false,
        () if table
            .names
            .iter()
            .take(table.width)
            .all(|name| name.bytes().all(|byte| byte.is_ascii_digit())) =>
        {
            table.width >= 4
        }
        () if has_levels => !has_time(table) && (dated_name || opening.has_partner()),
        () => {
            let is_renamed = table.headings.iter().any(|heading| heading.renamed.is_some());
            opening.has_partner()
                || !is_renamed && is_message_width(table) && table.find(&["direction"]).is_some()
        }
    }
}

fn has_time(table: &Table) -> bool {
    [names::TIME, names::DATE]
        .iter()
        .any(|known| table.find_known(known, |column| !table.is_from_folder(column)).is_some())
}

fn is_message_width(table: &Table) -> bool {
    (MESSAGE_COLUMNS..=MESSAGE_COLUMNS + 2).contains(&table.width)
}

/// The column of the time, if the first row is a message: it has a type from 1 to 7 and a side of ±1.
fn message_start(table: &mut Table) -> Result<Option<usize>> {
    if !is_message_width(table) {
        return Ok(None);
    }
    if !table.peek() {
        return table.advance().map(|_| None);
    }
    let whole = |column| table.number(column, |number| Ok(number.whole())).ok().flatten();
    let fits = |&at: &usize| matches!((whole(at + 1), whole(at + 5)), (Some(1..=HALT), Some(-1 | 1)));
    // No book has 6 or 7 columns, so a damaged first message is still reported as a message.
    Ok((0..=table.width - MESSAGE_COLUMNS).find(fits).or((table.width < 8).then_some(0)))
}

fn open(mut first: Table, opening: &mut Opening, sink: &mut Sink) -> Result<Box<dyn Reader>> {
    let path = opening.path;
    let first_start = message_start(&mut first)?;
    let missing = HALVES[usize::from(first_start.is_some())];
    let partner = opening.take_partner().ok_or_else(|| {
        let problem = format!(
            "expected LOBSTER's {missing} file beside this one or named after it, found none \
             (any other table needs a header that names its columns)"
        );
        FeedError::new(first.name(), problem)
    })?;
    let mut second = Table::from_text(Lines::new(Source::open(&partner, &sink.control)?))?;
    let (messages, time_column, books) = match (first_start, message_start(&mut second)?) {
        (Some(time_column), None) => (first, time_column, second),
        (None, Some(time_column)) => (second, time_column, first),
        _ => {
            let problem = format!(
                "expected LOBSTER's {missing} file to go with {}, found {} columns beside its {}",
                first.name(),
                second.width,
                first.width
            );
            return Err(FeedError::new(second.name(), problem));
        }
    };
    let levels = level_columns(&books)?;
    let name = [path, &partner].into_iter().find_map(ticker).unwrap_or_else(|| sink.symbol_of_file(path));
    let symbol =
        sink.output.symbols.slot(name.as_bytes()).map_err(|problem| FeedError::new(books.name(), problem))?;
    sink.output.account.note(format_args!(
        "a LOBSTER pair: time in seconds and trading state from the messages, {} levels from the \
         orderbook, prices in ten-thousandths",
        levels.levels()
    ));
    Ok(Box::new(Lobster {
        messages,
        books,
        time_column,
        levels,
        clock: Clock::new(Some(TimeUnit::Seconds)),
        symbol,
    }))
}

/// The columns are counted: the depth in a file's name is often wrong.
fn level_columns(books: &Table) -> Result<LevelColumns> {
    if let Some(named) = LevelColumns::from_header(books)? {
        return Ok(named);
    }
    let index_columns = books.width % 4;
    if books.width < 4 || index_columns > 1 {
        return Err(FeedError::new(
            books.name(),
            format_args!("expected four columns for each level, found {}", books.width),
        ));
    }
    Ok(LevelColumns::in_book_order(index_columns, books.width / 4))
}

fn ticker(path: &Path) -> Option<String> {
    let (_, _, at) = half_in_name(path)?;
    let ticker = path.file_name()?.to_str()?[..at].split('_').next()?;
    (!ticker.is_empty()).then(|| ticker.into())
}

fn price(number: Number) -> std::result::Result<Option<i64>, Expected> {
    let units = number.whole().ok_or("a price times 10000, as a whole number")?;
    Ok((units.unsigned_abs() < ABSENT_PRICE).then(|| units * PRICE_UNIT))
}

impl Lobster {
    /// The event that ends the row's tick. It changes no book.
    #[inline]
    fn read_message(&mut self, symbol: u32) -> Result<Event> {
        let messages = &self.messages;
        let [time, kind, order_id, size, price, side] = std::array::from_fn(|at| self.time_column + at);
        let whole = |column, allowed: fn(&i64) -> bool, expected| {
            messages.number(column, |number| number.whole().filter(allowed).ok_or(expected))
        };
        let time_ns = messages.time(time, &mut self.clock)?;
        let kind = whole(kind, |kind| (ADD..=HALT).contains(kind), "a message type from 1 to 7")?;
        messages.number(order_id, |_| Ok(()))?;
        let size = messages.number(size, Number::size)?;
        let written_price = messages.number(price, Ok)?;
        let resting_side = match whole(side, |side| (-1..=1).contains(side), "a side of 1 or -1")? {
            0 => None,
            sign => Some(if sign > 0 { Side::Bid } else { Side::Ask }),
        };
        let base = Event::new(Kind::Nothing, symbol, time_ns);
        if kind == HALT {
            return match written_price.whole() {
                // 0 resumes quoting, but not trading.
                Some(-1 | 0) => Ok(Event { kind: Kind::Halt, ..base }),
                Some(1) => Ok(Event { kind: Kind::Resume, ..base }),
                _ => Err(messages.cell_error(price, "a trading state of -1, 0 or 1")),
            };
        }
        let billionths = written_price.rounded(PRICE_DECIMALS as i32);
        let price = billionths.ok_or_else(|| messages.cell_error(price, "a price times 10000"))?;
        Ok(match (kind, resting_side) {
            (VISIBLE_TRADE | HIDDEN_TRADE, _) => {
                Event::trade(symbol, time_ns, resting_side.map(Side::opposite), price, size)
            }
            (ADD, Some(side)) => Event { kind: Kind::Added, side, price, size, ..base },
            (PART_CANCEL | DELETE, Some(side)) => Event { kind: Kind::Cancelled, side, price, size, ..base },
            _ => base,
        })
    }

    /// Moves both files to their next row, if they have one.
    #[inline]
    fn advance(&mut self) -> Result<bool> {
        let has_message = self.messages.advance()?;
        if self.books.advance()? == has_message {
            return Ok(has_message);
        }
        let (longer, shorter) =
            if has_message { (&self.messages, &self.books) } else { (&self.books, &self.messages) };
        Err(longer.error(format_args!("expected as many rows as in {}, found more", shorter.name())))
    }
}

impl Reader for Lobster {
    fn read_record(&mut self, sink: &mut Sink) -> Result<bool> {
        let Some(symbol) = self.symbol else { return Ok(false) };
        if !self.advance()? {
            return Ok(false);
        }
        let base = self.read_message(symbol)?;
        let time_ns = base.time_ns;
        sink.output.events.push(Event::clear(symbol, time_ns).more());
        self.levels.read(
            &self.books,
            Event::new(Kind::Level, symbol, time_ns),
            &mut sink.output.events,
            price,
        )?;
        sink.output.events.push(base);
        Ok(true)
    }

    fn skim(&mut self) -> Result<Option<Stamp>> {
        if !self.advance()? {
            return Ok(None);
        }
        let time_ns = self.messages.time(self.time_column, &mut self.clock).ok();
        Ok(Some(Stamp::of_rows(time_ns, &[&self.messages, &self.books])))
    }

    fn finish(&mut self, sink: &mut Sink) -> Result<()> {
        self.books.note_possible_cut(&mut sink.output.account);
        Ok(())
    }

    fn is_drained(&self) -> bool {
        self.messages.is_drained() || self.books.is_drained()
    }

    fn gives(&self) -> Gives {
        Gives::Books(Contents { order_counts: false, ..Contents::ALL })
    }

    fn levels(&self) -> Option<usize> {
        Some(self.levels.levels())
    }
}
