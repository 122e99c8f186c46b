//! One row of a model's inputs.

use crate::book::Quote;
use crate::status::Status;

/// Only the rows of [`Feed::for_each_row`](crate::Feed::for_each_row) have their `sequence` and `stream`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Row<'a> {
    /// The symbol that ticked.
    pub symbol: u32,
    /// Counts the symbol's ticks from 0, as predictions do.
    pub sequence: u64,
    /// The rows that a model reads one after another have the same: the symbol's slot, or 0 for a basket.
    pub stream: u32,
    /// Its tick's time, on the feed's clock.
    pub time_ns: i64,
    /// In currency units. NaN for a row that came with no book.
    pub mid: f64,
    /// The best bid and ask at its tick. Zeros for a row that came with no book.
    pub quote: Quote,
    /// `Ok`, or `Partial` if its book was.
    pub status: Status,
    /// The model must forget its history first: a gap or a long silence has ended, or a new day has begun.
    pub reset_model: bool,
    /// May hold values that are not finite; such a row is `invalid`.
    pub values: &'a [f32],
}

impl<'a> Row<'a> {
    /// A row that came with no book.
    pub(crate) fn ready(symbol: u32, time_ns: i64, values: &'a [f32]) -> Self {
        Self {
            symbol,
            sequence: 0,
            stream: symbol,
            time_ns,
            mid: f64::NAN,
            quote: Quote::default(),
            status: Status::Ok,
            reset_model: false,
            values,
        }
    }
}
