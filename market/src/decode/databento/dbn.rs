//! Databento Binary Encoding, versions 1 to 3: a header, and then records that start with their length.
//!
//! The records are read here and not by the `dbn` crate, which would bring a CSV writer into every gateway.
//! The tests write and read with that crate, so that it stays the judge. Numbers beside `field` are byte
//! offsets.

use serde::{Deserialize, Serialize};

use super::header::{MAGIC, Metadata, text_field};
use super::instruments::{FileRules, Instruments};
use super::layout::{
    BEFORE_LEVELS_BYTES, ERROR_BYTES, ERROR_TYPE, LEVEL_BYTES, MAPPING_LAYOUTS, MAPPING_TYPE, ORDER_BYTES,
    RECORDS_SKIPPED, STATUS_BYTES, STATUS_TYPE, SYSTEM_TYPE, check_length, checked_length, confirmed_length,
    count_at, field, has_length, is_length_of, length_of_book, other_type, price_at, time_at,
};
use super::record::{
    ALL_VENUES, BookType, Header, LAST, LevelsRecord, MBO, OrderRecord, TOP_OF_BOOK, TOP_OF_BOOK_SUPPLY,
};
use crate::decode::account::Item;
use crate::decode::error::Decoded;
use crate::decode::levels::with_order_count;
use crate::decode::needs::{Contents, Needs};
use crate::decode::output::Output;
use crate::decode::protocol::{Protocol, StreamProtocol};
use crate::event::{Event, Side};

const NO_BOOK: &str = "that leave the book alone";

/// What is known of the bytes since the last header.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Connection {
    /// The supply of the header's schema, if it states one.
    stated_supply: Option<Needs>,
    /// That is less than the features need.
    is_refused: bool,
    /// Its mbo records give only the best levels.
    is_top_of_book: bool,
    /// Bad bytes have hidden where the next record starts.
    is_framing_lost: bool,
    /// Records have been lost, and may have held the start of any instrument's snapshot.
    has_lost_records: bool,
}

#[derive(Default, Serialize, Deserialize)]
pub struct DbnSession {
    /// The type of the records that hold the book. A live session states none.
    record_type: Option<u8>,
    /// Of the last record that holds a book, or else the stream's start.
    last_time_ns: i64,
    any_book: bool,
    pub instruments: Instruments,
    /// A decoder saves it apart, since the first version of its saved form had none.
    #[serde(skip)]
    pub connection: Connection,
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
        let stated_supply = metadata.record_type.and_then(BookType::of).map(|book_type| {
            let Needs { levels, contents } = book_type.supply();
            let order_flow = contents.order_flow && !metadata.is_tbbo;
            Needs { levels, contents: Contents { order_flow, ..contents } }
        });
        self.connection = Connection { stated_supply, ..Connection::default() };
        self.record_type = metadata.record_type;
        self.last_time_ns = metadata.start_ns.try_into().unwrap_or(0);
        if self.instruments.names.take_header(metadata) {
            self.instruments.miss_time();
        }
        let has_one_schema = self.record_type.is_some();
        self.instruments.start_file(FileRules { needs, has_one_schema, lacks_receive_times: false });
        self.check_schema()
    }

    /// Refuses a stated schema that is too poor, and with it every record until the next header.
    #[cold]
    fn check_schema(&mut self) -> Decoded<()> {
        let needs = self.instruments.rules.needs;
        let checked = self.connection.stated_supply.map_or(Ok(()), |supply| needs.check(supply));
        self.connection.is_refused = checked.is_err();
        checked
    }

    /// What the schema and all the books so far have in common.
    #[inline]
    pub fn supply(&mut self) -> Needs {
        let Connection { stated_supply, is_top_of_book, .. } = self.connection;
        let limits = stated_supply.into_iter().chain(is_top_of_book.then_some(TOP_OF_BOOK_SUPPLY));
        limits.fold(self.instruments.supply(), Needs::common)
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
        self.connection.is_top_of_book |= header.flags & TOP_OF_BOOK != 0;
        if self.connection.has_lost_records
            && self.instruments.may_continue_lost_snapshot(header, order.action)
        {
            output.account.pass_over(Item::Message, "of a snapshot whose start may have been lost", "");
            return Ok(());
        }
        if received_ns.is_none() && order.action == b'R' && header.flags & LAST != 0 {
            self.instruments.empty_snapshot(header);
            return Ok(());
        }
        self.instruments.order(header, order, |names| names.of(header), output)
    }

    fn copy_levels(&mut self, record: &[u8], book_type: BookType, output: &mut Output) -> Decoded<()> {
        let length = length_of_book(book_type);
        check_length(record, length)?;
        if self.connection.is_refused {
            return self.check_schema();
        }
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
                let (name, lengths) = other_type(other)
                    .ok_or_else(|| format!("expected a known type of record, found type {other}"))?;
                // Bytes that are no record would otherwise swallow true ones, with no error.
                if !is_length_of(other, record.len()) {
                    let found = record.len();
                    return Err(format!("expected {lengths:?} bytes in a record of {name}, found {found}"));
                }
                output.account.pass_over(Item::Message, NO_BOOK, name);
            }
            (other, Some(expected)) => {
                return Err(format!("expected a record of type {expected}, found type {other}"));
            }
        }
        Ok(())
    }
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
    fn set_needs(&mut self, needs: Needs) {
        self.instruments.rules.needs = needs;
        self.connection.is_refused =
            self.connection.stated_supply.is_some_and(|supply| supply.and(needs) != supply);
    }

    fn serve(&mut self, name: &[u8], slot: Option<u32>, _output: &mut Output) {
        self.instruments.serve(name, slot);
    }

    fn lose_messages(&mut self, output: &mut Output) {
        self.connection.has_lost_records = true;
        self.instruments.lose_records(self.last_time_ns, output);
    }

    fn settle(&mut self, output: &mut Output) -> Decoded<()> {
        self.instruments.pay_owed_ticks(output);
        Ok(())
    }
}

impl StreamProtocol for DbnSession {
    #[inline(always)]
    fn record_length(&mut self, bytes: &[u8]) -> Decoded<Option<usize>> {
        if self.connection.is_framing_lost {
            return confirmed_length(bytes)
                .inspect(|length| self.connection.is_framing_lost = length.is_none());
        }
        checked_length(bytes)
    }

    fn forget_half_record(&mut self) {
        self.connection.is_framing_lost = false;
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

    fn lose_framing(&mut self) {
        self.connection.is_framing_lost = true;
    }
}
