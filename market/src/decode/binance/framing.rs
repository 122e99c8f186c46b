//! Where a message ends in a stream: at a line break, or at the end of its JSON, as a WebSocket sends none.

use serde::{Deserialize, Serialize};

use crate::decode::protocol::MAX_RECORD_BYTES;

/// How far the search through one message has come, so that no byte is looked at twice.
#[derive(Default, Serialize, Deserialize)]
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
        let end = unsearched.iter().position(|&byte| self.ends_at(byte));
        self.searched += end.map_or(unsearched.len(), |at| at + 1);
        (end.is_some() || self.searched == MAX_RECORD_BYTES).then(|| std::mem::take(self).searched)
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
