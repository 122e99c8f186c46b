//! A text file's lines, whichever way they end.

use std::cell::Cell;
use std::fmt::Display;

use super::source::Source;
use crate::decode::error::{FeedError, Result};
use crate::decode::protocol::MAX_RECORD_BYTES;

/// A quote that is still open after this many lines is taken to be a stray one.
const MAX_JOINED_LINES: u64 = 100;

pub struct Lines {
    source: Source,
    /// The current line is this many bytes at the front of the source's buffer.
    length: usize,
    /// Line breaks passed so far.
    breaks: u64,
    /// Line breaks inside the current line, which `join_next` put there.
    joined: u64,
    after_carriage_return: bool,
    /// The next call to `advance` stays on the current line.
    held: bool,
    /// The file has ended with no line break after its last line.
    pub lacks_last_break: bool,
    /// Bytes of the buffer, from its front, that are known to hold only whole lines.
    whole_bytes: Cell<usize>,
}

impl Lines {
    pub fn new(source: Source) -> Self {
        Self {
            source: source.into_text(),
            length: 0,
            breaks: 0,
            joined: 0,
            after_carriage_return: false,
            held: false,
            lacks_last_break: false,
            whole_bytes: Cell::new(0),
        }
    }

    /// Moves to the next line that is not empty, if there is one.
    #[inline]
    pub fn advance(&mut self) -> Result<bool> {
        if std::mem::take(&mut self.held) {
            return Ok(true);
        }
        let length = std::mem::take(&mut self.length);
        self.consume(length);
        self.breaks += std::mem::take(&mut self.joined);
        loop {
            let Some(&byte) = self.source.peek(1)?.first() else { return Ok(false) };
            let after_carriage_return = std::mem::replace(&mut self.after_carriage_return, byte == b'\r');
            if byte != b'\n' && byte != b'\r' {
                break;
            }
            self.breaks += u64::from(byte == b'\r' || !after_carriage_return);
            self.consume(1);
        }
        self.find_end().map(|()| true)
    }

    #[inline]
    fn consume(&mut self, count: usize) {
        self.source.advance(count);
        self.whole_bytes.update(|bytes| bytes.saturating_sub(count));
    }

    /// Makes the next line part of this one, for a quoted cell that holds a line break. False if there is
    /// none.
    #[cold]
    pub fn join_next(&mut self) -> Result<bool> {
        self.length += match self.source.peek(self.length + 2)?[self.length..] {
            [] => return Ok(false),
            [b'\r', b'\n', ..] => 2,
            _ => 1,
        };
        self.joined += 1;
        self.find_end().map(|()| self.joined < MAX_JOINED_LINES)
    }

    #[inline]
    fn find_end(&mut self) -> Result<()> {
        loop {
            let unsearched = &self.source.peek(self.length + 1)?[self.length..];
            let end = memchr::memchr2(b'\n', b'\r', unsearched);
            let complete = end.is_some() || unsearched.is_empty();
            self.length += end.unwrap_or(unsearched.len());
            if self.length > MAX_RECORD_BYTES {
                return Err(self.error(format_args!(
                    "expected a line of at most {MAX_RECORD_BYTES} bytes, found a longer one"
                )));
            }
            if complete {
                self.lacks_last_break = end.is_none();
                return Ok(());
            }
        }
    }

    /// Makes the next `advance` give the current line again.
    pub fn hold(&mut self) {
        self.held = true;
    }

    #[inline]
    pub fn line(&self) -> &[u8] {
        &self.source.buffered()[..self.length]
    }

    /// The text from the current line on: at least `count` bytes, unless the file ends first.
    pub fn look_ahead(&mut self, count: usize) -> &[u8] {
        self.source.look_ahead(count)
    }

    /// Whether the next line may have to be waited for: a writer often pauses in the middle of one.
    #[inline]
    pub fn is_drained(&self) -> bool {
        if self.whole_bytes.get() <= self.length {
            let buffered = self.source.buffered();
            let last_break = memchr::memrchr2(b'\n', b'\r', buffered).unwrap_or(0);
            self.whole_bytes.set(buffered[..last_break].trim_ascii_end().len());
        }
        self.whole_bytes.get() <= self.length
    }

    pub fn name(&self) -> &str {
        &self.source.name
    }

    pub fn place(&self) -> String {
        format!("{}: line {}", self.source.name, self.breaks + 1)
    }

    #[cold]
    pub fn error(&self, problem: impl Display) -> FeedError {
        FeedError::new(self.place(), problem)
    }
}
