//! Databento Binary Encoding, versions 1 to 3.
//!
//! The `dbn` crate decodes the metadata and defines the records. They are framed here, because its own
//! decoder takes a file cut in the middle of a record for a whole one.

use dbn::{
    BboMsg, CbboMsg, Cmbp1Msg, ErrorCode, ErrorMsg, FlagSet, HasRType, MboMsg, Mbp1Msg, Mbp10Msg, Metadata,
    RType, RecordHeader, RecordRef, StatusAction, StatusMsg, UNDEF_PRICE, rtype,
};

use crate::decode::account::Item;
use crate::decode::databento::header::{InstrumentNames, MAGIC, PRELUDE_BYTES, read_metadata};
use crate::decode::databento::instruments::{FileRules, Instruments};
use crate::decode::databento::record::{ALL_VENUES, Detail, Header, OrderRecord, SCHEMAS, is_consolidated};
use crate::decode::error::{FeedError, Result};
use crate::decode::levels::too_few_levels;
use crate::files::options::FeedOptions;
use crate::files::reader::Reader;
use crate::files::sink::Sink;
use crate::files::source::Source;
use crate::files::stamp::Stamp;
use crate::{Event, Side};

/// A record's first byte gives its length in units of four bytes.
const MAX_RECORD_BYTES: usize = 1024;
/// A live session may add its send time to each record.
const SEND_TIME_BYTES: usize = size_of::<u64>();

type Decoded<T> = std::result::Result<T, String>;

/// A copy of one record, aligned as its fields need.
#[repr(align(8))]
struct Aligned([u8; MAX_RECORD_BYTES]);

struct Dbn {
    source: Source,
    record: Box<Aligned>,
    decoder: Decoder,
}

struct Decoder {
    /// The type of the records that hold the book. A recorded live session states none.
    book_type: Option<u8>,
    levels_needed: usize,
    /// Of the last record that holds a book, or else the file's start.
    last_time_ns: i64,
    any_book: bool,
    instruments: Instruments,
}

/// Whether a file starts with a header, or with a record that holds a book, as a piece of a longer file does.
pub fn recognises(start: &[u8]) -> bool {
    let &[words, record_type, ..] = start else { return false };
    let expected = match Detail::of(record_type) {
        Some(Detail::Orders) => size_of::<MboMsg>(),
        Some(Detail::TenLevels) => size_of::<Mbp10Msg>(),
        Some(Detail::Top | Detail::Samples) => size_of::<Mbp1Msg>(),
        None => return matches!(start, [b'D', b'B', b'N', 0..=8, ..]),
    };
    [expected, expected + SEND_TIME_BYTES].contains(&(4 * usize::from(words))) && start[2..].contains(&0)
}

pub fn open(mut source: Source, options: &FeedOptions, sink: &mut Sink) -> Result<Box<dyn Reader>> {
    let start = source.require(PRELUDE_BYTES, "the header")?;
    let is_fragment = !start.starts_with(MAGIC) && recognises(start);
    let metadata = if is_fragment { None } else { Some(read_metadata(&mut source)?) };
    let mut decoder = Decoder {
        book_type: None,
        levels_needed: options.purpose.levels_needed(),
        last_time_ns: 0,
        any_book: false,
        instruments: sink.carried.databento.take().unwrap_or_default(),
    };
    if let Err(problem) = decoder.start_file(metadata.as_ref()) {
        decoder.instruments.finish_file(&source.name, sink);
        return Err(FeedError::new(&source.name, problem));
    }
    if is_fragment {
        sink.account.note(
            "a DBN file has no header: its instruments go by their ids, unless an earlier file names them",
        );
    }
    Ok(Box::new(Dbn { source, record: Box::new(Aligned([0; _])), decoder }))
}

/// The parts of a record that carries levels.
struct Levels<Pairs> {
    received: u64,
    flags: FlagSet,
    /// For each level, the price and size of the ask and then of the bid.
    pairs: Pairs,
}

/// The records that carry levels share these fields' names, but no trait.
macro_rules! levels_of {
    ($record:expr, $message:ty) => {{
        let message: &$message = typed($record)?;
        let pairs =
            message.levels.iter().map(|pair| [(pair.ask_px, pair.ask_sz), (pair.bid_px, pair.bid_sz)]);
        Levels { received: message.ts_recv, flags: message.flags, pairs }
    }};
}

impl Decoder {
    fn start_file(&mut self, metadata: Option<&Metadata>) -> Decoded<()> {
        if let Some(metadata) = metadata {
            self.book_type = metadata.schema.map(|schema| RType::from(schema) as u8);
            if let Some(other) = metadata.schema.filter(|_| self.book_type.and_then(Detail::of).is_none()) {
                return Err(format!("expected {SCHEMAS}, found {other}"));
            }
            if self.instruments.names.take_header(metadata)? {
                self.instruments.miss_time();
            }
            self.last_time_ns = metadata.start.try_into().unwrap_or(0);
        }
        let is_mixed = self.book_type.is_none();
        self.instruments.start_file(FileRules {
            is_mixed,
            lacks_receive_times: false,
            levels_needed: self.levels_needed,
        });
        Ok(())
    }

