//! Databento Binary Encoding, versions 1 to 3: a header, and then records that start with their length.
//!
//! The records are read here and not by the `dbn` crate, which would bring a CSV writer into every gateway.
//! The tests write and read with that crate, so that it stays the judge. Numbers beside `field` are byte
//! offsets.

use serde::{Deserialize, Serialize};

use super::header::{MAGIC, Metadata, header_length, text_field};
use super::instruments::{FileRules, Instruments};
use super::record::{ALL_VENUES, BookType, Header, LAST, LevelsRecord, MBO, OrderRecord};
use crate::decode::account::Item;
use crate::decode::error::Decoded;
use crate::decode::levels::with_order_count;
use crate::decode::needs::{Contents, Needs};
use crate::decode::output::Output;
use crate::decode::protocol::{Protocol, StreamProtocol};
use crate::event::{Event, Side};

/// The length, the type, the publisher, the instrument and the venue's time.
const RECORD_HEADER_BYTES: usize = 16;
/// A record's first byte gives its length in these units.
const LENGTH_UNIT_BYTES: usize = 4;
/// A live session may add its send time to each record.
const SEND_TIME_BYTES: usize = size_of::<u64>();
const ORDER_BYTES: usize = 56;
/// What comes before the levels of a record that has them, and each level's bid and ask.
const BEFORE_LEVELS_BYTES: usize = 48;
const LEVEL_BYTES: usize = 32;
const UNDEFINED_PRICE: i64 = i64::MAX;

const STATUS_TYPE: u8 = 0x12;
const STATUS_BYTES: usize = 40;
const ERROR_TYPE: u8 = 0x15;
const ERROR_BYTES: usize = 320;
/// The code of the error with which the gateway says that it has dropped records for a slow reader.
const RECORDS_SKIPPED: u8 = 7;
const MAPPING_TYPE: u8 = 0x16;
/// The length of a mapping record, and where the instrument's name lies in it: now, and in version 1.
const MAPPING_LAYOUTS: [(usize, std::ops::Range<usize>); 2] = [(176, 89..160), (80, 38..60)];
const SYSTEM_TYPE: u8 = 0x17;
const NO_BOOK: &str = "that leave the book alone";

#[inline(always)]
fn field<const BYTES: usize>(record: &[u8], at: usize) -> [u8; BYTES] {
    record[at..at + BYTES].try_into().expect("the slice has that length")
}

#[inline(always)]
fn price_at(record: &[u8], at: usize) -> Option<i64> {
    Some(i64::from_le_bytes(field(record, at))).filter(|&price| price != UNDEFINED_PRICE)
}

#[inline(always)]
fn count_at(record: &[u8], at: usize) -> u32 {
    u32::from_le_bytes(field(record, at))
}

/// `None` if it is undefined.
#[inline(always)]
fn time_at(record: &[u8], at: usize) -> Option<i64> {
    u64::from_le_bytes(field(record, at)).try_into().ok()
}

#[inline(always)]
fn length_of_book(book_type: BookType) -> usize {
    book_type.detail.levels().map_or(ORDER_BYTES, |levels| BEFORE_LEVELS_BYTES + levels * LEVEL_BYTES)
}

#[inline(always)]
fn has_length(found: usize, expected: usize) -> bool {
    found == expected || found == expected + SEND_TIME_BYTES
}

/// A longer record would swallow those after it.
#[inline(always)]
fn check_length(record: &[u8], expected: usize) -> Decoded<()> {
    if has_length(record.len(), expected) {
        Ok(())
    } else {
        Err(format!("expected a record of {expected} bytes, found {}", record.len()))
    }
}

/// Whether these bytes start as a record that holds a book does.
pub fn starts_book_record(start: &[u8]) -> bool {
    let &[units, record_type, ref rest @ ..] = start else { return false };
    let length = LENGTH_UNIT_BYTES * usize::from(units);
    BookType::of(record_type).is_some_and(|book_type| has_length(length, length_of_book(book_type)))
        && rest.contains(&0)
}

/// The receive time of a record that holds a book.
pub fn received_ns(record: &[u8]) -> Decoded<Option<i64>> {
    let Some(book_type) = BookType::of(record[1]) else { return Ok(None) };
    check_length(record, length_of_book(book_type))?;
    Ok(time_at(record, if record[1] == MBO { 40 } else { 32 }))
}

