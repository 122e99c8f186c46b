//! Where a tick stands in its model's stream, which its prediction does not say.

/// What the model remembered when it came to a tick.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Past {
    /// The tick did not reach the model.
    Unread,
    /// It had the stream's earlier rows.
    Kept,
    /// It had been told to forget them: by a gap, a new day, a silence or `reset_symbol`.
    Reset,
    /// It had none for another reason: the stream or the model is new, or has overflowed or failed.
    Empty,
}

/// Where a tick stands in its model's stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StreamPlace {
    /// The sequence of rows that the tick belongs to: its symbol's number, or 0 for a basket.
    pub stream: u32,
    /// What the model remembered of that stream.
    pub past: Past,
}
