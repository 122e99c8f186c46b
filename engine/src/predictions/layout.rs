//! Where everything lies in a ring's memory: a header, the output names, the symbols, the lanes, the
//! withdrawals, then the former names.

use std::ops::RangeInclusive;

use super::error::RingError;
use super::lane::LINE_WORDS;
use super::prediction::record_words;

pub const MAGIC: u64 = u64::from_le_bytes(*b"attickRG");
/// Format 1 ends after the lanes.
pub const FORMAT_VERSION: u64 = 2;
/// Parts lie 128 bytes apart, since cores fetch cache lines in pairs.
pub const BLOCK_WORDS: usize = 16;
/// The header word that the writer sets when it closes in good order.
pub const CLOSED_WORD: usize = BLOCK_WORDS - 1;
/// A name's slot is a block: the stamp, a word for the symbol, then the text.
pub const MAX_NAME_BYTES: usize = (BLOCK_WORDS - 2) * 8;

/// The names of removed symbols that are kept: one for each prediction that a lane holds, within these bounds.
const FORMER_NAMES: RangeInclusive<usize> = 1 << 10..=1 << 16;

/// The sizes of a ring.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    /// Writing threads.
    pub lanes: usize,
    /// Predictions that a lane keeps, rounded up to a power of two.
    pub capacity: usize,
    pub outputs: usize,
    pub max_symbols: usize,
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

/// A checked [`Shape`], with the offsets that follow from it, in words.
#[derive(Clone, Copy)]
pub struct Layout {
    pub shape: Shape,
    pub names_bytes: usize,
    pub slot_words: usize,
    pub symbols_start: usize,
    pub lanes_start: usize,
    pub lane_words: usize,
    pub withdrawals_start: usize,
    pub former_names_start: usize,
    /// 0 in format 1.
    pub former_names: usize,
    words: usize,
}

fn check(what: &'static str, found: usize, range: RangeInclusive<usize>) -> Result<(), RingError> {
    let (least, most) = (*range.start(), *range.end());
    if range.contains(&found) { Ok(()) } else { Err(RingError::Size { what, least, most, found }) }
}

impl Layout {
    pub fn new(mut shape: Shape, names_bytes: usize) -> Result<Self, RingError> {
        shape.check()?;
        check("output names in bytes", names_bytes, 0..=1 << 26)?;
        shape.capacity = shape.capacity.next_power_of_two();
        let slot_words = (1 + record_words(shape.outputs)).next_multiple_of(LINE_WORDS);
        let symbols_start = BLOCK_WORDS + names_bytes.div_ceil(8).next_multiple_of(BLOCK_WORDS);
        let lanes_start = symbols_start + shape.max_symbols * (BLOCK_WORDS + 2 * slot_words);
        let lane_words = BLOCK_WORDS + shape.capacity * slot_words;
        let withdrawals_start = lanes_start + shape.lanes * lane_words;
        let former_names_start = withdrawals_start + (2 * shape.max_symbols).next_multiple_of(BLOCK_WORDS);
        let former_names = shape.capacity.clamp(*FORMER_NAMES.start(), *FORMER_NAMES.end());
        let layout = Self {
            shape,
            names_bytes,
            slot_words,
            symbols_start,
            lanes_start,
            lane_words,
            withdrawals_start,
            former_names_start,
            former_names,
            words: former_names_start + (1 + former_names) * BLOCK_WORDS,
        };
        check("size in bytes", layout.bytes(), 0..=1 << 34)?;
        Ok(layout)
    }

    pub fn bytes(&self) -> usize {
        8 * self.words
    }

    /// The leading bytes, which are all that ticks write.
    pub fn tick_bytes(&self) -> usize {
        8 * self.former_names_start
    }

    pub fn header(&self) -> [u64; BLOCK_WORDS] {
        let Shape { lanes, capacity, outputs, max_symbols } = self.shape;
        let mut header = [0; BLOCK_WORDS];
        header[..2].copy_from_slice(&[MAGIC, FORMAT_VERSION]);
        header[2..7]
            .copy_from_slice(&[lanes, capacity, outputs, max_symbols, self.names_bytes].map(|n| n as u64));
        header
    }

    pub fn from_header(header: &[u64; BLOCK_WORDS]) -> Result<Self, RingError> {
        let [lanes, capacity, outputs, max_symbols, names_bytes] =
            [2, 3, 4, 5, 6].map(|at| header[at] as usize);
        let layout = Self::new(Shape { lanes, capacity, outputs, max_symbols }, names_bytes)?;
        Ok(match header[1] {
            1 => Self { former_names: 0, words: layout.withdrawals_start, ..layout },
            _ => layout,
        })
    }
}
