//! Files of ITCH messages, with a two-byte length before each.

use crate::decode::error::Result;
use crate::decode::itch::{Stocks, length_of, time_of};
use crate::files::reader::Reader;
use crate::files::sink::Sink;
use crate::files::source::Source;
use crate::files::stamp::Stamp;

const LENGTH_BYTES: usize = 2;

struct ItchFile {
    source: Source,
    stocks: Stocks,
}

pub fn recognises(start: &[u8]) -> bool {
    match *start {
        // The mark at the end of a session.
        [0, 0] => true,
        [0, 0, letter, ..] => length_of(letter).is_some(),
        [0, 1..=64, letter, ..] => letter.is_ascii_alphabetic(),
        _ => false,
    }
}

pub fn open(source: Source, sink: &mut Sink) -> Box<dyn Reader> {
    Box::new(ItchFile { source, stocks: std::mem::take(&mut sink.carried.itch) })
}

impl ItchFile {
    /// The bytes of the next message with its length, unless the file has ended.
    #[inline(always)]
    fn next_length(&mut self) -> Result<Option<usize>> {
        if self.source.peek(1)?.is_empty() {
            return Ok(None);
        }
        let stated = self.source.require(LENGTH_BYTES, "a message's length")?;
        let length = match u16::from_be_bytes([stated[0], stated[1]]) {
            0 => self.unstated_length()?,
            length => length.into(),
        };
        Ok(Some(LENGTH_BYTES + length))
    }

    /// Some of Nasdaq's own samples have 0 for every length. With no type after it, a 0 ends a session.
    fn unstated_length(&mut self) -> Result<usize> {
        match self.source.peek(LENGTH_BYTES + 1)?.get(LENGTH_BYTES) {
            None | Some(0) => Ok(0),
            Some(&letter) => length_of(letter).ok_or_else(|| {
                let found = letter as char;
                self.source.error(format_args!(
                    "expected a known type of message after a length of 0, found {found:?}"
                ))
            }),
        }
    }
}

impl Reader for ItchFile {
    #[inline]
    fn read_record(&mut self, sink: &mut Sink) -> Result<bool> {
        let Some(length) = self.next_length()? else { return Ok(false) };
        let decoded = self.stocks.decode(&self.source.require(length, "a message")?[LENGTH_BYTES..], sink);
        decoded.map_err(|problem| self.source.error(problem))?;
        self.source.advance(length);
        Ok(true)
    }

    fn skim(&mut self) -> Result<Option<Stamp>> {
        let Some(length) = self.next_length()? else { return Ok(None) };
        let message = &self.source.require(length, "a message")?[LENGTH_BYTES..];
        let stamp = Stamp::of_bytes(time_of(message), message);
        self.source.advance(length);
        Ok(Some(stamp))
    }

    fn is_drained(&self) -> bool {
        self.source.buffered().is_empty()
    }

    fn finish(&mut self, sink: &mut Sink) -> Result<()> {
        sink.carried.itch = std::mem::take(&mut self.stocks);
        Ok(())
    }
}