    #[inline]
    fn decode(&mut self, record: RecordRef<'_>, sink: &mut Sink) -> Decoded<()> {
        let head = record.header();
        let is_expected = self.book_type.is_none_or(|expected| expected == head.rtype);
        match head.rtype {
            rtype::MBO if is_expected => self.order(typed(record)?, sink),
            rtype::MBP_10 if is_expected => self.levels(head, levels_of!(record, Mbp10Msg), sink),
            rtype::MBP_1 if is_expected => self.levels(head, levels_of!(record, Mbp1Msg), sink),
            rtype::BBO_1S | rtype::BBO_1M if is_expected => {
                self.levels(head, levels_of!(record, BboMsg), sink)
            }
            rtype::CMBP_1 | rtype::TCBBO if is_expected => {
                self.levels(head, levels_of!(record, Cmbp1Msg), sink)
            }
            rtype::CBBO_1S | rtype::CBBO_1M if is_expected => {
                self.levels(head, levels_of!(record, CbboMsg), sink)
            }
            _ => self.other(record, sink),
        }
    }

    /// A record with no receive time takes the venue's, but not so as to go back.
    #[inline(always)]
    fn header(&mut self, head: &RecordHeader, received: u64, flags: FlagSet) -> Decoded<Header> {
        self.last_time_ns = match received.try_into() {
            Ok(time_ns) => time_ns,
            Err(_) => {
                self.last_time_ns.max(head.ts_event.try_into().map_err(|_| "expected a time, found none")?)
            }
        };
        Ok(Header {
            publisher: head.publisher_id,
            instrument: head.instrument_id,
            time_ns: self.last_time_ns,
            flags: flags.raw(),
        })
    }

    #[inline(always)]
    fn order(&mut self, mbo: &MboMsg, sink: &mut Sink) -> Decoded<()> {
        self.any_book = true;
        let header = self.header(&mbo.hd, mbo.ts_recv, mbo.flags)?;
        let order = OrderRecord {
            action: mbo.action as u8,
            side: mbo.side as u8,
            price: (mbo.price != UNDEF_PRICE).then_some(mbo.price),
            size: mbo.size.into(),
            order_id: mbo.order_id,
        };
        if i64::try_from(mbo.ts_recv).is_err() && order.action == b'R' && mbo.flags.is_last() {
            self.instruments.empty_snapshot(header);
            return Ok(());
        }
        self.instruments.order(header, order, |names| names.of(header), sink)
    }

    #[inline]
    fn levels(
        &mut self,
        head: &RecordHeader,
        levels: Levels<impl Iterator<Item = [(i64, u32); 2]>>,
        sink: &mut Sink,
    ) -> Decoded<()> {
        self.any_book = true;
        let mut header = self.header(head, levels.received, levels.flags)?;
        if is_consolidated(head.rtype) {
            header.publisher = ALL_VENUES;
        }
        let detail = Detail::of(head.rtype).unwrap_or(Detail::Top);
        let name = |names: &InstrumentNames| names.of(header);
        let Some(end) = self.instruments.start_levels(header, detail, head.ts_event as i64, name, sink)?
        else {
            return Ok(());
        };
        for [ask, bid] in levels.pairs {
            for (side, (price, size)) in [(Side::Ask, ask), (Side::Bid, bid)] {
                if price != UNDEF_PRICE && size > 0 {
                    sink.events.push(Event::level(end.symbol, end.time_ns, side, price, size.into()).more());
                }
            }
        }
        sink.events.push(end);
        Ok(())
    }

    /// A record that holds no book, or not of the type that the header states.
    fn other(&mut self, record: RecordRef<'_>, sink: &mut Sink) -> Decoded<()> {
        let head = record.header();
        match (head.rtype, self.book_type) {
            (rtype::SYMBOL_MAPPING, _) => {
                let learnt = self.instruments.names.live.on_record(record);
                learnt.map_err(|_| "expected a sound symbol mapping, found a damaged one")?;
            }
            (rtype::STATUS, _) => {
                let status: &StatusMsg = typed(record)?;
                let header = self.header(head, status.ts_recv, FlagSet::empty())?;
                match is_halted(status) {
                    Some(is_halted) => self.instruments.status(header, is_halted, sink),
                    None => sink.account.pass_over(Item::Message, "that leave the book alone", "status"),
                }
            }
            (rtype::ERROR, _) => {
                let dropped = ErrorCode::SkippedRecordsAfterSlowReading as u8;
                if typed(record).is_ok_and(|error: &ErrorMsg| error.code == dropped) {
                    self.instruments.lose_records(self.last_time_ns, sink);
                } else {
                    sink.account.pass_over(Item::Message, "that leave the book alone", "error");
                }
            }
            (rtype::SYSTEM, _) | (_, None) => {
                let name = head.rtype().map_or("of an unknown type", |known| known.as_str());
                sink.account.pass_over(Item::Message, "that leave the book alone", name);
            }
            (other, Some(expected)) => {
                return Err(format!("expected a record of type {expected}, found type {other}"));
            }
        }
        Ok(())
    }
}

