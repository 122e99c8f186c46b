//! Finding the delimiter, the header and the decimal mark of a text table.

use foldhash::HashMap;

use super::heading::Heading;
use super::names::{self, SIDE, SYMBOL, TIME};
use super::record::{Record, Splitter};
use crate::decode::error::Result;
use crate::decode::number::Number;
use crate::files::lines::Lines;

/// The first is the one to assume.
const DELIMITERS: [u8; 4] = *b",;\t|";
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
    pub headings: Vec<Heading>,
    pub header_line: Vec<u8>,
}

impl Layout {
    /// Stops before the first row of data. The header is the widest line before that, if it is wide enough.
    pub fn find(lines: &mut Lines) -> Result<Self> {
        let mut splitters = Splitters::default();
        let mut layout = Self { delimiter: DELIMITERS[0], ..Self::default() };
        for _ in 0..MAX_TITLE_LINES {
            if !lines.advance()? {
                break;
            }
            splitters.read(lines, layout.delimiter)?;
            let delimiter = layout.delimiter_of(lines.line(), &mut splitters);
            let width = splitters.count_cells(lines.line(), delimiter);
            let record = &splitters.record;
            if width > MAX_COLUMNS {
                return Err(
                    lines.error(format_args!("expected at most {MAX_COLUMNS} columns, found {width}"))
                );
            }
            if !is_comment(lines.line()) && layout.is_data(record) {
                if layout.width <= width / 2 {
                    layout = Self { delimiter, width, ..Self::default() };
                }
                lines.hold();
                break;
            }
            // A line of units or notes may lie under the header, and a narrow header may lie under a title.
            let is_narrow = layout.width < FULL_ROW_CELLS && !layout.has_name_among(SIDE);
            let may_be_title = is_narrow || is_comment(&layout.header_line);
            if width > layout.width || width == layout.width && may_be_title {
                let headings = record.cells().map(Heading::new).collect();
                let header_line = lines.line().to_vec();
                layout =
                    Self { delimiter, width, unnamed: record.len() - width, headings, header_line, ..layout };
            }
        }
        Ok(Self { point: decimal_mark(lines, layout.delimiter), ..layout })
    }

    /// The header's delimiter if it fits. Commas may be decimal marks, so any other that is as common wins.
    fn delimiter_of(&self, line: &[u8], splitters: &mut Splitters) -> u8 {
        if self.width > 1 && splitters.count_cells(line, self.delimiter) == self.width {
            return self.delimiter;
        }
        let [comma, others @ ..] = DELIMITERS;
        let least = splitters.count_cells(line, comma).saturating_sub(1).max(2);
        let fits =
            |&delimiter: &u8| line.contains(&delimiter) && splitters.count_cells(line, delimiter) >= least;
        others.into_iter().find(fits).unwrap_or(comma)
    }

    /// Whether a line that follows what has been seen so far is a row of data.
    fn is_data(&self, record: &Record) -> bool {
        let width = record.filled_len();
        let numbers = record.cells().filter(|cell| is_numeric(cell)).count();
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
        let is_mostly_numbers = 2 * numbers > width;
        numbers >= FULL_ROW_CELLS
            || width == self.width && numbers > 0 && (is_mostly_numbers || self.has_known_name())
    }

    fn has_known_name(&self) -> bool {
        let starts_with_time =
            self.headings.iter().any(|heading| heading.name().to_lowercase().starts_with("time"));
        starts_with_time || [TIME, SYMBOL, SIDE].iter().any(|known| self.has_name_among(known))
    }

    fn has_name_among(&self, known: &[&str]) -> bool {
        self.headings.iter().any(|heading| names::is_among(heading.name(), known))
    }
}

/// A splitter for each delimiter that has been tried, and the last line that one of them split.
#[derive(Default)]
struct Splitters {
    tried: HashMap<u8, Splitter>,
    record: Record,
}

impl Splitters {
    fn read(&mut self, lines: &mut Lines, delimiter: u8) -> Result<()> {
        self.tried.entry(delimiter).or_insert_with(|| Splitter::new(delimiter)).read(lines, &mut self.record)
    }

    fn count_cells(&mut self, line: &[u8], delimiter: u8) -> usize {
        self.tried.entry(delimiter).or_insert_with(|| Splitter::new(delimiter)).split(line, &mut self.record);
        self.record.filled_len()
    }
}

/// A spreadsheet's error values, such as `#DIV/0!` and `#N/A`, start a damaged row and not a comment.
fn is_comment(line: &[u8]) -> bool {
    let first_cell = line.split(|byte| DELIMITERS.contains(byte)).next().unwrap_or_default();
    line.starts_with(b"#") && !matches!(first_cell, b"#N/A" | [_, b'A'..=b'Z', .., b'!' | b'?'])
}

/// Whether a cell looks like a number or a time, however it is punctuated.
pub fn is_numeric(cell: &[u8]) -> bool {
    matches!(cell, [b'0'..=b'9', ..] | [b'-' | b'+' | b'.', b'0'..=b'9', ..])
        && cell.iter().all(|byte| !byte.is_ascii_alphabetic() || b"eETZ".contains(byte))
}

/// Looking ahead holds up a live pipe, so it is done only where the first row leaves the mark open.
fn decimal_mark(lines: &mut Lines, delimiter: u8) -> u8 {
    if delimiter == b',' {
        return b'.';
    }
    let shown = shown_mark(lines.line(), delimiter).or_else(|| {
        let sample = lines.look_ahead(SAMPLE_BYTES);
        // The sample may end in the middle of a cell.
        let is_cut = sample.len() >= SAMPLE_BYTES;
        let end = if is_cut { memchr::memrchr2(b'\n', b'\r', sample).unwrap_or(0) } else { sample.len() };
        shown_mark(&sample[..end], delimiter)
    });
    shown.unwrap_or(b'.')
}

/// A comma or else a point, if some number has one that cannot be a thousands separator.
fn shown_mark(text: &[u8], delimiter: u8) -> Option<u8> {
    let shows = |cell: &[u8], mark: u8| {
        let cell = cell.strip_prefix(b"-").unwrap_or(cell);
        let could_be_thousands = |at: usize| (1..=3).contains(&at) && cell.len() == at + 4 && cell[0] != b'0';
        memchr::memchr(mark, cell).is_some_and(|at| !could_be_thousands(at))
            && Number::parse(cell, cell.len(), mark).is_some()
    };
    let cells = || text.split(|&byte| byte == delimiter || b"\r\n\"".contains(&byte)).map(<[u8]>::trim_ascii);
    [b',', b'.'].into_iter().find(|&mark| cells().any(|cell| shows(cell, mark)))
}
