//! The steps of a worker. Its answers follow from these alone, so they are what a journal keeps.

use attick_market::{Event, Status};

/// What a gateway says about an input. The input's prediction carries it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Receipt {
    /// When it was received, in nanoseconds since the Unix epoch. With 0, the engine reads its own clock.
    pub received_ns: i64,
    /// Any number, such as that of the venue's message.
    pub tag: u64,
}

/// One thing that a worker does. The first two are inputs.
#[derive(Clone, Copy, Debug)]
pub enum Step<'a> {
    Event(&'a Event, Receipt),
    Row {
        symbol: u32,
        time_ns: i64,
        status: Status,
        row: &'a [f32],
        receipt: Receipt,
    },
    /// The worker carries out its part of the operation with this number.
    Operation(u64),
    /// The waiting ticks are run as one batch. Where a batch ends can change an answer's last bits.
    EndOfBatch,
}
