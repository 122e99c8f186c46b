//! What a market knows of one symbol, apart from its orders and levels.

use bitflags::bitflags;

use crate::book::BookHandle;
use crate::jumps::FirmMid;
use crate::status::{Anomalies, Status};

/// The deepest known bid and ask of a book that is known to any depth.
pub(super) const WHOLE_DEPTH: [i64; 2] = [i64::MIN, i64::MAX];
/// The time of the last tick of a symbol that has had none.
pub(super) const NEVER: i64 = i64::MIN;

bitflags! {
    /// Saved books hold these bits, so their values never change.
    #[derive(Clone, Copy)]
    pub(super) struct Flags: u8 {
        /// A clear has been seen, so nothing older can be resting, and no event since has named a missing
        /// order.
        const COMPLETE = 1;
        const GAP = 1 << 1;
        const HALTED = 1 << 2;
        /// The next usable tick starts the features and the model afresh.
        const RESTARTS = 1 << 3;
        /// The book has an entry in `Market::known_to`.
        const LIMITED = 1 << 4;
        /// There has been a clear since the last tick. A snapshot's orders may carry the times of their
        /// entry.
        const IN_SNAPSHOT = 1 << 5;
        /// The book, or a side, has been cleared since the last tick.
        const RESTATING = 1 << 6;
    }
}

/// One cache line.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub(super) struct Symbol {
    pub book: BookHandle,
    pub last_tick_ns: i64,
    /// Forgotten in a gap or a halt, over which a price may go anywhere.
    pub last_mid: FirmMid,
    pub flags: Flags,
    pub last_status: Status,
}

const _: () = assert!(size_of::<Symbol>() == 64);

impl Symbol {
    pub fn new() -> Self {
        Self {
            book: BookHandle::default(),
            last_tick_ns: NEVER,
            last_mid: FirmMid::default(),
            flags: Flags::empty(),
            last_status: Status::OneSided,
        }
    }

    #[inline]
    pub fn is(&self, flag: Flags) -> bool {
        self.flags.contains(flag)
    }

    pub fn start_gap(&mut self, anomalies: &mut Anomalies) {
        anomalies.gaps += u64::from(!self.is(Flags::GAP));
        self.flags.insert(Flags::GAP);
        self.last_mid = FirmMid::default();
    }

    /// The status of the last tick, or a worse one if a gap or a halt has begun since.
    #[inline]
    pub fn status(&self) -> Status {
        if self.is(Flags::GAP) {
            Status::Gap
        } else if self.is(Flags::HALTED) {
            Status::Halted
        } else if self.is(Flags::RESTARTS) {
            // The last tick is from before the gap, and the book that follows it is not whole yet.
            self.last_status.max(Status::OneSided)
        } else {
            self.last_status
        }
    }
}
