//! One row of cells, and the splitting of a line into them.

use crate::feed::Result;
use crate::feed::text::Lines;

/// After the last cell, so that text can be read many bytes at a time.
const PADDING: [u8; 72] = [0; 72];

#[derive(Default)]
pub struct Record {
    /// The cells, each followed by one byte that is no part of a number.
    text: Vec<u8>,
    /// Where each cell starts, and where one more would.
    starts: Vec<u32>,
}

impl Record {
    /// Splits the current line, with those after it that a quoted cell runs over.
    #[inline]
    pub fn read(&mut self, lines: &mut Lines, delimiter: u8) -> Result<()> {
        while !self.split(lines.line(), delimiter) {
            if !lines.join_next()? {
                return Err(lines.error("expected a closing quote, found none"));
            }
        }
        Ok(())
    }

    /// Splits a line, and tells whether all its quotes are closed.
    #[inline]
    pub fn split(&mut self, line: &[u8], delimiter: u8) -> bool {
        self.clear();
        if memchr::memchr(b'"', line).is_some() {
            return self.split_quoted(line, delimiter);
        }
        self.text.extend_from_slice(line);
        self.text.push(delimiter);
        self.pad();
        for (index, block) in self.text.as_chunks::<64>().0.iter().enumerate().take(line.len() / 64 + 1) {
            let mut found = positions_of(delimiter, block);
            self.starts.extend((0..found.count_ones()).map(|_| {
                let start = 64 * index as u32 + found.trailing_zeros() + 1;
                found &= found - 1;
                start
            }));
        }
        true
    }

    /// The usual rules, and spaces may come before an opening quote.
    fn split_quoted(&mut self, line: &[u8], delimiter: u8) -> bool {
        let (mut quoted, mut just_closed, mut blank) = (false, false, true);
        for &byte in line {
            let closed = std::mem::take(&mut just_closed);
            match byte {
                b'"' if quoted => (quoted, just_closed) = (false, true),
                b'"' if closed => {
                    quoted = true;
                    self.text.push(byte);
                }
                b'"' if blank => (quoted, blank) = (true, false),
                _ if byte == delimiter && !quoted => {
                    self.push(b"");
                    blank = true;
                }
                _ => {
                    blank &= byte == b' ';
                    self.text.push(byte);
                }
            }
        }
        self.push(b"");
        self.pad();
        !quoted
    }

    #[inline]
    pub fn clear(&mut self) {
        self.text.clear();
        self.starts.clear();
        self.starts.push(0);
    }

    /// Ends a cell with these bytes. Call `pad` after the last.
    #[inline]
    pub fn push(&mut self, cell: &[u8]) {
        self.text.extend_from_slice(cell);
        self.text.push(0);
        self.starts.push(self.text.len() as u32);
    }

    #[inline]
    pub fn pad(&mut self) {
        self.text.extend_from_slice(&PADDING);
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.starts.len().saturating_sub(1)
    }

    /// The count without empty cells at the end.
    #[inline]
    pub fn filled_len(&self) -> usize {
        (0..self.len()).rfind(|&column| !self.cell(column).is_empty()).map_or(0, |last| last + 1)
    }

    /// All text from the start of a cell, and the cell's length.
    #[inline(always)]
    pub fn padded_cell(&self, column: usize) -> (&[u8], usize) {
        let (start, next) = (self.starts[column] as usize, self.starts[column + 1] as usize);
        (&self.text[start..], next - start - 1)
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

/// A bit for each byte of the block that equals `wanted`.
#[inline(always)]
fn positions_of(wanted: u8, block: &[u8; 64]) -> u64 {
    let matches = block.map(|byte| u8::from(byte == wanted));
    // The product gathers the lowest bit of each of eight bytes into its top byte.
    let gather = |bytes: &[u8; 8]| u64::from_le_bytes(*bytes).wrapping_mul(0x0102_0408_1020_4080) >> 56;
    matches
        .as_chunks()
        .0
        .iter()
        .enumerate()
        .fold(0, |bits, (index, bytes)| bits | gather(bytes) << (8 * index))
}
