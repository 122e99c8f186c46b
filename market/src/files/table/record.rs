//! One row of cells, and the splitting of a line into them.

use csv_core::{ReadFieldResult, Reader, ReaderBuilder};

use crate::decode::error::Result;
use crate::files::lines::Lines;
use crate::vectors::{BLOCK_BYTES, places_in};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
/// After the last cell, so that a line can be searched by blocks, and a number read eight bytes at a time.
const PADDING_BYTES: usize = BLOCK_BYTES + 8;

/// Cells in a row, each followed by one byte that is no part of it, as in a line. Both buffers may be longer
/// than what they hold.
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
        record.clear();
        record.make_room(line.len());
        // Where files were joined, a line may start with the mark. The library drops it.
        if memchr::memchr(b'"', line).is_some() || line.starts_with(BYTE_ORDER_MARK) {
            return self.split_quoted(line, record);
        }
        record.text[..line.len()].copy_from_slice(line);
        record.end_cells_at(self.delimiter, line.len());
        true
    }

    fn split_quoted(&mut self, mut input: &[u8], record: &mut Record) -> bool {
        self.reader.reset();
        let mut written = 0;
        loop {
            // A quote opens a cell only as its first byte.
            input = &input[input.iter().take_while(|&&byte| byte == b' ').count()..];
            if input.is_empty() {
                break;
            }
            let (result, read, wrote) = self.reader.read_field(input, &mut record.text[written..]);
            input = &input[read..];
            written += wrote;
            if matches!(result, ReadFieldResult::Field { .. }) {
                record.end_cell(written);
                written += 1;
            }
        }
        record.end_cell(written);
        // A line break is text only inside quotes.
        let (_, _, wrote) = self.reader.read_field(b"\n", &mut record.text[written..]);
        wrote == 0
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
            Some(start) => *start = end + 1,
            None => self.starts.push(end + 1),
        }
    }

    /// Makes cells of the first `length` bytes of the text, which has no quotes.
    #[inline]
    fn end_cells_at(&mut self, delimiter: u8, length: usize) {
        self.text[length] = delimiter;
        self.text[length + 1..][..BLOCK_BYTES].fill(0);
        self.starts.truncate(1);
        let blocks = &self.text.as_chunks().0[..=length / BLOCK_BYTES];
        for (at, block) in blocks.iter().enumerate() {
            let mut places = places_in(block, |byte| byte == delimiter);
            self.starts.extend((0..places.count_ones()).map(|_| {
                let end = at * BLOCK_BYTES + places.trailing_zeros() as usize;
                places &= places - 1;
                end + 1
            }));
        }
        self.count = self.starts.len() - 1;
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
        (&self.text[start..], self.starts[column + 1] - start - 1)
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

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng};

    use super::*;

    #[test]
    fn a_line_with_no_quotes_splits_as_the_library_splits_it() {
        let mut random = rand_pcg::Pcg64Mcg::seed_from_u64(4);
        let mut splitter = Splitter::new(b',');
        let mut plain = Record::default();
        for _ in 0..5000 {
            let alphabet = b",,, ;0123456789-\xac\0";
            let length = random.random_range(1..300);
            let line: Vec<_> =
                (0..length).map(|_| alphabet[random.random_range(0..alphabet.len())]).collect();
            let mut quoted = Record::default();
            quoted.make_room(line.len());
            assert!(splitter.split_quoted(&line, &mut quoted) && splitter.split(&line, &mut plain));
            assert_eq!(plain.len(), quoted.len());
            assert!(plain.cells().eq(quoted.cells()));
        }
    }
}
