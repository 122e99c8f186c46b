//! What is said about each tick, and what is counted along the way.

use std::fmt;
use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

/// The state of a tick. Where several apply, the one with the highest value is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[repr(u8)]
pub enum Status {
    /// The book is sound and, in an engine, the model is warm.
    Ok = 0,
    /// The book began with no snapshot, clear or start of day, so resting orders may be missing; or levels
    /// are read beyond the depth to which it is known.
    Partial = 1,
    /// The model has not seen enough ticks. A window that is still filling gives no answer. Only an engine
    /// says this.
    Warming = 2,
    /// The recipe's sampling or its basket leaves the tick out, or a window model that is behind takes it in
    /// unanswered.
    Skipped = 3,
    /// A feature is not finite.
    Invalid = 4,
    /// The best bid is at or above the best ask.
    Crossed = 5,
    /// A side is empty.
    OneSided = 6,
    /// Trading is halted.
    Halted = 7,
    /// Updates were lost, and no snapshot has come since.
    Gap = 8,
    /// An output of the model is not finite. Only an engine says this.
    Overflow = 9,
    /// The device failed, so there is no answer. Only an engine says this.
    Fault = 10,
}

impl Status {
    /// Every status, in the order of their `repr` values.
    pub const ALL: [Self; 11] = {
        use Status::*;
        [Ok, Partial, Warming, Skipped, Invalid, Crossed, OneSided, Halted, Gap, Overflow, Fault]
    };

    /// The status with this `repr` value.
    pub fn from_code(code: u8) -> Option<Self> {
        Self::ALL.get(usize::from(code)).copied()
    }

    /// The name used in files and summaries.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Partial => "partial",
            Self::Warming => "warming",
            Self::Skipped => "skipped",
            Self::Invalid => "invalid",
            Self::Crossed => "crossed",
            Self::OneSided => "one_sided",
            Self::Halted => "halted",
            Self::Gap => "gap",
            Self::Overflow => "overflow",
            Self::Fault => "fault",
        }
    }

    /// Whether a tick with this status is given to the model.
    pub const fn reaches_model(self) -> bool {
        self as u8 <= Self::Warming as u8
    }
}

impl fmt::Display for Status {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}

/// Counts of things that a sound feed does not do. None of them stops a book.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[repr(C)]
pub struct Anomalies {
    /// Events that named an order that is not resting.
    pub unknown_orders: u64,
    /// Adds whose id was already resting. The new order takes its place.
    pub duplicate_orders: u64,
    /// Fills or cancels larger than their order. The order is removed.
    pub oversized_reductions: u64,
    /// Times that a symbol lost updates.
    pub gaps: u64,
    /// Ticks whose best bid was at or above the best ask, whatever their status.
    pub crossed_books: u64,
    /// Ticks stamped earlier than their symbol's previous one. They keep their place. A new day on a clock
    /// that counts from midnight is not one.
    pub time_reversals: u64,
    /// Ticks whose mid is over 1.2 times their symbol's previous one, or the reverse, where both spreads are
    /// within a tenth of the mid.
    pub mid_jumps: u64,
}

impl Anomalies {
    /// Each count with its name.
    pub fn named(&self) -> [(&'static str, u64); 7] {
        [
            ("unknown_orders", self.unknown_orders),
            ("duplicate_orders", self.duplicate_orders),
            ("oversized_reductions", self.oversized_reductions),
            ("gaps", self.gaps),
            ("crossed_books", self.crossed_books),
            ("time_reversals", self.time_reversals),
            ("mid_jumps", self.mid_jumps),
        ]
    }
}

impl AddAssign for Anomalies {
    fn add_assign(&mut self, other: Self) {
        self.unknown_orders += other.unknown_orders;
        self.duplicate_orders += other.duplicate_orders;
        self.oversized_reductions += other.oversized_reductions;
        self.gaps += other.gaps;
        self.crossed_books += other.crossed_books;
        self.time_reversals += other.time_reversals;
        self.mid_jumps += other.mid_jumps;
    }
}

/// The counts that are not zero, or `none`.
impl fmt::Display for Anomalies {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let seen = self.named().into_iter().filter(|&(_, count)| count > 0);
        let seen: Vec<_> = seen.map(|(name, count)| format!("{name} {count}")).collect();
        formatter.write_str(&if seen.is_empty() { "none".into() } else { seen.join(", ") })
    }
}
