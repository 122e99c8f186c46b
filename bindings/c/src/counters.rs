//! An engine's counts.

use std::mem::offset_of;

use attick::{Counters, Status};

use crate::boundary::call;
use crate::code::AttickCode;
use crate::control::{AttickControl, inner};
use crate::growing::{self, Growing};
use crate::prediction::ATTICK_STATUSES;

/// An engine's counts since it started.
#[repr(C)]
pub struct AttickCounters {
    /// Indexed by `AttickStatus`.
    pub ticks: [u64; ATTICK_STATUSES],
    /// Events that a book refused, or whose symbol had been removed.
    pub refused_events: u64,
    /// Times that ATTICK_ERROR_QUEUE_FULL was returned.
    pub queue_full: u64,
    pub unknown_orders: u64,
    pub duplicate_orders: u64,
    pub oversized_reductions: u64,
    pub gaps: u64,
    pub crossed_books: u64,
    pub time_reversals: u64,
    /// Predictions recomputed on the reference, and those among them that were beyond the tolerance.
    pub shadow_checked: u64,
    pub shadow_disagreements: u64,
    /// From handing in an event to publishing its prediction.
    pub p50_ns: u64,
    pub p99_ns: u64,
    pub p999_ns: u64,
    pub max_ns: u64,
    /// Ticks whose mid is over 1.2 times their symbol's previous one, or the reverse.
    pub mid_jumps: u64,
    /// Records for which the journal had no room because the disk was behind, and writes of it that failed.
    pub journal_lost_records: u64,
    pub journal_write_errors: u64,
}

impl Growing for AttickCounters {
    const NAME: &str = "set of counters";
    const EARLIER_SIZES: &[usize] = &[offset_of!(Self, mid_jumps)];
}

impl From<Counters> for AttickCounters {
    fn from(counters: Counters) -> Self {
        let anomalies = counters.anomalies;
        Self {
            ticks: Status::ALL.map(|status| counters.ticks(status)),
            refused_events: counters.refused_events,
            queue_full: counters.queue_full,
            unknown_orders: anomalies.unknown_orders,
            duplicate_orders: anomalies.duplicate_orders,
            oversized_reductions: anomalies.oversized_reductions,
            gaps: anomalies.gaps,
            crossed_books: anomalies.crossed_books,
            time_reversals: anomalies.time_reversals,
            shadow_checked: counters.shadow_checked,
            shadow_disagreements: counters.shadow_disagreements,
            p50_ns: counters.latency_ns(0.5),
            p99_ns: counters.latency_ns(0.99),
            p999_ns: counters.latency_ns(0.999),
            max_ns: counters.max_latency_ns,
            mid_jumps: anomalies.mid_jumps,
            journal_lost_records: counters.journal_lost_records,
            journal_write_errors: counters.journal_write_errors,
        }
    }
}

/// `size` is sizeof(AttickCounters).
#[unsafe(no_mangle)]
pub unsafe extern "C" fn attick_control_counters(
    control: Option<&AttickControl>,
    counters: *mut AttickCounters,
    size: usize,
) -> AttickCode {
    // SAFETY: the caller gives null or room of that size.
    call(|| unsafe { growing::store(counters, size, || Ok(inner(control)?.counters().into())) })
}
