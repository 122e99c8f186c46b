//! LOBSTER: a message file and an orderbook file, row for row.
//!
//! Messages alone cannot rebuild the book, as orders beyond the recorded depth come and go unseen. So the
//! book is copied from the orderbook file, and messages give only the time and the trading state.

use std::path::Path;

use crate::decode::clock::{Clock, TimeUnit};
use crate::decode::error::{FeedError, Result};
use crate::decode::number::{Expected, Number};
use crate::files::lines::Lines;
use crate::files::opening::Opening;
use crate::files::paths::pairs::{HALVES, half_in_name};
use crate::files::purpose::Purpose;
use crate::files::reader::Reader;
use crate::files::sink::Sink;
use crate::files::source::Source;
use crate::files::stamp::Stamp;
use crate::files::table::cursor::Table;
use crate::files::table::levels::LevelColumns;
use crate::files::table::names;
use crate::{Event, Kind, PRICE_SCALE};

const MESSAGE_COLUMNS: usize = 6;
const PRICE_UNIT: i64 = PRICE_SCALE / 10_000;
const ABSENT_PRICE: u64 = 9_999_999_999;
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
pub fn recognises(table: &Table, opening: &Opening) -> bool {
    let has_levels = !matches!(LevelColumns::from_header(table), Ok(None));
    let dated_name = half_in_name(opening.path)
        .is_some_and(|(name, _, at)| name[..at].split('_').any(|part| part.matches('-').count() == 2));
    match () {
        () if matches!(opening.options.purpose, Purpose::Vectors { .. }) && !opening.has_partner() => false,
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

pub fn open(mut first: Table, opening: &mut Opening, sink: &mut Sink) -> Result<Box<dyn Reader>> {
    let path = opening.path;
    let first_start = message_start(&mut first)?;
    let missing = HALVES[usize::from(first_start.is_some())];
    let partner = opening.take_partner().ok_or_else(|| {
        let problem = format!("expected LOBSTER's {missing} file beside this one or named after it, found none (any other table needs a header that names its columns)");
        FeedError::new(first.name(), problem)
    })?;
    let mut second = Table::from_text(Lines::new(Source::open(&partner, &sink.progress)?))?;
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
    let name = [path, &partner].into_iter().find_map(ticker).unwrap_or_else(|| sink.symbols.unnamed(path));
    let symbol =
        sink.symbols.slot(name.as_bytes()).map_err(|problem| FeedError::new(books.name(), problem))?;
    sink.account.note(format_args!(
        "a LOBSTER pair: time in seconds and trading state from the messages, {} levels from the orderbook, \
         prices in ten-thousandths",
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
        let Self { messages, books, time_column, .. } = self;
        let time_ns = messages.time(*time_column, &mut self.clock)?;
        let whole = |column, allowed: fn(&i64) -> bool, expected| {
            messages.number(*time_column + column, |number| number.whole().filter(allowed).ok_or(expected))
        };
        let kind = whole(1, |kind| (1..=HALT).contains(kind), "a message type from 1 to 7")?;
        messages.number(*time_column + 2, |_| Ok(()))?;
        messages.number(*time_column + 3, Number::size)?;
        let state = messages.number(*time_column + 4, |number| Ok(number.whole()))?;
        whole(5, |side| (-1..=1).contains(side), "a side of 1 or -1")?;
        let change = match (kind, state) {
            // 0 resumes quoting, but not trading.
            (HALT, Some(-1 | 0)) => Kind::Halt,
            (HALT, Some(1)) => Kind::Resume,
            (HALT, _) => return Err(messages.cell_error(*time_column + 4, "a trading state of -1, 0 or 1")),
            _ => Kind::Nothing,
        };
        let base = Event::new(change, symbol, time_ns);
        sink.events.push(Event::clear(symbol, time_ns).more());
        self.levels.read(books, base, &mut sink.events, price)?;
        sink.events.push(base);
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
        self.books.note_possible_cut(&mut sink.account);
        Ok(())
    }

    fn is_drained(&self) -> bool {
        self.messages.is_drained() || self.books.is_drained()
    }

    fn levels(&self) -> Option<usize> {
        Some(self.levels.levels())
    }
}