#[derive(Default, Serialize, Deserialize)]
pub struct DbnSession {
    /// The type of the records that hold the book. A live session states none.
    record_type: Option<u8>,
    /// Of the last record that holds a book, or else the stream's start.
    last_time_ns: i64,
    any_book: bool,
    pub instruments: Instruments,
}

impl DbnSession {
    /// For a file that goes on with these instruments.
    pub fn continuing(mut instruments: Instruments, needs: Needs) -> Self {
        instruments.start_file(FileRules { needs, ..FileRules::default() });
        Self { instruments, ..Self::default() }
    }

    /// The depth that the header's schema records.
    pub fn levels(&self) -> Option<usize> {
        BookType::of(self.record_type?)?.detail.levels()
    }

    /// Whether neither a header nor a record has told of a book.
    pub fn lacks_books(&self) -> bool {
        !self.any_book && self.record_type.is_none()
    }

    /// Takes a whole header. One comes again where files were joined.
    #[cold]
    pub fn take_header(&mut self, header: &[u8]) -> Decoded<()> {
        let metadata = Metadata::read(header)?;
        let needs = self.instruments.rules.needs;
        if let Some(BookType { detail, contents, .. }) = metadata.record_type.and_then(BookType::of) {
            needs.check_levels(detail.levels())?;
            needs.check_contents(Contents {
                order_flow: contents.order_flow && !metadata.is_tbbo,
                ..contents
            })?;
        }
        self.record_type = metadata.record_type;
        self.last_time_ns = metadata.start_ns.try_into().unwrap_or(0);
        if self.instruments.names.take_header(metadata) {
            self.instruments.miss_time();
        }
        let has_one_schema = self.record_type.is_some();
        self.instruments.start_file(FileRules { needs, has_one_schema, lacks_receive_times: false });
        Ok(())
    }

    /// A record with no receive time takes the venue's, but not so as to go back.
    #[inline(always)]
    fn header(&mut self, record: &[u8], received_ns: Option<i64>, flags: u8) -> Decoded<Header> {
        self.last_time_ns = match received_ns {
            Some(time_ns) => time_ns,
            None => self.last_time_ns.max(time_at(record, 8).ok_or("expected a time, found none")?),
        };
        Ok(Header {
            publisher: u16::from_le_bytes(field(record, 2)),
            instrument: count_at(record, 4),
            time_ns: self.last_time_ns,
            flags,
        })
    }

    #[inline(always)]
    fn order(&mut self, record: &[u8], output: &mut Output) -> Decoded<()> {
        check_length(record, ORDER_BYTES)?;
        self.any_book = true;
        let received_ns = time_at(record, 40);
        let header = self.header(record, received_ns, record[36])?;
        let order = OrderRecord {
            order_id: u64::from_le_bytes(field(record, 16)),
            price: price_at(record, 24),
            size: count_at(record, 32).into(),
            action: record[38],
            side: record[39],
        };
        if received_ns.is_none() && order.action == b'R' && header.flags & LAST != 0 {
            self.instruments.empty_snapshot(header);
            return Ok(());
        }
        self.instruments.order(header, order, |names| names.of(header), output)
    }

    fn copy_levels(&mut self, record: &[u8], book_type: BookType, output: &mut Output) -> Decoded<()> {
        let length = length_of_book(book_type);
        check_length(record, length)?;
        self.any_book = true;
        let mut header = self.header(record, time_at(record, 32), record[30])?;
        if book_type.is_consolidated {
            header.publisher = ALL_VENUES;
        }
        let cause = book_type.contents.trades.then(|| OrderRecord {
            order_id: 0,
            price: price_at(record, 16),
            size: count_at(record, 24).into(),
            action: record[28],
            side: record[29],
        });
        let levels = LevelsRecord { book_type, venue_ns: i64::from_le_bytes(field(record, 8)), cause };
        let Some(end) = self.instruments.start_levels(header, levels, |names| names.of(header), output)?
        else {
            return Ok(());
        };
        // A level is its two prices, then its two sizes, then its two counts of orders, the bid's first.
        for level in record[BEFORE_LEVELS_BYTES..length].as_chunks::<LEVEL_BYTES>().0 {
            for side in [Side::Ask, Side::Bid] {
                let size = count_at(level, 16 + 4 * side as usize);
                let Some(price) = price_at(level, 8 * side as usize).filter(|_| size > 0) else { continue };
                let orders =
                    if book_type.contents.order_counts { count_at(level, 24 + 4 * side as usize) } else { 0 };
                let event = Event::level(end.symbol, end.time_ns, side, price, size.into()).more();
                output.events.push(with_order_count(event, orders.into()));
            }
        }
        output.events.push(end);
        Ok(())
    }

