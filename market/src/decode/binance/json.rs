//! A cursor over one line of JSON.
//!
//! `serde_json` keeps a stack on the heap to skip a nested value, and must pass over a message twice when the
//! meaning of a field depends on a later one. This reads each byte once and allocates nothing.

use std::borrow::Cow;

use crate::decode::number::{Expected, Number, ONES, leading_digit_count};

/// As in `serde_json`.
const MAX_DEPTH: usize = 128;

/// Where a line stops being what was expected.
#[derive(Clone, Copy)]
pub struct Flaw {
    /// Counted from 1.
    pub column: usize,
    pub expected: Expected,
}

pub type Parsed<T> = Result<T, Flaw>;

pub struct JsonCursor<'a> {
    line: &'a [u8],
    pub at: usize,
}

impl<'a> JsonCursor<'a> {
    pub fn new(line: &'a [u8], at: usize) -> Self {
        Self { line, at }
    }

    /// The next byte that is no space, or 0 at the end.
    #[inline(always)]
    pub fn peek(&mut self) -> u8 {
        loop {
            match self.line.get(self.at) {
                Some(b' ' | b'\t' | b'\r' | b'\n') => self.at += 1,
                Some(&byte) => return byte,
                None => return 0,
            }
        }
    }

    /// Moves past the next byte if it is this one.
    #[inline(always)]
    pub fn take(&mut self, byte: u8) -> bool {
        let is_next = self.line.get(self.at) == Some(&byte) || self.peek() == byte;
        self.at += usize::from(is_next);
        is_next
    }

    #[inline(always)]
    pub fn expect(&mut self, byte: u8, expected: Expected) -> Parsed<()> {
        if self.take(byte) { Ok(()) } else { Err(self.flaw(expected)) }
    }

    pub fn expect_end(&mut self) -> Parsed<()> {
        self.peek();
        if self.at == self.line.len() { Ok(()) } else { Err(self.flaw("the end of the line")) }
    }

    /// Calls `read` with each key of an object. It must move past the key's value.
    #[inline(always)]
    pub fn object(&mut self, mut read: impl FnMut(&mut Self, &'a [u8]) -> Parsed<()>) -> Parsed<()> {
        self.expect(b'{', "an object")?;
        if self.take(b'}') {
            return Ok(());
        }
        loop {
            let key = self.raw_string()?;
            self.expect(b':', "a colon")?;
            read(self, key)?;
            if !self.take(b',') {
                return self.expect(b'}', "a comma or the end of the object");
            }
        }
    }

    /// Calls `read` at each item of a list. It must move past the item.
    #[inline(always)]
    pub fn list(&mut self, mut read: impl FnMut(&mut Self) -> Parsed<()>) -> Parsed<()> {
        self.expect(b'[', "a list")?;
        if self.take(b']') {
            return Ok(());
        }
        loop {
            read(self)?;
            if !self.take(b',') {
                return self.expect(b']', "a comma or the end of the list");
            }
        }
    }

    /// Any value as it is written, but a string without its quotes. `None` for `null`.
    #[inline(always)]
    pub fn value(&mut self) -> Parsed<Option<&'a [u8]>> {
        if self.peek() == b'"' {
            return self.raw_string().map(Some);
        }
        let start = self.at;
        self.skip(0)?;
        Ok(Some(&self.line[start..self.at]).filter(|text| *text != b"null"))
    }

