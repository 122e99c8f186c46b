//! CSV, written without the formatting machinery: a replay writes millions of numbers a second.

use std::io::{self, Write};

use attick_market::PRICE_SCALE;

use super::recent::{Key, RecentTexts};
use crate::printable::printable;

const FLUSH_BYTES: usize = 1 << 16;
/// The bits of a NaN, which no level has as its size, so that a lone number's key is no level's.
const NO_SIZE: u64 = u64::MAX;
/// Outside these, the fast formatter may write an exponent.
const EXPONENT_BELOW: f64 = 1e-4;
const EXPONENT_FROM: f64 = 1e15;

/// Builds rows cell by cell. Dropping it writes the finished rows, so an error loses none of them.
pub struct CsvWriter<W: Write> {
    destination: W,
    /// Each cell is followed by a comma; ending the row turns the last one into a line break.
    buffer: Vec<u8>,
    recent: RecentTexts,
}

impl<W: Write> CsvWriter<W> {
    /// Begins with the header's row. Rows are buffered, so end with [`flush`](Self::flush).
    pub fn new(destination: W, header: impl IntoIterator<Item = String>) -> io::Result<Self> {
        let mut writer =
            Self { destination, buffer: Vec::with_capacity(2 * FLUSH_BYTES), recent: RecentTexts::new() };
        for name in header {
            writer.text(&name);
        }
        writer.end_row()?;
        Ok(writer)
    }

    /// Text that a spreadsheet would run as a formula gets a leading apostrophe, which keeps it text. Escape
    /// codes are spelt out, since any CSV may end up on a terminal.
    pub fn text(&mut self, text: &str) -> &mut Self {
        let is_formula = text.trim_start_matches([' ', '\'']).starts_with(['=', '+', '-', '@', '\t', '\r']);
        let is_plain = |byte: u8| matches!(byte, b' '..=b'~') && !matches!(byte, b',' | b';' | b'"');
        if !is_formula && text.bytes().all(is_plain) {
            return self.cell(text);
        }
        let text = printable(text);
        if !is_formula && !text.contains([',', ';', '"', '\t', '\n']) {
            return self.cell(&text);
        }
        self.cell(&format!("\"{}{}\"", if is_formula { "'" } else { "" }, text.replace('"', "\"\"")))
    }

    /// Adds a cell with the number in decimal.
    pub fn integer(&mut self, value: impl itoa::Integer) -> &mut Self {
        self.cell(itoa::Buffer::new().format(value))
    }

    /// The shortest decimals that read back as the same numbers.
    pub fn floats(&mut self, values: &[f32]) -> &mut Self {
        let mut digits = zmij::Buffer::new();
        for &value in values {
            self.cell(digits.format(value));
        }
        self
    }

    /// The same for a number that may well recur, as features do.
    pub fn recurring_float(&mut self, value: f32) -> &mut Self {
        self.recurring([value.to_bits().into(), NO_SIZE], |csv| csv.floats(&[value]))
    }

    /// A level's price and size, or two empty cells.
    #[inline]
    pub fn level(&mut self, level: Option<(i64, f64)>) -> &mut Self {
        match level {
            Some((price, size)) => {
                self.recurring([price as u64, size.to_bits()], |csv| csv.price(price).size(size))
            }
            None => self.empty(2),
        }
    }

    #[inline]
    fn recurring(&mut self, key: Key, write: impl FnOnce(&mut Self) -> &mut Self) -> &mut Self {
        if !self.recent.recall(key, &mut self.buffer) {
            let start = self.buffer.len();
            write(self);
            self.recent.keep(key, &self.buffer[start..]);
        }
        self
    }

    /// The exact decimal in currency units, with no trailing zeros.
    fn price(&mut self, price: i64) -> &mut Self {
        let scale = PRICE_SCALE as u64;
        let mut digits = itoa::Buffer::new();
        if price < 0 {
            self.buffer.push(b'-');
        }
        let whole = price.unsigned_abs() / scale;
        let fraction = price.unsigned_abs() % scale;
        self.buffer.extend_from_slice(digits.format(whole).as_bytes());
        if fraction != 0 {
            self.buffer.push(b'.');
        }
        // Adding the scale keeps the fraction's leading zeros.
        self.cell(digits.format(scale + fraction)[1..].trim_end_matches('0'))
    }