    /// A record that holds no book, or not of the type that the header states.
    fn other(&mut self, record: &[u8], output: &mut Output) -> Decoded<()> {
        match (record[1], self.record_type) {
            (MAPPING_TYPE, _) => {
                let layout =
                    MAPPING_LAYOUTS.into_iter().find(|&(length, _)| has_length(record.len(), length));
                let (_, name) = layout.ok_or("expected a sound symbol mapping, found a damaged one")?;
                self.instruments.names.live.insert(count_at(record, 4), text_field(&record[name])?.into());
            }
            (STATUS_TYPE, _) => {
                check_length(record, STATUS_BYTES)?;
                let header = self.header(record, time_at(record, 16), 0)?;
                match is_halted(record) {
                    Some(is_halted) => self.instruments.status(header, is_halted, output),
                    None => output.account.pass_over(Item::Message, NO_BOOK, "status"),
                }
            }
            (ERROR_TYPE, _) if has_length(record.len(), ERROR_BYTES) && record[318] == RECORDS_SKIPPED => {
                self.lose_messages(output);
            }
            (other @ (ERROR_TYPE | SYSTEM_TYPE), _) | (other, None) => {
                let name = type_name(other)
                    .ok_or_else(|| format!("expected a known type of record, found type {other}"))?;
                output.account.pass_over(Item::Message, NO_BOOK, name);
            }
            (other, Some(expected)) => {
                return Err(format!("expected a record of type {expected}, found type {other}"));
            }
        }
        Ok(())
    }
}

/// The name of a type of record that is not read.
fn type_name(record_type: u8) -> Option<&'static str> {
    Some(match record_type {
        0x00 => "mbp-0",
        0x11 | 0x20..=0x24 => "ohlcv",
        0x13 => "instrument-def",
        0x14 => "imbalance",
        ERROR_TYPE => "error",
        SYSTEM_TYPE => "system",
        0x18 => "statistics",
        _ => return None,
    })
}

/// `None` if a status record does not say, as when it is about short selling.
fn is_halted(status: &[u8]) -> Option<bool> {
    const TRADING: u16 = 7;
    /// Halt, pause, suspend, and not available for trading.
    const STOPS: [u16; 4] = [8, 9, 10, 15];
    let is_trading = status[30];
    match (is_trading, u16::from_le_bytes(field(status, 24))) {
        (b'Y', _) => Some(false),
        (b'N', _) => Some(true),
        (_, TRADING) => Some(false),
        (_, action) => STOPS.contains(&action).then_some(true),
    }
}

impl Protocol for DbnSession {
    fn require(&mut self, needs: Needs) {
        self.instruments.rules.needs = self.instruments.rules.needs.and(needs);
    }

    fn serve(&mut self, name: &[u8], slot: Option<u32>, _output: &mut Output) {
        self.instruments.serve(name, slot);
    }

    fn lose_messages(&mut self, output: &mut Output) {
        self.instruments.lose_records(self.last_time_ns, output);
    }

    fn settle(&mut self, output: &mut Output) -> Decoded<()> {
        self.instruments.pay_owed_ticks(output);
        Ok(())
    }
}

impl StreamProtocol for DbnSession {
    /// No record starts as a header does, since `B` is the type of none.
    #[inline(always)]
    fn record_length(&mut self, bytes: &[u8]) -> Decoded<Option<usize>> {
        let Some(start) = bytes.first_chunk() else { return Ok(None) };
        if start.starts_with(MAGIC) {
            return header_length(start).map(Some);
        }
        match LENGTH_UNIT_BYTES * usize::from(start[0]) {
            length @ RECORD_HEADER_BYTES.. => Ok(Some(length)),
            length => {
                Err(format!("expected a record of at least {RECORD_HEADER_BYTES} bytes, found {length}"))
            }
        }
    }

    #[inline(always)]
    fn decode_record(&mut self, record: &[u8], output: &mut Output) -> Decoded<()> {
        let record_type = record[1];
        let is_expected = self.record_type.is_none_or(|expected| expected == record_type);
        if record_type == MBO && is_expected {
            return self.order(record, output);
        }
        match BookType::of(record_type).filter(|_| is_expected) {
            Some(book_type) => self.copy_levels(record, book_type, output),
            None if record.starts_with(MAGIC) => self.take_header(record),
            None => self.other(record, output),
        }
    }
}