    /// A string, which is copied only if it has escapes. `None` for `null`.
    #[inline]
    pub fn text(&mut self) -> Parsed<Option<Cow<'a, str>>> {
        if self.peek() != b'"' {
            return self.value()?.map_or(Ok(None), |_| Err(self.flaw_behind("a string")));
        }
        let start = self.at;
        let (raw, has_escapes) = self.string_and_escapes()?;
        let text = if has_escapes {
            serde_json::from_slice(&self.line[start..self.at]).ok().map(Cow::Owned)
        } else {
            str::from_utf8(raw).ok().map(Cow::Borrowed)
        };
        text.map(Some).ok_or_else(|| self.flaw_behind("a string of UTF-8"))
    }

    /// Moves past a string of plain digits if one is next, and gives its number.
    #[inline(always)]
    pub fn quoted_number(&mut self) -> Option<Number> {
        let text = self.line.get(self.at..)?.strip_prefix(b"\"")?;
        let (number, length) = Number::leading(text, text.len(), b'.')?;
        (text.get(length) == Some(&b'"')).then(|| {
            self.at += length + 2;
            number
        })
    }

    /// A whole number that is not negative. `None` for `null`.
    #[inline]
    pub fn unsigned(&mut self) -> Parsed<Option<u64>> {
        let is_quoted = self.peek() == b'"';
        let start = self.at;
        let Some(text) = self.value()? else { return Ok(None) };
        let number = Number::parse(&self.line[start..], text.len(), b'.').filter(|_| !is_quoted);
        let id = number.filter(|number| number.has_decimals(0)).and_then(|number| number.id().ok());
        id.map(Some).ok_or_else(|| self.flaw_behind("a whole number"))
    }

    /// What lies between a string's quotes.
    #[inline(always)]
    fn raw_string(&mut self) -> Parsed<&'a [u8]> {
        self.string_and_escapes().map(|(raw, _)| raw)
    }

    /// The same, and whether it has escapes.
    #[inline(always)]
    fn string_and_escapes(&mut self) -> Parsed<(&'a [u8], bool)> {
        self.expect(b'"', "a string")?;
        let mut has_escapes = false;
        let start = self.at;
        loop {
            self.at += bytes_before_quote_or_backslash(self.line.get(self.at..).unwrap_or_default());
            match self.line.get(self.at) {
                Some(b'"') => break,
                Some(_) => {
                    has_escapes = true;
                    self.at = self.line.len().min(self.at + 2);
                }
                None => return Err(self.flaw("the end of a string")),
            }
        }
        self.at += 1;
        Ok((&self.line[start..self.at - 1], has_escapes))
    }

    fn skip(&mut self, depth: usize) -> Parsed<()> {
        match self.peek() {
            b'{' | b'[' if depth == MAX_DEPTH => Err(self.flaw("fewer nested values")),
            b'{' => self.object(|cursor, _| cursor.skip(depth + 1)),
            b'[' => self.list(|cursor| cursor.skip(depth + 1)),
            b'"' => self.raw_string().map(drop),
            b'0'..=b'9' | b'-' => {
                self.at += leading_digit_count(&self.line[self.at..]);
                let is_part = |byte: &&u8| matches!(byte, b'0'..=b'9' | b'-' | b'+' | b'.' | b'e' | b'E');
                self.at += self.line[self.at..].iter().take_while(is_part).count();
                Ok(())
            }
            _ => {
                let mut words = ["true", "false", "null"].into_iter();
                let word = words.find(|word| self.line[self.at..].starts_with(word.as_bytes()));
                self.at += word.ok_or_else(|| self.flaw("a value"))?.len();
                Ok(())
            }
        }
    }

    #[cold]
    pub fn flaw(&self, expected: Expected) -> Flaw {
        Flaw { column: self.at + 1, expected }
    }

    /// At the last byte of the value that has just been read.
    #[cold]
    fn flaw_behind(&self, expected: Expected) -> Flaw {
        Flaw { column: self.at, expected }
    }
}

/// Looks at eight bytes at a time. These strings are too short to repay a call to `memchr`.
#[inline(always)]
fn bytes_before_quote_or_backslash(text: &[u8]) -> usize {
    // Subtracting 1 sets the top bit of a byte of 0. A borrow spoils only the bytes after such a one.
    let zeros = |word: u64| word.wrapping_sub(ONES) & !word & (0x80 * ONES);
    let (words, rest) = text.as_chunks::<8>();
    for (index, word) in words.iter().enumerate() {
        let word = u64::from_le_bytes(*word);
        let found = zeros(word ^ (u64::from(b'"') * ONES)) | zeros(word ^ (u64::from(b'\\') * ONES));
        if found != 0 {
            return 8 * index + found.trailing_zeros() as usize / 8;
        }
    }
    8 * words.len() + rest.iter().take_while(|byte| !matches!(byte, b'"' | b'\\')).count()
}
