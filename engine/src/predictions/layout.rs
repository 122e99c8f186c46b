//! Where everything lies in a ring's memory: a header, the output names, the symbols, the lanes, the
//! withdrawals, the former names, then the board that the monitor writes.

use std::ops::RangeInclusive;

use super::error::RingError;
use super::lane::LINE_WORDS;
use super::prediction::{EARLIER_FIXED_WORDS, FIXED_WORDS};

pub const MAGIC: u64 = u64::from_le_bytes(*b"attickRG");
/// Format 1 ends after the lanes, and format 2 after the former names. Both have shorter records and no run.
pub const FORMAT_VERSION: u64 = 3;
/// Parts lie 128 bytes apart, since cores fetch cache lines in pairs.
pub const BLOCK_WORDS: usize = 16;
/// The header word that the writer sets when it closes in good order.
pub const CLOSED_WORD: usize = BLOCK_WORDS - 1;
/// A name's slot is a block: the stamp, a word for the symbol, then the text.
pub const MAX_NAME_BYTES: usize = (BLOCK_WORDS - 2) * 8;
/// Each of the two slots that take turns to hold the monitor's report: 128 KiB.
pub const REPORT_WORDS: usize = 1 << 14;

/// The names of removed symbols that are kept: one for each prediction that a lane holds, within these
/// bounds.
const FORMER_NAMES: RangeInclusive<usize> = 1 << 10..=1 << 16;

/// The sizes of a ring, and the run that writes it.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    /// Writing threads.
    pub lanes: usize,
    /// Predictions that a lane keeps, rounded up to a power of two.
    pub capacity: usize,
    /// The numbers in one answer.
    pub outputs: usize,
    /// The symbols whose name and newest prediction have a place at one time.
    pub max_symbols: usize,
    /// What readers find in every [`Prediction::run`](super::prediction::Prediction::run).
    pub run: u64,
}

impl Shape {
    pub(crate) fn check(&self) -> Result<(), RingError> {
        check("number of writers", self.lanes, 1..=256)?;
        check("capacity", self.capacity, 2..=1 << 26)?;
        check("number of outputs", self.outputs, 1..=1 << 20)?;
        check("number of symbols", self.max_symbols, 1..=1 << 20)
    }

    /// How far apart the ids of the symbols are that use one slot, one after another.
    pub(crate) fn id_stride(&self) -> usize {
        self.max_symbols.next_power_of_two()
    }

    /// The slot of a symbol: below `max_symbols` for every id that was ever given out.
    #[inline]
    pub(crate) fn slot_of(&self, symbol: u32) -> usize {
        symbol as usize & (self.id_stride() - 1)
    }
}

/// A checked [`Shape`], with the offsets that follow from it, in words. A part that the ring's format lacks
/// starts at or after `words`.
#[derive(Clone, Copy)]
pub struct Layout {
    pub shape: Shape,
    pub names_bytes: usize,
    /// The words of a record that come before its outputs.
    pub fixed_words: usize,
    pub slot_words: usize,
    pub symbols_start: usize,
    pub lanes_start: usize,
    pub lane_words: usize,
    pub withdrawals_start: usize,
    pub former_names_start: usize,
    pub former_names: usize,
    pub board_start: usize,
    words: usize,
}

fn check(what: &'static str, found: usize, range: RangeInclusive<usize>) -> Result<(), RingError> {
    if range.contains(&found) {
        return Ok(());
    }
    Err(RingError::Size { what, least: *range.start(), most: *range.end(), found })
}

impl Layout {
    pub fn new(shape: Shape, names_bytes: usize) -> Result<Self, RingError> {
        Self::of_format(FORMAT_VERSION, shape, names_bytes)
    }

    fn of_format(format: u64, mut shape: Shape, names_bytes: usize) -> Result<Self, RingError> {
        shape.check()?;
        check("output names in bytes", names_bytes, 0..=1 << 26)?;
        shape.capacity = shape.capacity.next_power_of_two();
        let fixed_words = if format < 3 { EARLIER_FIXED_WORDS } else { FIXED_WORDS };
        let slot_words = (1 + fixed_words + shape.outputs.div_ceil(2)).next_multiple_of(LINE_WORDS);
        let symbols_start = BLOCK_WORDS + names_bytes.div_ceil(8).next_multiple_of(BLOCK_WORDS);
        let lanes_start = symbols_start + shape.max_symbols * (BLOCK_WORDS + 2 * slot_words);
        let lane_words = BLOCK_WORDS + shape.capacity * slot_words;
        let withdrawals_start = lanes_start + shape.lanes * lane_words;
        let former_names_start = withdrawals_start + (2 * shape.max_symbols).next_multiple_of(BLOCK_WORDS);
        let former_names = shape.capacity.clamp(*FORMER_NAMES.start(), *FORMER_NAMES.end());
        let board_start = former_names_start + (1 + former_names) * BLOCK_WORDS;
        let words = match format {
            1 => withdrawals_start,
            2 => board_start,
            _ => board_start + 2 * REPORT_WORDS + shape.max_symbols * BLOCK_WORDS,
        };
        check("size in bytes", 8 * words, 0..=1 << 34)?;
        Ok(Self {
            shape,
            names_bytes,
            fixed_words,
            slot_words,
            symbols_start,
            lanes_start,
            lane_words,
            withdrawals_start,
            former_names_start,
            former_names,
            board_start,
            words,
        })
    }

    pub fn bytes(&self) -> usize {
        8 * self.words
    }

    /// The leading bytes, which are all that ticks write.
    pub fn tick_bytes(&self) -> usize {
        8 * self.former_names_start
    }

    /// A slot less its stamp. Formats 1 and 2 leave out the unused words of a slot that is over one line.
    pub fn record_words(&self) -> usize {
        match self.fixed_words {
            FIXED_WORDS => self.slot_words - 1,
            earlier => (earlier + self.shape.outputs.div_ceil(2)).max(LINE_WORDS - 1),
        }
    }

    pub fn header(&self) -> [u64; BLOCK_WORDS] {
        let Shape { lanes, capacity, outputs, max_symbols, run } = self.shape;
        let sizes = [lanes, capacity, outputs, max_symbols, self.names_bytes].map(|size| size as u64);
        // The run twice, since no other word would show that it is damaged.
        let used = [&[MAGIC, FORMAT_VERSION][..], &sizes, &[run, !run]].concat();
        let mut header = [0; BLOCK_WORDS];
        header[..used.len()].copy_from_slice(&used);
        header
    }

    /// The error says what is wrong with the header.
    pub fn from_header(header: &[u64; BLOCK_WORDS]) -> Result<Self, String> {
        let [_, format, lanes, capacity, outputs, max_symbols, names_bytes, run, inverted_run, ..] = *header;
        if !(1..=FORMAT_VERSION).contains(&format) {
            return Err(format!("expected ring format 1 to {FORMAT_VERSION}, found {format}"));
        }
        if format >= 3 && run != !inverted_run {
            return Err("the ring's header is damaged".into());
        }
        let shape = Shape {
            lanes: lanes as usize,
            capacity: capacity as usize,
            outputs: outputs as usize,
            max_symbols: max_symbols as usize,
            run,
        };
        Self::of_format(format, shape, names_bytes as usize).map_err(|error| error.to_string())
    }
}
