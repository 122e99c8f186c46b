//! A prediction, and its form as a record of words.

use std::time::{SystemTime, UNIX_EPOCH};

use attick_market::Status;

use super::lane::LINE_WORDS;

/// With the stamp, these and four outputs fill one cache line.
const FIXED_WORDS: usize = 5;
const STATUS_SHIFT: u32 = 32;
const ANSWERED: u64 = 1 << 39;

/// What the engine publishes for every tick.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Prediction<'a> {
    pub symbol: u32,
    /// Counts the symbol's ticks from 0.
    pub sequence: u64,
    /// The event's time, as the feed gave it.
    pub time_ns: i64,
    /// When the prediction was published, by [`now_ns`].
    pub published_ns: i64,
    pub status: Status,
    pub model_version: u64,
    /// Empty where the tick has no answer.
    pub outputs: &'a [f32],
}

/// Nanoseconds since the Unix epoch: the one clock that every process shares. Linux reads it with no system call.
#[inline]
pub fn now_ns() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_nanos() as i64)
}

pub fn record_words(outputs: usize) -> usize {
    (FIXED_WORDS + outputs.div_ceil(2)).max(LINE_WORDS - 1)
}

impl<'a> Prediction<'a> {
    #[inline]
    pub(super) fn encode(&self, record: &mut [u64]) {
        let answered = if self.outputs.is_empty() { 0 } else { ANSWERED };
        let first = u64::from(self.symbol) | (self.status as u64) << STATUS_SHIFT | answered;
        let (fixed, outputs) = record.split_at_mut(FIXED_WORDS);
        let times = [self.time_ns as u64, self.published_ns as u64];
        fixed.copy_from_slice(&[first, self.sequence, times[0], times[1], self.model_version]);
        // Whole words, because the checksum loads them at once and two half stores would not be forwarded.
        for (word, pair) in outputs.iter_mut().zip(self.outputs.chunks(2)) {
            *word = bytemuck::cast([pair[0], pair[pair.len() - 1]]);
        }
    }

    #[inline]
    pub(super) fn decode(record: &'a [u64], outputs: usize) -> Option<Self> {
        let answered = record[0] & ANSWERED != 0;
        Some(Self {
            symbol: record[0] as u32,
            sequence: record[1],
            time_ns: record[2] as i64,
            published_ns: record[3] as i64,
            status: Status::from_code(((record[0] & !ANSWERED) >> STATUS_SHIFT) as u8)?,
            model_version: record[4],
            outputs: &bytemuck::cast_slice(&record[FIXED_WORDS..])[..if answered { outputs } else { 0 }],
        })
    }
}
