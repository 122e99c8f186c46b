//! Predictions, and their statuses.

use std::ffi::c_char;
use std::mem::offset_of;

use attick::{Prediction, Status};

use crate::growing::Growing;

/// The number of values of `AttickStatus`.
pub const ATTICK_STATUSES: usize = 11;

/// The state of a tick. Only the first three come with an answer.
/// cbindgen:prefix-with-name
#[repr(u8)]
pub enum AttickStatus {
    /// The book is sound and the model is warm.
    Ok = 0,
    /// The book began with no snapshot, so resting orders may be missing.
    Partial = 1,
    /// The model has not seen enough ticks. There is no answer while a window is still filling.
    Warming = 2,
    /// The recipe's sampling leaves the tick out, or newest_only leaves it unanswered.
    Skipped = 3,
    /// An input is not finite.
    Invalid = 4,
    /// The best bid is at or above the best ask.
    Crossed = 5,
    /// A side of the book is empty.
    OneSided = 6,
    /// The venue has halted trading in the symbol.
    Halted = 7,
    /// Updates were lost, and no snapshot has come since.
    Gap = 8,
    /// An output was not finite. The stream starts again.
    Overflow = 9,
    /// The device failed. The stream starts again.
    Fault = 10,
}

/// The name of an `AttickStatus`, as in CSV files.
#[unsafe(no_mangle)]
pub extern "C" fn attick_status_name(status: u8) -> *const c_char {
    /// The longest name, and its zero byte, fit in this.
    const ROOM: usize = 16;
    const NAMES: [[u8; ROOM]; ATTICK_STATUSES] = {
        let mut names = [[0; ROOM]; ATTICK_STATUSES];
        let mut index = 0;
        while index < ATTICK_STATUSES {
            let name = Status::ALL[index].name().as_bytes();
            names[index].split_at_mut(name.len()).0.copy_from_slice(name);
            index += 1;
        }
        names
    };
    const { &NAMES }.get(usize::from(status)).map_or(c"unknown".as_ptr(), |name| name.as_ptr().cast())
}

/// Nanoseconds since the Unix epoch, on the clock of `published_ns`.
#[unsafe(no_mangle)]
pub extern "C" fn attick_now_ns() -> i64 {
    attick::predictions::now_ns()
}

/// What the engine publishes for every tick.
#[repr(C)]
pub struct AttickPrediction {
    /// Counts the symbol's ticks from 0.
    pub sequence: u64,
    /// The event's time.
    pub time_ns: i64,
    /// When it was published, on the system's clock, from the Unix epoch.
    pub published_ns: i64,
    /// The checksum of the model that answered. It changes when a swap reaches this symbol.
    pub model_version: u64,
    /// Valid until the next call on the subscriber. Null if the tick has no answer.
    pub outputs: *const f32,
    /// 0 if the tick has no answer.
    pub output_count: usize,
    /// The id that `attick_control_add_symbol` gave.
    pub symbol: u32,
    /// An `AttickStatus`.
    pub status: u8,
    /// When the event was received: the time that the caller gave, or else when it was handed in.
    pub received_ns: i64,
    /// The caller's own number for the event; from a decoder, the number of the venue's message.
    pub tag: u64,
    /// Tells one run of an engine from the next: the time at which it was made.
    pub run: u64,
    /// The best bid and ask, in units of 1 / ATTICK_PRICE_SCALE. An empty side is 0 at size 0, as are both
    /// for a ready row.
    pub bid_price: i64,
    /// The total of all orders at the best bid.
    pub bid_size: f64,
    /// In the units of `bid_price`.
    pub ask_price: i64,
    /// The total of all orders at the best ask.
    pub ask_size: f64,
}

impl Growing for AttickPrediction {
    const NAME: &str = "prediction";
    const EARLIER_SIZES: &[usize] = &[offset_of!(Self, received_ns)];
}

impl From<Prediction<'_>> for AttickPrediction {
    #[inline]
    fn from(prediction: Prediction) -> Self {
        let Prediction { quote, outputs, .. } = prediction;
        Self {
            sequence: prediction.sequence,
            time_ns: prediction.time_ns,
            published_ns: prediction.published_ns,
            model_version: prediction.model_version,
            outputs: if outputs.is_empty() { std::ptr::null() } else { outputs.as_ptr() },
            output_count: outputs.len(),
            symbol: prediction.symbol,
            status: prediction.status as u8,
            received_ns: prediction.received_ns,
            tag: prediction.tag,
            run: prediction.run,
            bid_price: quote.bid_price,
            bid_size: quote.bid_size,
            ask_price: quote.ask_price,
            ask_size: quote.ask_size,
        }
    }
}
