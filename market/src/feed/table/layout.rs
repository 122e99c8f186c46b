//! Finding the delimiter, the header and the decimal mark of a text table.

use super::Record;
use crate::feed::Result;
use crate::feed::text::{Lines, Number};

/// Titles, notes and comments may come before the header.
const MAX_TITLE_LINES: usize = 100;
const MAX_COLUMNS: usize = 1 << 16;
/// How much of a file is searched for a decimal comma.
const SAMPLE_BYTES: usize = 1 << 15;
/// A line with fewer cells may be a title with a comma in it.
const FULL_ROW_CELLS: usize = 4;

#[derive(Default)]
pub struct Layout {
    pub delimiter: u8,
    pub point: u8,
    pub width: usize,
    pub unnamed: usize,
    /// Empty if there is no header.
    pub names: Vec<String>,
    pub header_line: Vec<u8>,
}

impl Layout {
    /// Stops before the first row of data. The header is the widest line before that, if it is wide enough.
    pub fn find(lines: &mut Lines) -> Result<Self> {
        let (mut record, mut layout) = (Record::default(), Self { delimiter: b',', ..Self::default() });
        for _ in 0..MAX_TITLE_LINES {
            if !lines.advance()? {
                break;
            }
            record.read(lines, layout.delimiter)?;
            let delimiter = layout.delimiter_of(lines.line(), &mut record);
            let width = count_cells(lines.line(), delimiter, &mut record);
            if width > MAX_COLUMNS {
                return Err(
                    lines.error(format_args!("expected at most {MAX_COLUMNS} columns, found {width}"))
                );
            }
            if !is_comment(lines.line()) && layout.is_data(&record) {
                if layout.width <= width / 2 {
                    layout = Self { delimiter, width, ..Self::default() };
                }
                lines.hold();
                break;
            }
            // A line of units or notes may lie under the header, and a narrow header may lie under a title.
            let may_be_title = layout.width < FULL_ROW_CELLS || is_comment(&layout.header_line);
            if width > layout.width || width == layout.width && may_be_title {
                let (names, header_line) = (record.cells().map(normalise).collect(), lines.line().to_vec());
                layout =
                    Self { delimiter, width, unnamed: record.len() - width, names, header_line, ..layout };
            }
        }
        // Looking ahead would hold up a live pipe, and between commas a comma is no decimal mark.
        let commas =
            layout.delimiter != b',' && has_decimal_commas(lines.look_ahead(SAMPLE_BYTES), layout.delimiter);
        Ok(Self { point: if commas { b',' } else { b'.' }, ..layout })
    }

    /// The header's delimiter if it fits. Commas may be decimal marks, so any other that is as common wins.
    fn delimiter_of(&self, line: &[u8], record: &mut Record) -> u8 {
        if self.width > 1 && count_cells(line, self.delimiter, record) == self.width {
            return self.delimiter;
        }
        let commas = count_cells(line, b',', record);
        let fits = |&delimiter: &u8| count_cells(line, delimiter, record) >= commas.saturating_sub(1).max(2);
        b";\t|".iter().copied().find(fits).unwrap_or(b',')
    }

    /// Whether a line that follows what has been seen so far is a row of data.
    fn is_data(&self, record: &Record) -> bool {
        let (width, numbers) = (record.filled_len(), record.cells().filter(|cell| is_numeric(cell)).count());
        // pandas heads a table that has no names with the columns' numbers.
        let mut numbered = record.cells().skip_while(|cell| cell.is_empty()).zip(0u32..);
        if width >= FULL_ROW_CELLS
            && self.width < width
            && numbered.all(|(cell, at)| cell == at.to_string().as_bytes())
        {
            return false;
        }
        if self.width >= FULL_ROW_CELLS {
            return numbers > 0;
        }
        numbers >= FULL_ROW_CELLS
            || width == self.width && numbers > 0 && (numbers == width || self.names_a_time_or_symbol())
    }

    fn names_a_time_or_symbol(&self) -> bool {
        self.names.iter().any(|name| name.starts_with("time") || name == "symbol" || name == "ticker")
    }
}

fn count_cells(line: &[u8], delimiter: u8, record: &mut Record) -> usize {
    record.split(line, delimiter);
    record.filled_len()
}

/// A spreadsheet's error values, such as `#DIV/0!` and `#N/A`, start a damaged row and not a comment.
fn is_comment(line: &[u8]) -> bool {
    let first_cell = line.split(|byte| b",;\t|".contains(byte)).next().unwrap_or_default();
    line.starts_with(b"#") && !matches!(first_cell, b"#N/A" | [_, b'A'..=b'Z', .., b'!' | b'?'])
}

pub fn normalise(name: &[u8]) -> String {
    String::from_utf8_lossy(name).to_lowercase().trim_start_matches('#').trim().replace([' ', '-'], "_")
}

/// Whether a cell looks like a number or a time, however it is punctuated.
pub fn is_numeric(cell: &[u8]) -> bool {
    matches!(cell, [b'0'..=b'9', ..] | [b'-' | b'+' | b'.', b'0'..=b'9', ..])
        && cell.iter().all(|byte| !byte.is_ascii_alphabetic() || b"eETZ".contains(byte))
}

/// Whether some cell has a comma that cannot be a thousands separator.
fn has_decimal_commas(sample: &[u8], delimiter: u8) -> bool {
    let mut cells = sample.split(|&byte| byte == delimiter || b"\r\n\"".contains(&byte));
    // The sample may end in the middle of a cell.
    cells.next_back();
    cells.map(<[u8]>::trim_ascii).any(|cell| {
        let cell = cell.strip_prefix(b"-").unwrap_or(cell);
        let could_be_thousands = |at: usize| (1..=3).contains(&at) && cell.len() == at + 4 && cell[0] != b'0';
        memchr::memchr(b',', cell).is_some_and(|at| !could_be_thousands(at))
            && Number::parse(cell, cell.len(), b',').is_some()
    })
}
