//! One row of cells, and the splitting of a line into them.

use csv_core::{ReadFieldResult, ReadRecordResult, Reader, ReaderBuilder};

use crate::decode::error::Result;
use crate::files::lines::Lines;

/// After the last cell, so that a number can be read eight bytes at a time.
const PADDING_BYTES: usize = 8;

/// Cells side by side. Both buffers may be longer than what they hold.
pub struct Record {
    text: Vec<u8>,
    /// Where each cell starts, and where one more would.
    starts: Vec<usize>,
    count: usize,
}

impl Default for Record {
    fn default() -> Self {
        Self { text: Vec::new(), starts: vec![0], count: 0 }
    }
}

/// Splits lines at one delimiter.
pub struct Splitter {
    pub delimiter: u8,
    reader: Box<Reader>,
}

impl Splitter {
    pub fn new(delimiter: u8) -> Self {
        Self { delimiter, reader: Box::new(ReaderBuilder::new().delimiter(delimiter).build()) }
    }

    /// Splits the current line, with those after it that a quoted cell runs over.
    #[inline]
    pub fn read(&mut self, lines: &mut Lines, record: &mut Record) -> Result<()> {
        while !self.split(lines.line(), record) {
            if !lines.join_next()? {
                return Err(lines.error("expected a closing quote, found none"));
            }
        }
        Ok(())
    }

    /// Splits a line, and tells whether all its quotes are closed.
    #[inline]
    pub fn split(&mut self, line: &[u8], record: &mut Record) -> bool {
        self.reader.reset();
        record.clear();
        record.make_room(line.len());
        let has_spaced_quote = memchr::memchr_iter(b' ', line).any(|at| line.get(at + 1) == Some(&b'"'));
        let written =
            if has_spaced_quote { self.feed_trimmed(line, record) } else { self.feed(line, record) };
        record.end_cell(written);
        // A line break is text only inside quotes.
        let (_, _, wrote) = self.reader.read_field(b"\n", &mut record.text[written..]);
        wrote == 0
    }

    /// Adds every cell but the last, which it leaves open. Gives the count of bytes written.
    #[inline]
    fn feed(&mut self, mut input: &[u8], record: &mut Record) -> usize {
        let mut written = 0;
        while !input.is_empty() {
            let starts = &mut record.starts[record.count + 1..];
            let (result, read, wrote, ended) =
                self.reader.read_record(input, &mut record.text[written..], starts);
            input = &input[read..];
            written += wrote;
            record.count += ended;
            match result {
                ReadRecordResult::OutputEndsFull => record.starts.resize(2 * record.starts.len(), 0),
                // A line break that was inside quotes at the delimiter which joined the lines, but not at
                // this one.
                ReadRecordResult::Record => {
                    record.count -= 1;
                    break;
                }
                _ => {}
            }
        }
        written
    }

    /// The same without the spaces before each cell, since a quote opens a cell only as its first byte.
    fn feed_trimmed(&mut self, mut input: &[u8], record: &mut Record) -> usize {
        let mut written = 0;
        loop {
            input = &input[input.iter().take_while(|&&byte| byte == b' ').count()..];
            if input.is_empty() {
                return written;
            }
            let (result, read, wrote) = self.reader.read_field(input, &mut record.text[written..]);
            input = &input[read..];
            written += wrote;
            if matches!(result, ReadFieldResult::Field { .. }) {
                record.end_cell(written);
            }
        }
    }
}

impl Record {
    #[inline]
    pub fn clear(&mut self) {
        self.count = 0;
    }

    #[inline]
    pub fn truncate(&mut self, count: usize) {
        self.count = self.count.min(count);
    }

    /// Adds a cell.
    #[inline]
    pub fn push(&mut self, cell: &[u8]) {
        let start = self.starts[self.count];
        self.make_room(start + cell.len());
        self.text[start..][..cell.len()].copy_from_slice(cell);
        self.end_cell(start + cell.len());
    }

    #[inline]
    fn make_room(&mut self, bytes: usize) {
        if self.text.len() < bytes + PADDING_BYTES {
            self.text.resize((bytes + PADDING_BYTES).next_power_of_two(), 0);
        }
    }

    #[inline]
    fn end_cell(&mut self, end: usize) {
        self.count += 1;
        match self.starts.get_mut(self.count) {
            Some(start) => *start = end,
            None => self.starts.push(end),
        }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.count
    }

    /// The count without empty cells at the end.
    #[inline]
    pub fn filled_len(&self) -> usize {
        let mut count = self.len();
        while count > 0 && self.cell(count - 1).is_empty() {
            count -= 1;
        }
        count
    }

    /// All text from the start of a cell, and the cell's length.
    #[inline(always)]
    pub fn padded_cell(&self, column: usize) -> (&[u8], usize) {
        let start = self.starts[column];
        (&self.text[start..], self.starts[column + 1] - start)
    }

    /// A cell without the spaces around it.
    #[inline]
    pub fn cell(&self, column: usize) -> &[u8] {
        let (text, length) = self.padded_cell(column);
        text[..length].trim_ascii()
    }

    pub fn cells(&self) -> impl Iterator<Item = &[u8]> {
        (0..self.filled_len()).map(|column| self.cell(column))
    }
}
