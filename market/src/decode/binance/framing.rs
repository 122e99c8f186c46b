//! Where a message ends in a stream: at a line break, or at the end of its JSON, as a WebSocket sends none.

use serde::{Deserialize, Serialize};

use crate::decode::protocol::MAX_RECORD_BYTES;
use crate::vectors::{BLOCK_BYTES, places_in};

/// How far the search through one message has come, so that no byte is looked at twice.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct EndFinder {
    searched: usize,
    open_brackets: usize,
    in_string: bool,
    is_escaped: bool,
}

impl EndFinder {
    /// The length of the message that `bytes` start with, once they hold it. One that is too long is cut.
    pub fn find(&mut self, bytes: &[u8]) -> Option<usize> {
        let unsearched = &bytes[self.searched..bytes.len().min(MAX_RECORD_BYTES)];
        let end = self.search(unsearched);
        self.searched += end.map_or(unsearched.len(), |at| at + 1);
        (end.is_some() || self.searched == MAX_RECORD_BYTES).then(|| std::mem::take(self).searched)
    }

    /// The place of the message's last byte. Line breaks and escapes are taken singly, and the rest by blocks.
    fn search(&mut self, bytes: &[u8]) -> Option<usize> {
        let mut at = 0;
        while at < bytes.len() {
            let rest = &bytes[at..];
            let mut padded = [b'\n'; BLOCK_BYTES];
            let block = rest.first_chunk().unwrap_or_else(|| {
                padded[..rest.len()].copy_from_slice(rest);
                &padded
            });
            let singles = places_in(block, |byte| (byte == b'\n') | (byte == b'\r') | (byte == b'\\'));
            let plain = if self.is_escaped { 0 } else { singles.trailing_zeros() };
            let end = match plain {
                0 => self.ends_at(rest[0]).then_some(0),
                _ => self.search_plain(block, u64::MAX >> (u64::BITS - plain)),
            };
            if let Some(end) = end {
                return Some(at + end);
            }
            at += plain.max(1) as usize;
        }
        None
    }

    /// Does as [`ends_at`](Self::ends_at) would for each of the block's first bytes, which `plain` has a bit for.
    #[inline(always)]
    fn search_plain(&mut self, block: &[u8; BLOCK_BYTES], plain: u64) -> Option<usize> {
        let quotes = places_in(block, |byte| byte == b'"') & plain;
        // Each bit becomes the parity of the quotes up to it.
        let toggled = [1, 2, 4, 8, 16, 32].iter().fold(quotes, |parity, shift| parity ^ parity << shift);
        let outside = if self.in_string { toggled } else { !toggled };
        // A square bracket differs from its curly one in the same bit as a capital from its small letter.
        let is_bracket = |byte: u8| (byte | b' ' == b'{') | (byte | b' ' == b'}');
        let mut brackets = places_in(block, is_bracket) & outside & plain;
        while brackets != 0 {
            let at = brackets.trailing_zeros() as usize;
            let opens = block[at] | b' ' == b'{';
            self.open_brackets = (self.open_brackets + 2 * usize::from(opens)).saturating_sub(1);
            if self.open_brackets == 0 {
                return Some(at);
            }
            brackets &= brackets - 1;
        }
        self.in_string ^= quotes.count_ones() % 2 == 1;
        None
    }

    #[inline(always)]
    fn ends_at(&mut self, byte: u8) -> bool {
        let is_escaped = std::mem::take(&mut self.is_escaped);
        match byte {
            b'\n' | b'\r' => return true,
            b'\\' => self.is_escaped = !is_escaped,
            b'"' => self.in_string ^= !is_escaped,
            b'{' | b'[' if !self.in_string => self.open_brackets += 1,
            b'}' | b']' if !self.in_string => {
                self.open_brackets = self.open_brackets.saturating_sub(1);
                return self.open_brackets == 0;
            }
            _ => {}
        }
        false
    }
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng};

    use super::*;

    #[test]
    fn blocks_end_a_message_where_single_bytes_do() {
        let mut random = rand_pcg::Pcg64Mcg::seed_from_u64(5);
        let alphabet = [&b"0123456789.,;=|{[{[]}]}\"\"\"".repeat(8)[..], b"\\\\\n\r"].concat();
        for _ in 0..20_000 {
            let length = random.random_range(0..300);
            let text: Vec<_> =
                (0..length).map(|_| alphabet[random.random_range(0..alphabet.len())]).collect();
            let open_brackets = random.random_range(0..6);
            let mut by_blocks = EndFinder { open_brackets, ..EndFinder::default() };
            let mut by_bytes = EndFinder { open_brackets, ..EndFinder::default() };
            let end = text.iter().position(|&byte| by_bytes.ends_at(byte));
            assert_eq!(by_blocks.search(&text), end);
            assert!(end.is_some() || by_blocks == by_bytes);
        }
    }
}
