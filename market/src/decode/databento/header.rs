//! The header of a DBN stream, versions 1 to 3.
//!
//! It is a prelude with the version and the length of the rest, 100 bytes of fixed fields, three lists of
//! symbols, and then the mappings between names and instrument ids by date. All numbers are little-endian.

use std::ops::Range;

use time::{Date, Month};

use super::record::{BBO_1M, BBO_1S, CBBO_1M, CBBO_1S, CMBP_1, MBO, MBP_1, MBP_10, SCHEMAS, TCBBO};
use crate::decode::clock::SECOND_NS;
use crate::decode::error::{Decoded, shown};

pub const MAGIC: &[u8] = b"DBN";
pub const PRELUDE_BYTES: usize = 8;
const MAX_METADATA_BYTES: usize = 1 << 30;
const DATASET_BYTES: usize = 16;
const FIXED_BYTES: usize = 100;
/// Later versions state their own.
const VERSION_1_SYMBOL_BYTES: usize = 22;
/// The code of the symbology whose symbols are instrument ids.
const INSTRUMENT_ID: u8 = 0;
/// Of a live session, whose schemas may be several.
const NO_SCHEMA: u16 = u16::MAX;

/// By their codes, with the type of their records if those hold a book.
const SCHEMA_TYPES: [(&str, Option<u8>); 20] = [
    ("mbo", Some(MBO)),
    ("mbp-1", Some(MBP_1)),
    ("mbp-10", Some(MBP_10)),
    ("tbbo", Some(MBP_1)),
    ("trades", None),
    ("ohlcv-1s", None),
    ("ohlcv-1m", None),
    ("ohlcv-1h", None),
    ("ohlcv-1d", None),
    ("definition", None),
    ("statistics", None),
    ("status", None),
    ("imbalance", None),
    ("ohlcv-eod", None),
    ("cmbp-1", Some(CMBP_1)),
    ("cbbo-1s", Some(CBBO_1S)),
    ("cbbo-1m", Some(CBBO_1M)),
    ("tcbbo", Some(TCBBO)),
    ("bbo-1s", Some(BBO_1S)),
    ("bbo-1m", Some(BBO_1M)),
];

pub struct Metadata {
    /// The type of the records that hold the book, if it states a schema.
    pub record_type: Option<u8>,
    /// It has a record for each trade and none for other changes, though their type is that of mbp-1.
    pub is_tbbo: bool,
    pub start_ns: u64,
    pub end_ns: Option<u64>,
    pub mappings: Vec<Mapping>,
}

/// An instrument's name for some days.
pub struct Mapping {
    pub instrument: u32,
    pub span_ns: Range<i64>,
    pub name: Vec<u8>,
}

/// The length of the whole header that starts with this prelude.
pub fn header_length(prelude: &[u8; PRELUDE_BYTES]) -> Decoded<usize> {
    let [b'D', b'B', b'N', 1..=3, length @ ..] = *prelude else {
        return Err(format!("expected DBN version 1, 2 or 3, found {}", shown(&prelude[..4])));
    };
    match PRELUDE_BYTES + u32::from_le_bytes(length) as usize {
        length @ ..=MAX_METADATA_BYTES => Ok(length),
        length => Err(format!("expected at most {MAX_METADATA_BYTES} bytes of metadata, found {length}")),
    }
}

/// A field of text, without the zeros that fill it up.
pub fn text_field(field: &[u8]) -> Decoded<&str> {
    let text = field.split(|&byte| byte == 0).next().unwrap_or_default();
    str::from_utf8(text).map_err(|_| format!("expected a symbol in UTF-8, found {}", shown(text)))
}

/// What is left of a header.
struct Unread<'a>(&'a [u8]);