/// `None` if the record does not say, as when it is about short selling.
fn is_halted(status: &StatusMsg) -> Option<bool> {
    use StatusAction::{Halt, NotAvailableForTrading, Pause, Suspend, Trading};
    status.is_trading().map(|is_trading| !is_trading).or(match status.action() {
        Ok(Halt | Pause | Suspend | NotAvailableForTrading) => Some(true),
        Ok(Trading) => Some(false),
        _ => None,
    })
}

/// A longer record would swallow those after it.
#[inline]
fn typed<'a, T: HasRType<Header = RecordHeader>>(record: RecordRef<'a>) -> Decoded<&'a T> {
    let found = record.header().record_size();
    let expected = size_of::<T>();
    let fits = found == expected || found == expected + SEND_TIME_BYTES;
    fits.then(|| record.get())
        .flatten()
        .ok_or_else(|| format!("expected a record of {expected} bytes, found {found}"))
}

/// The receive time of a record that holds a book.
fn received_ns(record: RecordRef<'_>) -> Decoded<Option<i64>> {
    let received = match record.header().rtype {
        rtype::MBO => typed::<MboMsg>(record)?.ts_recv,
        rtype::MBP_10 => typed::<Mbp10Msg>(record)?.ts_recv,
        rtype::MBP_1 => typed::<Mbp1Msg>(record)?.ts_recv,
        rtype::BBO_1S | rtype::BBO_1M => typed::<BboMsg>(record)?.ts_recv,
        rtype::CMBP_1 | rtype::TCBBO => typed::<Cmbp1Msg>(record)?.ts_recv,
        rtype::CBBO_1S | rtype::CBBO_1M => typed::<CbboMsg>(record)?.ts_recv,
        _ => return Ok(None),
    };
    Ok(received.try_into().ok())
}

impl Aligned {
    #[inline(always)]
    fn record(&self) -> RecordRef<'_> {
        // SAFETY: the buffer is aligned to 8 bytes and is longer than any record whose length fits its first byte.
        unsafe { RecordRef::new(&self.0) }
    }
}

impl Dbn {
    /// Copies the next record and gives its length, unless the file has ended. The source stays before it.
    #[inline(always)]
    fn load_record(&mut self) -> Result<Option<usize>> {
        loop {
            let Some(&words) = self.source.peek(1)?.first() else { return Ok(None) };
            if words == MAGIC[0] && self.start_joined_file()? {
                continue;
            }
            let length = 4 * usize::from(words);
            if length < size_of::<RecordHeader>() {
                return Err(self
                    .source
                    .error(format_args!("expected a record of at least 16 bytes, found {length}")));
            }
            self.record.0[..length].copy_from_slice(self.source.require(length, "a record")?);
            return Ok(Some(length));
        }
    }

    /// Reads a header that comes where files were joined. No record starts so, as `B` is the type of none.
    #[cold]
    fn start_joined_file(&mut self) -> Result<bool> {
        if !self.source.peek(MAGIC.len())?.starts_with(MAGIC) {
            return Ok(false);
        }
        let metadata = read_metadata(&mut self.source)?;
        self.decoder.start_file(Some(&metadata)).map_err(|problem| self.source.error(problem))?;
        match self.levels().filter(|&levels| levels < self.decoder.levels_needed) {
            Some(levels) => Err(self.source.error(too_few_levels(self.decoder.levels_needed, levels))),
            None => Ok(true),
        }
    }
}

impl Reader for Dbn {
    #[inline]
    fn read_record(&mut self, sink: &mut Sink) -> Result<bool> {
        let Some(length) = self.load_record()? else { return Ok(false) };
        self.decoder.decode(self.record.record(), sink).map_err(|problem| self.source.error(problem))?;
        self.source.advance(length);
        Ok(true)
    }

    fn skim(&mut self) -> Result<Option<Stamp>> {
        let Some(length) = self.load_record()? else { return Ok(None) };
        let time_ns = received_ns(self.record.record()).map_err(|problem| self.source.error(problem))?;
        self.source.advance(length);
        Ok(Some(Stamp::of_bytes(time_ns, &self.record.0[..length])))
    }

    fn is_drained(&self) -> bool {
        self.source.buffered().is_empty()
    }

    fn finish(&mut self, sink: &mut Sink) -> Result<()> {
        if !self.decoder.any_book && self.decoder.book_type.is_none() {
            let problem = format!("expected records of {SCHEMAS}, found none");
            sink.account.explain_emptiness(FeedError::new(&self.source.name, problem));
        }
        self.decoder.instruments.finish_file(&self.source.name, sink);
        Ok(())
    }

    fn levels(&self) -> Option<usize> {
        Detail::of(self.decoder.book_type?)?.levels()
    }
}
