//! Files of ITCH messages, with a two-byte length before each.

use crate::decode::error::Result;
use crate::decode::itch::Stocks;
use crate::decode::itch_layout::{LENGTH_BYTES, length_of, time_of};
use crate::decode::needs::Contents;
use crate::decode::protocol::StreamProtocol;
use crate::files::carried::Unfinished;
use crate::files::opening::{Opener, Opening};
use crate::files::reader::{Gives, Reader};
use crate::files::sink::Sink;
use crate::files::source::Source;
use crate::files::stamp::Stamp;

pub const OPENER: Opener = Opener::Bytes { recognises, open };

/// No type of message is longer.
const LONGEST_MESSAGE_BYTES: u8 = 64;

pub struct ItchFile {
    source: Source,
    stocks: Stocks,
}

impl Unfinished for Stocks {}

fn recognises(start: &[u8]) -> bool {
    match *start {
        // The mark at the end of a session.
        [0, 0] => true,
        [0, 0, letter, ..] => length_of(letter).is_some(),
        [0, 1..=LONGEST_MESSAGE_BYTES, letter, ..] => letter.is_ascii_alphabetic(),
        _ => false,
    }
}

fn open(source: Source, _: &mut Opening, sink: &mut Sink) -> Result<Box<dyn Reader>> {
    Ok(Box::new(ItchFile { source, stocks: sink.carried.take() }))
}

impl ItchFile {
    /// For reading the messages as they are.
    pub fn of(source: Source) -> Self {
        Self { source, stocks: Stocks::default() }
    }

    /// Moves past the next message, and gives what `read` makes of it. `None` at the end of the file.
    pub fn next_message<T>(&mut self, read: impl FnOnce(&[u8]) -> T) -> Result<Option<T>> {
        let Some(length) = self.next_length()? else { return Ok(None) };
        let outcome = read(&self.source.require(length, "a message")?[LENGTH_BYTES..]);
        self.source.advance(length);
        Ok(Some(outcome))
    }

    /// The bytes of the next message with its length, unless the file has ended.
    #[inline(always)]
    fn next_length(&mut self) -> Result<Option<usize>> {
        let start = self.source.peek(LENGTH_BYTES + 1)?;
        match self.stocks.record_length(start) {
            Ok(Some(length)) => Ok(Some(length)),
            Ok(None) if start.is_empty() => Ok(None),
            Ok(None) => self.source.require(LENGTH_BYTES, "a message's length").map(|_| Some(LENGTH_BYTES)),
            Err(problem) => Err(self.source.error(problem)),
        }
    }
}

impl Reader for ItchFile {
    #[inline]
    fn read_record(&mut self, sink: &mut Sink) -> Result<bool> {
        let Some(length) = self.next_length()? else { return Ok(false) };
        let decoded = self.stocks.decode_record(self.source.require(length, "a message")?, &mut sink.output);
        decoded.map_err(|problem| self.source.error(problem))?;
        self.source.advance(length);
        Ok(true)
    }

    fn skim(&mut self) -> Result<Option<Stamp>> {
        self.next_message(|message| Stamp::of_bytes(time_of(message), message))
    }

    fn is_drained(&self) -> bool {
        self.source.buffered().is_empty()
    }

    fn gives(&self) -> Gives {
        Gives::Books(Contents::ALL)
    }

    fn finish(&mut self, sink: &mut Sink) -> Result<()> {
        sink.carried.put(&mut self.stocks, &self.source.name);
        Ok(())
    }
}
