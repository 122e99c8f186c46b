//! One row of a model's inputs.

use crate::status::Status;

/// One row of model inputs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Row<'a> {
    pub symbol: u32,
    pub time_ns: i64,
    /// In currency units. NaN for a row that came with no book.
    pub mid: f64,
    /// `Ok`, or `Partial` if its book was.
    pub status: Status,
    /// The model must forget its history first: a gap has ended, or a new day has begun.
    pub reset_model: bool,
    /// May hold values that are not finite; such a row is `invalid`.
    pub values: &'a [f32],
}

impl<'a> Row<'a> {
    /// A row that came with no book.
    pub(crate) fn ready(symbol: u32, time_ns: i64, values: &'a [f32]) -> Self {
        Self { symbol, time_ns, mid: f64::NAN, status: Status::Ok, reset_model: false, values }
    }
}
