//! The layout of DBN's records: their types, lengths and fields, and where each starts in a stream.

use super::header::{MAGIC, PRELUDE_BYTES, header_length};
use super::record::{BookType, MBO};
use crate::decode::clock::SECOND_NS;
use crate::decode::error::Decoded;

/// The length, the type, the publisher, the instrument and the venue's time.
const RECORD_HEADER_BYTES: usize = 16;
/// A record's first byte gives its length in these units.
const LENGTH_UNIT_BYTES: usize = 4;
/// A live session may add its send time to each record.
const SEND_TIME_BYTES: usize = size_of::<u64>();
pub const ORDER_BYTES: usize = 56;
/// What comes before the levels of a record that has them, and each level's bid and ask.
pub const BEFORE_LEVELS_BYTES: usize = 48;
pub const LEVEL_BYTES: usize = 32;
const UNDEFINED_PRICE: i64 = i64::MAX;

pub const STATUS_TYPE: u8 = 0x12;
pub const STATUS_BYTES: usize = 40;
pub const ERROR_TYPE: u8 = 0x15;
pub const ERROR_BYTES: usize = 320;
/// The code of the error with which the gateway says that it has dropped records for a slow reader.
pub const RECORDS_SKIPPED: u8 = 7;
pub const MAPPING_TYPE: u8 = 0x16;
/// The length of a mapping record, and where the instrument's name lies in it: now, and in version 1.
pub const MAPPING_LAYOUTS: [(usize, std::ops::Range<usize>); 2] = [(176, 89..160), (80, 38..60)];
pub const SYSTEM_TYPE: u8 = 0x17;
/// The years 2000 to 2099. Bytes that are no record seldom have a time among them.
const LIKELY_TIMES_NS: std::ops::Range<i64> = 946_684_800 * SECOND_NS..4_102_444_800 * SECOND_NS;

#[inline(always)]
pub fn field<const BYTES: usize>(record: &[u8], at: usize) -> [u8; BYTES] {
    record[at..at + BYTES].try_into().expect("the slice has that length")
}

#[inline(always)]
pub fn price_at(record: &[u8], at: usize) -> Option<i64> {
    Some(i64::from_le_bytes(field(record, at))).filter(|&price| price != UNDEFINED_PRICE)
}

#[inline(always)]
pub fn count_at(record: &[u8], at: usize) -> u32 {
    u32::from_le_bytes(field(record, at))
}

/// `None` if it is undefined.
#[inline(always)]
pub fn time_at(record: &[u8], at: usize) -> Option<i64> {
    u64::from_le_bytes(field(record, at)).try_into().ok()
}

#[inline(always)]
pub fn length_of_book(book_type: BookType) -> usize {
    book_type.detail.levels().map_or(ORDER_BYTES, |levels| BEFORE_LEVELS_BYTES + levels * LEVEL_BYTES)
}

#[inline(always)]
pub fn has_length(found: usize, expected: usize) -> bool {
    found == expected || found == expected + SEND_TIME_BYTES
}

/// A longer record would swallow those after it.
#[inline(always)]
pub fn check_length(record: &[u8], expected: usize) -> Decoded<()> {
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

/// The name of a type of record that holds no book, and the lengths that versions 1 to 3 give it.
pub fn other_type(record_type: u8) -> Option<(&'static str, &'static [usize])> {
    Some(match record_type {
        0x00 => ("mbp-0", &[48]),
        0x11 | 0x20..=0x24 => ("ohlcv", &[56]),
        STATUS_TYPE => ("status", &[STATUS_BYTES]),
        0x13 => ("instrument-def", &[360, 400, 520]),
        0x14 => ("imbalance", &[112]),
        ERROR_TYPE => ("error", &[80, ERROR_BYTES]),
        MAPPING_TYPE => ("symbol-mapping", &[MAPPING_LAYOUTS[0].0, MAPPING_LAYOUTS[1].0]),
        SYSTEM_TYPE => ("system", &[80, 320]),
        0x18 => ("statistics", &[64, 80]),
        _ => return None,
    })
}

/// Whether a record of this type can be so long.
#[inline(always)]
pub fn is_length_of(record_type: u8, length: usize) -> bool {
    match BookType::of(record_type) {
        Some(book_type) => has_length(length, length_of_book(book_type)),
        None => other_type(record_type)
            .is_some_and(|(_, lengths)| lengths.iter().any(|&expected| has_length(length, expected))),
    }
}

/// The length of the record or header that `bytes` start with, or `None` if they are too few to tell. No record
/// starts as a header does, since `B` is the type of none.
#[inline(always)]
pub fn stated_length(bytes: &[u8]) -> Decoded<Option<usize>> {
    let Some(start) = bytes.first_chunk::<PRELUDE_BYTES>() else { return Ok(None) };
    if start.starts_with(MAGIC) {
        return header_length(start).map(Some);
    }
    match LENGTH_UNIT_BYTES * usize::from(start[0]) {
        length @ RECORD_HEADER_BYTES.. => Ok(Some(length)),
        length => Err(format!("expected a record of at least {RECORD_HEADER_BYTES} bytes, found {length}")),
    }
}

/// As [`stated_length`], on the wire. A wrong length is refused at once, and not when so many bytes have come:
/// meanwhile the books would seem sound, and true records would be taken for its inside.
#[inline(always)]
pub fn checked_length(bytes: &[u8]) -> Decoded<Option<usize>> {
    match stated_length(bytes)? {
        Some(length) if !is_length_of(bytes[1], length) && !bytes.starts_with(MAGIC) => Err(format!(
            "expected a known type of record with its own length, found type {} with {length} bytes",
            bytes[1]
        )),
        length => Ok(length),
    }
}

/// As [`stated_length`], after bad bytes. The inside of a record may look like the start of one, so a record
/// counts only if it has its type's length and a likely time, and so has the next.
#[cold]
pub fn confirmed_length(bytes: &[u8]) -> Decoded<Option<usize>> {
    let Some(start) = bytes.first_chunk() else { return Ok(None) };
    if start.starts_with(MAGIC) {
        return stated_length(start);
    }
    let length = likely_length(start)?;
    match bytes.get(length..).and_then(<[u8]>::first_chunk) {
        Some(next) if next.starts_with(MAGIC) => Ok(Some(length)),
        Some(next) => likely_length(next).map(|_| Some(length)),
        None => Ok(None),
    }
}

fn likely_length(start: &[u8; RECORD_HEADER_BYTES]) -> Decoded<usize> {
    let length = LENGTH_UNIT_BYTES * usize::from(start[0]);
    let has_likely_time = time_at(start, 8).is_some_and(|time_ns| LIKELY_TIMES_NS.contains(&time_ns));
    if is_length_of(start[1], length) && has_likely_time {
        Ok(length)
    } else {
        Err("expected the start of a record, found more bad bytes".into())
    }
}
