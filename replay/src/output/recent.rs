//! The text of recent cells, so that it need not be worked out again.
//!
//! A tick changes one level of a book, and a feed keeps returning to the same few prices and sizes. Copying a
//! cell's text is several times as fast as finding the shortest decimal. Each value has one slot, picked by a
//! hash, and takes it from whichever value was there.

/// Together they fit beside a book in the second-level cache.
const SLOT_BITS: u32 = 11;
/// What is left of a cache line.
const TEXT_BYTES: usize = 47;
/// 2^64 over the golden ratio, which spreads near keys far apart.
const SPREADER: u64 = 0x9e37_79b9_7f4a_7c15;

/// The bits of the one or two numbers that a text shows.
pub type Key = [u64; 2];

#[derive(Clone, Copy)]
struct Slot {
    key: Key,
    /// 0 if the slot is empty.
    length: u8,
    text: [u8; TEXT_BYTES],
}

pub struct RecentTexts(Box<[Slot]>);

impl RecentTexts {
    pub fn new() -> Self {
        Self(vec![Slot { key: [0; 2], length: 0, text: [0; TEXT_BYTES] }; 1 << SLOT_BITS].into())
    }

    /// Adds the key's text to `buffer`, and tells whether it was known.
    #[inline]
    pub fn recall(&self, key: Key, buffer: &mut Vec<u8>) -> bool {
        let slot = &self.0[place(key)];
        let is_known = slot.key == key && slot.length > 0;
        if is_known {
            // A copy of a fixed size is a few instructions, where one of the right size is a call.
            let end = buffer.len() + usize::from(slot.length);
            buffer.extend_from_slice(&slot.text);
            buffer.truncate(end);
        }
        is_known
    }

    /// A text that is too long for a slot is not kept.
    pub fn keep(&mut self, key: Key, text: &[u8]) {
        let slot = &mut self.0[place(key)];
        if let Some(room) = slot.text.get_mut(..text.len()) {
            room.copy_from_slice(text);
            slot.key = key;
            slot.length = text.len() as u8;
        }
    }
}

#[inline]
fn place([first, second]: Key) -> usize {
    ((first ^ second.rotate_left(u32::BITS)).wrapping_mul(SPREADER) >> (u64::BITS - SLOT_BITS)) as usize
}
