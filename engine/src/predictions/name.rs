//! A symbol's name, and its form as a record of words.

use super::layout::{BLOCK_WORDS, MAX_NAME_BYTES};

/// The bit, above the id in the first word, of a symbol that was removed. The length of the text follows it.
const REMOVED: u64 = 1 << 32;
const LENGTH_SHIFT: u32 = 33;

/// A name's slot, less its stamp.
pub type NameRecord = [u64; BLOCK_WORDS - 1];

pub struct Name<'a> {
    pub symbol: u32,
    pub text: &'a str,
    pub is_removed: bool,
}

impl<'a> Name<'a> {
    pub fn encode(&self) -> NameRecord {
        let length = self.text.len();
        assert!(length <= MAX_NAME_BYTES);
        let removed = if self.is_removed { REMOVED } else { 0 };
        let mut record = NameRecord::default();
        record[0] = u64::from(self.symbol) | removed | (length as u64) << LENGTH_SHIFT;
        bytemuck::cast_slice_mut(&mut record[1..])[..length].copy_from_slice(self.text.as_bytes());
        record
    }

    pub fn decode(record: &'a NameRecord) -> Option<Self> {
        let length = (record[0] >> LENGTH_SHIFT) as usize;
        let text = str::from_utf8(bytemuck::cast_slice(&record[1..]).get(..length)?).ok()?;
        Some(Self { symbol: record[0] as u32, text, is_removed: record[0] & REMOVED != 0 })
    }
}
