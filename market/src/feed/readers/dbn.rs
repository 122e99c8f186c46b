//! Databento Binary Encoding, versions 1 to 3.
//!
//! The `dbn` crate decodes the metadata and defines the records. They are framed here, because its own
//! decoder takes a file cut in the middle of a record for a whole one.

use dbn::decode::dbn::MetadataDecoder;
use dbn::{
    BidAskPair, HasRType, MboMsg, Mbp1Msg, Mbp10Msg, PitSymbolMap, RecordHeader, RecordRef, Schema,
    TsSymbolMap, UNDEF_PRICE, VersionUpgradePolicy, rtype,
};

use super::Reader;
use super::databento::{Header, Instruments, OrderRecord, SCHEMAS};
use crate::feed::error::shown;
use crate::feed::source::Source;
use crate::feed::{FeedError, Result, Sink};
use crate::{Event, Side};

const PRELUDE_BYTES: usize = 8;
const MAX_METADATA_BYTES: usize = 1 << 30;
/// A record's first byte gives its length in units of four bytes.
const MAX_RECORD_BYTES: usize = 1024;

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
    mixed_types: bool,
    /// Names from the metadata, and from a live session's mapping records.
    dated_names: TsSymbolMap,
    live_names: PitSymbolMap,
    instruments: Instruments,
}

pub fn open(mut source: Source) -> Result<Box<dyn Reader>> {
    let name = source.name.clone();
    let refuse = |problem: String| FeedError::new(&name, problem);
    let length = match *source.require(PRELUDE_BYTES, "the header")? {
        [b'D', b'B', b'N', 1..=3, a, b, c, d] => PRELUDE_BYTES + u32::from_le_bytes([a, b, c, d]) as usize,
        ref other => {
            return Err(refuse(format!("expected DBN version 1, 2 or 3, found {}", shown(&other[..4]))));
        }
    };
    if length > MAX_METADATA_BYTES {
        return Err(refuse(format!(
            "expected at most {MAX_METADATA_BYTES} bytes of metadata, found {length}"
        )));
    }
    let mut bytes = Vec::new();
    while bytes.len() < length {
        let count = (length - bytes.len()).min(1 << 16);
        bytes.extend_from_slice(source.require(count, "metadata")?);
        source.advance(count);
    }
    let damaged = |error| refuse(format!("expected sound metadata, found: {error}"));
    let metadata = MetadataDecoder::with_upgrade_policy(&bytes[..], VersionUpgradePolicy::AsIs)
        .decode()
        .map_err(damaged)?;
    let book_type = match metadata.schema {
        None => None,
        Some(Schema::Mbo) => Some(rtype::MBO),
        Some(Schema::Mbp1) => Some(rtype::MBP_1),
        Some(Schema::Mbp10) => Some(rtype::MBP_10),
        Some(other) => return Err(refuse(format!("expected {SCHEMAS}, found {other}"))),
    };
    let dated_names = if metadata.mappings.is_empty() {
        TsSymbolMap::new()
    } else {
        metadata.symbol_map().map_err(damaged)?
    };
    let decoder = Decoder {
        book_type,
        mixed_types: book_type.is_none(),
        dated_names,
        live_names: PitSymbolMap::new(),
        instruments: Instruments::default(),
    };
    Ok(Box::new(Dbn { source, record: Box::new(Aligned([0; _])), decoder }))
}

