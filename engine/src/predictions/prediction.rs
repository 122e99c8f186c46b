//! A prediction, and its form as a record of words.

use std::time::{SystemTime, UNIX_EPOCH};

use attick_market::{Quote, Status};

/// The words before the outputs. With the stamp, they and up to eight outputs fill a pair of cache lines.
pub const FIXED_WORDS: usize = 11;
/// The same in ring formats 1 and 2, whose records end with the model's version.
pub const EARLIER_FIXED_WORDS: usize = 5;

/// The first word holds the symbol, then the status, then whether there is an answer.
const STATUS_SHIFT: u32 = 32;
const ANSWERED: u64 = 1 << 39;

/// What the engine publishes for every tick.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Prediction<'a> {
    /// The id that `add_symbol` gave. A subscriber's `symbol_name` turns it into the name.
    pub symbol: u32,
    /// Counts the symbol's ticks from 0.
    pub sequence: u64,
    /// The event's time, as the feed gave it.
    pub time_ns: i64,
    /// When the event was received: the time that the caller gave, or else when it was handed in, by
    /// [`now_ns`].
    pub received_ns: i64,
    /// When the prediction was published, by [`now_ns`].
    pub published_ns: i64,
    /// Whether there is an answer, and how far it can be trusted.
    pub status: Status,
    /// The checksum of the model that answered. It changes when a swap reaches this symbol.
    pub model_version: u64,
    /// Tells one run of an engine from the next: the time at which it was made, by [`now_ns`].
    pub run: u64,
    /// The caller's own number, as it was set when the event was handed in.
    pub tag: u64,
    /// The best bid and ask after this tick. Zeros for a ready row or a refused event.
    pub quote: Quote,
    /// Empty where the tick has no answer.
    pub outputs: &'a [f32],
}

/// A tick with no answer, and zeros elsewhere.
impl Default for Prediction<'_> {
    fn default() -> Self {
        Self {
            symbol: 0,
            sequence: 0,
            time_ns: 0,
            received_ns: 0,
            published_ns: 0,
            status: Status::Warming,
            model_version: 0,
            run: 0,
            tag: 0,
            quote: Quote::default(),
            outputs: &[],
        }
    }
}

/// Nanoseconds since the Unix epoch: the one clock that every process shares. Linux reads it with no system
/// call.
#[inline]
pub fn now_ns() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_nanos() as i64)
}

impl<'a> Prediction<'a> {
    /// Fills the fixed words, and as many more as the outputs take. The run is the ring's, and is left out.
    #[inline]
    pub(crate) fn encode(&self, record: &mut [u64]) {
        let answered = if self.outputs.is_empty() { 0 } else { ANSWERED };
        let (fixed, outputs) = record.split_at_mut(FIXED_WORDS);
        fixed.copy_from_slice(&[
            u64::from(self.symbol) | (self.status as u64) << STATUS_SHIFT | answered,
            self.sequence,
            self.time_ns as u64,
            self.published_ns as u64,
            self.model_version,
            self.received_ns as u64,
            self.tag,
            self.quote.bid_price as u64,
            self.quote.bid_size.to_bits(),
            self.quote.ask_price as u64,
            self.quote.ask_size.to_bits(),
        ]);
        // Whole words, because the checksum loads them at once and two half stores would not be forwarded.
        for (word, pair) in outputs.iter_mut().zip(self.outputs.chunks(2)) {
            *word = bytemuck::cast([pair[0], pair[pair.len() - 1]]);
        }
    }

    /// `None` if the words are no prediction. What an earlier format's `fixed_words` lack is zero.
    #[inline]
    pub(crate) fn decode(record: &'a [u64], fixed_words: usize, outputs: usize, run: u64) -> Option<Self> {
        let (fixed, answer) = record.split_at_checked(fixed_words)?;
        let (&[first, sequence, time_ns, published_ns, model_version], later) = fixed.split_first_chunk()?;
        let [received_ns, tag, bid_price, bid_size, ask_price, ask_size] = later.try_into().unwrap_or([0; 6]);
        let output_count = if first & ANSWERED == 0 { 0 } else { outputs };
        Some(Self {
            symbol: first as u32,
            sequence,
            time_ns: time_ns as i64,
            received_ns: received_ns as i64,
            published_ns: published_ns as i64,
            status: Status::from_code(((first & !ANSWERED) >> STATUS_SHIFT) as u8)?,
            model_version,
            run,
            tag,
            quote: Quote {
                bid_price: bid_price as i64,
                bid_size: f64::from_bits(bid_size),
                ask_price: ask_price as i64,
                ask_size: f64::from_bits(ask_size),
            },
            outputs: bytemuck::cast_slice(answer).get(..output_count)?,
        })
    }
}