impl<'a> Unread<'a> {
    fn bytes(&mut self, count: usize) -> Decoded<&'a [u8]> {
        self.0
            .split_off(..count)
            .ok_or_else(|| "expected sound metadata, found it too short for its contents".into())
    }

    fn array<const COUNT: usize>(&mut self) -> Decoded<[u8; COUNT]> {
        let bytes = self.bytes(COUNT)?;
        Ok(std::array::from_fn(|at| bytes[at]))
    }

    fn count(&mut self) -> Decoded<usize> {
        Ok(u32::from_le_bytes(self.array()?) as usize)
    }

    /// The start of a day that is written as the number 20240131.
    fn midnight_ns(&mut self) -> Decoded<i64> {
        let digits = self.count()?;
        let month = Month::try_from((digits / 100 % 100) as u8);
        let date = month.and_then(|month| {
            Date::from_calendar_date((digits / 10_000) as i32, month, (digits % 100) as u8)
        });
        let date = date.map_err(|_| format!("expected sound metadata, found the date {digits}"))?;
        Ok(date.midnight().assume_utc().unix_timestamp().saturating_mul(SECOND_NS))
    }
}

impl Metadata {
    /// Reads a whole header, of the length that its prelude gives.
    pub fn read(header: &[u8]) -> Decoded<Self> {
        let mut rest = Unread(header);
        let is_version_1 = rest.bytes(PRELUDE_BYTES)?[MAGIC.len()] == 1;
        let mut fixed = Unread(rest.bytes(FIXED_BYTES)?);
        fixed.bytes(DATASET_BYTES)?;
        let schema = read_schema(u16::from_le_bytes(fixed.array()?))?;
        let start_ns = u64::from_le_bytes(fixed.array()?);
        let end_ns = Some(u64::from_le_bytes(fixed.array()?)).filter(|end_ns| (1..u64::MAX).contains(end_ns));
        // The limit on records, and in version 1 their count.
        fixed.bytes(size_of::<u64>() * (1 + usize::from(is_version_1)))?;
        let [asked_in, answered_in, _has_send_times] = fixed.array()?;
        let symbol_bytes =
            if is_version_1 { VERSION_1_SYMBOL_BYTES } else { u16::from_le_bytes(fixed.array()?).into() };

        let definition_bytes = rest.count()?;
        rest.bytes(definition_bytes)?;
        // The symbols that were asked for, found in part, and not found.
        for _ in 0..3 {
            let symbols = rest.count()?;
            rest.bytes(symbols.saturating_mul(symbol_bytes))?;
        }
        Ok(Self {
            record_type: schema.map(|(_, record_type)| record_type),
            is_tbbo: schema.is_some_and(|(name, _)| name == "tbbo"),
            start_ns,
            end_ns,
            mappings: read_mappings(rest, symbol_bytes, [asked_in, answered_in])?,
        })
    }
}

fn read_schema(code: u16) -> Decoded<Option<(&'static str, u8)>> {
    match SCHEMA_TYPES.get(usize::from(code)) {
        Some(&(name, Some(record_type))) => Ok(Some((name, record_type))),
        Some((name, None)) => Err(format!("expected {SCHEMAS}, found {name}")),
        None if code == NO_SCHEMA => Ok(None),
        None => Err(format!("expected {SCHEMAS}, found the unknown schema {code}")),
    }
}

/// Each is a symbol as it was asked for, with what it stood for in each span of days. One of the two is an
/// id.
fn read_mappings(mut rest: Unread<'_>, symbol_bytes: usize, symbologies: [u8; 2]) -> Decoded<Vec<Mapping>> {
    let mut mappings = Vec::new();
    for _ in 0..rest.count()? {
        let asked = text_field(rest.bytes(symbol_bytes)?)?;
        for _ in 0..rest.count()? {
            let span_ns = rest.midnight_ns()?..rest.midnight_ns()?;
            let answer = text_field(rest.bytes(symbol_bytes)?)?;
            let [id, name] = match symbologies {
                _ if answer.is_empty() => continue,
                [_, INSTRUMENT_ID] => [answer, asked],
                [INSTRUMENT_ID, _] => [asked, answer],
                _ => return Err("expected sound metadata, found mappings with no instrument ids".into()),
            };
            let instrument = id.parse().map_err(|_| format!("expected an instrument's id, found {id:?}"))?;
            mappings.push(Mapping { instrument, span_ns, name: name.into() });
        }
    }
    Ok(mappings)
}