impl Decoder {
    #[inline]
    fn decode(&mut self, record: RecordRef<'_>, sink: &mut Sink) -> std::result::Result<(), String> {
        let head = record.header();
        match head.rtype {
            rtype::MBO | rtype::MBP_1 | rtype::MBP_10
                if *self.book_type.get_or_insert(head.rtype) == head.rtype => {}
            rtype::SYMBOL_MAPPING => {
                return self
                    .live_names
                    .on_record(record)
                    .map_err(|_| "expected a sound symbol mapping, found a damaged one".into());
            }
            rtype::SYSTEM | rtype::ERROR => return Ok(()),
            other if self.mixed_types && ![rtype::MBO, rtype::MBP_1, rtype::MBP_10].contains(&other) => {
                return Ok(());
            }
            other => {
                return Err(format!(
                    "expected a record of type {}, found type {other}",
                    self.book_type.unwrap_or_default()
                ));
            }
        }
        let header = |received: u64, flags: dbn::FlagSet| {
            let time_ns = received
                .try_into()
                .or(head.ts_event.try_into())
                .map_err(|_| "expected a time, found none")?;
            Ok::<_, String>(Header {
                publisher: head.publisher_id,
                instrument: head.instrument_id,
                time_ns,
                flags: flags.raw(),
            })
        };
        let name = |header: Header| {
            let (dated, live) = (&self.dated_names, &self.live_names);
            move || {
                live.get(header.instrument)
                    .or(dated.get_for_ts(header.time_ns as u64, header.instrument))
                    .map(|name| name.clone().into())
            }
        };
        let (header, pairs): (_, &[BidAskPair]) = match head.rtype {
            rtype::MBO => {
                let mbo: &MboMsg = typed(record)?;
                let header = header(mbo.ts_recv, mbo.flags)?;
                let (action, side, price) = (mbo.action as u8, mbo.side as u8, defined(mbo.price));
                let order =
                    OrderRecord { action, side, price, size: mbo.size.into(), order_id: mbo.order_id };
                return self.instruments.order(header, order, name(header), sink);
            }
            rtype::MBP_1 => typed(record)
                .and_then(|mbp: &Mbp1Msg| Ok((header(mbp.ts_recv, mbp.flags)?, &mbp.levels[..])))?,
            _ => typed(record)
                .and_then(|mbp: &Mbp10Msg| Ok((header(mbp.ts_recv, mbp.flags)?, &mbp.levels[..])))?,
        };
        let Some(end) = self.instruments.start_levels(header, head.ts_event as i64, name(header), sink)?
        else {
            return Ok(());
        };
        let levels = pairs
            .iter()
            .flat_map(|pair| [(Side::Ask, pair.ask_px, pair.ask_sz), (Side::Bid, pair.bid_px, pair.bid_sz)]);
        for (side, price, size) in levels.filter(|&(_, price, size)| price != UNDEF_PRICE && size > 0) {
            sink.events.push(Event::level(end.symbol, end.time_ns, side, price, size.into()).more());
        }
        sink.events.push(end);
        Ok(())
    }
}

fn defined(price: i64) -> Option<i64> {
    (price != UNDEF_PRICE).then_some(price)
}

/// A longer record would swallow those after it. The only lawful extra is a live session's send time.
#[inline]
fn typed<'a, T: HasRType<Header = RecordHeader>>(
    record: RecordRef<'a>,
) -> std::result::Result<&'a T, String> {
    let (found, expected) = (record.header().record_size(), size_of::<T>());
    let fits = found == expected || found == expected + size_of::<u64>();
    fits.then(|| record.get())
        .flatten()
        .ok_or_else(|| format!("expected a record of {expected} bytes, found {found}"))
}

impl Reader for Dbn {
    #[inline]
    fn read_record(&mut self, sink: &mut Sink) -> Result<bool> {
        let Some(&words) = self.source.peek(1)?.first() else { return Ok(false) };
        let length = 4 * usize::from(words);
        if length < size_of::<RecordHeader>() {
            return Err(self
                .source
                .error(format_args!("expected a record of at least 16 bytes, found {length}")));
        }
        self.record.0[..length].copy_from_slice(self.source.require(length, "a record")?);
        // SAFETY: the buffer is aligned to 8 bytes and is longer than any record whose length fits its first byte.
        let record = unsafe { RecordRef::new(&self.record.0) };
        self.decoder.decode(record, sink).map_err(|problem| self.source.error(problem))?;
        self.source.advance(length);
        Ok(true)
    }

    fn is_drained(&self) -> bool {
        self.source.buffered().is_empty()
    }

    fn finish(&mut self, sink: &mut Sink) -> Result<()> {
        let has_book = if self.decoder.book_type.is_some() {
            Ok(())
        } else {
            Err("expected mbo, mbp-10 or mbp-1 records, found none")
        };
        has_book
            .and(self.decoder.instruments.finish(sink))
            .map_err(|problem| FeedError::new(&self.source.name, problem))
    }

    fn levels(&self) -> Option<usize> {
        // An mbp record's type is its number of levels.
        self.decoder.book_type.filter(|&found| found != rtype::MBO).map(usize::from)
    }
}
