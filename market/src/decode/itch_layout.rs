//! The layout of ITCH 5.0 messages: their types, lengths and times, and where each starts in a stream.

use super::clock::SECOND_NS;
use super::error::Decoded;

pub const LENGTH_BYTES: usize = 2;
/// The type, the stock's locate code, a tracking number and the time.
pub const HEADER_BYTES: usize = 11;
/// Two messages that lie further apart than this do not show where a damaged stream goes on.
const NEIGHBOURS_NS: i64 = 3600 * SECOND_NS;

/// Every type that the specification defines, and its length. The first `READ_TYPES` are read, and none of
/// the others changes a book.
const TYPES: &[u8; 23] = b"SRHhAFECXDUPQBYLVWKJINO";
const TYPE_LENGTHS: [u8; 23] =
    [12, 39, 25, 21, 36, 40, 31, 36, 23, 19, 35, 44, 40, 19, 20, 26, 35, 12, 28, 35, 50, 20, 48];
const READ_TYPES: usize = 14;
pub const READ_LENGTHS: [u8; 256] = lengths_by_letter(READ_TYPES);
const ALL_LENGTHS: [u8; 256] = lengths_by_letter(TYPES.len());

/// The lengths of the first `count` types, and 0 for every other letter.
const fn lengths_by_letter(count: usize) -> [u8; 256] {
    let mut lengths = [0; 256];
    let mut at = 0;
    while at < count {
        lengths[TYPES[at] as usize] = TYPE_LENGTHS[at];
        at += 1;
    }
    lengths
}

/// The length that the specification gives a type of message.
#[inline(always)]
pub fn length_of(letter: u8) -> Option<usize> {
    Some(ALL_LENGTHS[usize::from(letter)].into()).filter(|&length| length != 0)
}

/// Refuses a type that the specification does not define, and a length that is not the type's.
#[inline(always)]
pub fn check_length(letter: u8, found: usize) -> Decoded<()> {
    if length_of(letter) == Some(found) { Ok(()) } else { Err(wrong_length(letter, found)) }
}

#[cold]
fn wrong_length(letter: u8, found: usize) -> String {
    let name = letter.escape_ascii();
    match length_of(letter) {
        Some(expected) => {
            format!("expected {expected} bytes in an ITCH 5.0 message of type {name}, found {found}")
        }
        None => format!("expected a type of message that ITCH 5.0 defines, found '{name}'"),
    }
}

#[inline(always)]
pub fn check_side(add: &[u8]) -> Decoded<()> {
    // Two comparisons that never fail cost less than a branch on the side, which is random.
    if add[19] != b'B' && add[19] != b'S' {
        return Err(format!("expected a side of B or S, found {:?}", add[19] as char));
    }
    Ok(())
}

/// Finds all that can be seen to be wrong with a message by itself.
#[inline(always)]
pub fn check_message(message: &[u8]) -> Decoded<()> {
    let Some(&letter) = message.first() else { return Ok(()) };
    check_length(letter, message.len())?;
    if matches!(letter, b'A' | b'F') { check_side(message) } else { Ok(()) }
}

#[inline(always)]
pub fn big_endian<const BYTES: usize>(message: &[u8], at: usize) -> u64 {
    let mut bytes = [0; 8];
    bytes[8 - BYTES..].copy_from_slice(&message[at..at + BYTES]);
    u64::from_be_bytes(bytes)
}

/// The six bytes that end the header. Eight are read, as that is one load.
#[inline]
pub fn time_of(message: &[u8]) -> Option<i64> {
    (message.len() >= HEADER_BYTES)
        .then(|| (big_endian::<8>(message, HEADER_BYTES - 8) & ((1 << 48) - 1)) as i64)
}

/// The length of the record that `bytes` start with, or `None` if they are too few to tell.
///
/// Some of Nasdaq's own samples have 0 for every length. With no type after it, a 0 ends a session.
#[inline(always)]
pub fn stated_length(bytes: &[u8]) -> Decoded<Option<usize>> {
    let length = match *bytes {
        [] | [_] | [0, 0] => return Ok(None),
        [0, 0, 0, ..] => 0,
        [0, 0, letter, ..] => length_of(letter).ok_or_else(|| wrong_length(letter, 0))?,
        [high, low] => u16::from_be_bytes([high, low]).into(),
        [high, low, letter, ..] => {
            let length = u16::from_be_bytes([high, low]).into();
            check_length(letter, length)?;
            length
        }
    };
    Ok(Some(LENGTH_BYTES + length))
}

/// As [`stated_length`], after bad bytes. The inside of a message may look like the start of one, so a record
/// counts only if another follows it, framed in the same way and stamped soon after.
#[cold]
pub fn confirmed_length(bytes: &[u8]) -> Decoded<Option<usize>> {
    let Some(start) = bytes.get(..LENGTH_BYTES + HEADER_BYTES) else { return Ok(None) };
    let Some(length) = stated_length(start)? else { return Ok(None) };
    let Some(next) = bytes.get(length..length + start.len()) else { return Ok(None) };
    let are_messages = length > LENGTH_BYTES && stated_length(next)? > Some(LENGTH_BYTES);
    let are_framed_alike = (start[1] == 0) == (next[1] == 0);
    let [time_ns, next_ns] = [start, next].map(|record| time_of(&record[LENGTH_BYTES..]).unwrap_or(0));
    if are_messages && are_framed_alike && (0..NEIGHBOURS_NS).contains(&(next_ns - time_ns)) {
        Ok(Some(length))
    } else {
        Err("expected the start of a message, found more bad bytes".into())
    }
}
