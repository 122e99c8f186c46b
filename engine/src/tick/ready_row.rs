//! A tick with no book behind it.

use attick_market::Status;

use crate::journal::{Receipt, Step};

/// A row of a model's inputs that the gateway has made itself.
#[derive(Clone, Copy)]
pub struct ReadyRow<'a> {
    pub symbol: u32,
    pub time_ns: i64,
    /// `Ok` or `Partial`.
    pub status: Status,
    pub values: &'a [f32],
}

impl<'a> ReadyRow<'a> {
    #[inline]
    pub fn as_step(self, receipt: Receipt) -> Step<'a> {
        let Self { symbol, time_ns, status, values } = self;
        Step::Row { symbol, time_ns, status, row: values, receipt }
    }
}
