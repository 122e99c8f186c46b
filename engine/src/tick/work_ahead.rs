//! The streams that could start on their next answer now.

use std::collections::VecDeque;

use attick_process::Spans;

/// Streams' keys in the order of their last ticks, each at most once, so it never outgrows its memory.
pub struct WorkAhead {
    keys: VecDeque<usize>,
    is_listed: Box<[bool]>,
}

impl WorkAhead {
    /// Adds its memory to `spans`.
    pub fn new(streams: usize, spans: &mut Spans) -> Self {
        let queue = Vec::with_capacity(streams);
        let is_listed: Box<[bool]> = vec![false; streams].into();
        spans.add_capacity(&queue);
        spans.add(&is_listed[..]);
        // The conversion keeps the vector's memory.
        Self { keys: queue.into(), is_listed }
    }

    #[inline]
    pub fn add(&mut self, key: usize) {
        if !std::mem::replace(&mut self.is_listed[key], true) {
            self.keys.push_back(key);
        }
    }

    #[inline]
    pub fn take(&mut self) -> Option<usize> {
        self.keys.pop_front().inspect(|&key| self.is_listed[key] = false)
    }
}