    /// A plain decimal, never with an exponent.
    fn size(&mut self, size: f64) -> &mut Self {
        if size < EXPONENT_FROM && size == (size as i64) as f64 {
            return self.integer(size as i64);
        }
        if (EXPONENT_BELOW..EXPONENT_FROM).contains(&size) {
            self.cell(zmij::Buffer::new().format(size))
        } else {
            self.cell(&size.to_string())
        }
    }

    /// Adds this many cells with nothing in them.
    pub fn empty(&mut self, cells: usize) -> &mut Self {
        self.buffer.resize(self.buffer.len() + cells, b',');
        self
    }

    /// Ends a row of one cell or more, and writes the buffer out if it has filled.
    pub fn end_row(&mut self) -> io::Result<()> {
        self.buffer.pop();
        self.buffer.push(b'\n');
        if self.buffer.len() >= FLUSH_BYTES { self.flush() } else { Ok(()) }
    }

    /// Writes out what is buffered. Dropping the writer does not.
    pub fn flush(&mut self) -> io::Result<()> {
        let written = self.destination.write_all(&self.buffer);
        self.buffer.clear();
        written.and_then(|()| self.destination.flush())
    }

    /// The text that has not gone to the destination yet. It ends with the cells of the current row.
    #[inline]
    pub(super) fn unwritten(&self) -> &[u8] {
        &self.buffer
    }

    /// Adds whole cells that were once in the [`unwritten`](Self::unwritten) text.
    #[inline]
    pub(super) fn repeat(&mut self, cells: &[u8]) {
        if !cells.is_empty() {
            self.buffer.extend_from_slice(cells);
        }
    }

    fn cell(&mut self, text: &str) -> &mut Self {
        self.buffer.extend_from_slice(text.as_bytes());
        self.buffer.push(b',');
        self
    }
}

impl<W: Write> Drop for CsvWriter<W> {
    fn drop(&mut self) {
        // Anything is left only when another error is already on its way to the user.
        let _ = self.flush();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn row(fill: impl FnOnce(&mut CsvWriter<&mut Vec<u8>>)) -> String {
        let mut bytes = Vec::new();
        let mut csv = CsvWriter::new(&mut bytes, ["header".into()]).unwrap();
        fill(&mut csv);
        csv.end_row().unwrap();
        drop(csv);
        String::from_utf8(bytes).unwrap().strip_prefix("header\n").unwrap().trim_end().into()
    }

    #[test]
    fn prices_and_sizes_are_exact_plain_decimals() {
        let prices = [0, 290_000_000, -50_000_000, 150_000_010_000_000, 1, 100 * PRICE_SCALE, i64::MIN];
        assert_eq!(
            row(|csv| prices.iter().for_each(|&price| _ = csv.price(price))),
            "0,0.29,-0.05,150000.01,0.000000001,100,-9223372036.854775808"
        );
        assert_eq!(
            row(|csv| [18.0, 1.54698, 1e-8, 2e16].iter().for_each(|&size| _ = csv.size(size))),
            "18,1.54698,0.00000001,20000000000000000"
        );
    }

    #[test]
    fn recurring_numbers_are_written_as_they_were_the_first_time() {
        // More than the slots, with some too long for one.
        let levels = (0..9000).map(|step| (step % 3000 * 10_000_000, [0.0, 0.5, 1e-60][step as usize % 3]));
        assert_eq!(
            row(|csv| levels.clone().for_each(|level| _ = csv.level(Some(level)))),
            row(|csv| levels.clone().for_each(|(price, size)| _ = csv.price(price).size(size)))
        );
        let values: Vec<_> = (0..9000).map(|step| (step % 3000) as f32 / 7.0).chain([-0.0]).collect();
        assert_eq!(
            row(|csv| values.iter().for_each(|&value| _ = csv.recurring_float(value))),
            row(|csv| _ = csv.floats(&values))
        );
    }

    #[test]
    fn text_stays_text() {
        let texts = ["AAPL", "=1+1", "A,B", "say \"hi\"", "@x", "'=y", "ES-NQ"];
        assert_eq!(
            row(|csv| texts.iter().for_each(|text| _ = csv.text(text))),
            r#"AAPL,"'=1+1","A,B","say ""hi""","'@x","''=y",ES-NQ"#
        );
    }
}
