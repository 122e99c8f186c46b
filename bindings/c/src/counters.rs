//! An engine's counts.

use attick::Status;
use attick::market::Anomalies;

use crate::boundary::call;
use crate::code::AttickCode;
use crate::control::{AttickControl, inner};
use crate::growing::store_sized;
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
}

/// `size` is sizeof(AttickCounters).
#[unsafe(no_mangle)]
pub unsafe extern "C" fn attick_control_counters(
    control: Option<&AttickControl>,
    counters: *mut AttickCounters,
    size: usize,
) -> AttickCode {
    call(|| {
        let now = inner(control)?.counters();
        let Anomalies {
            unknown_orders,
            duplicate_orders,
            oversized_reductions,
            gaps,
            crossed_books,
            time_reversals,
            ..
        } = now.anomalies;
        let filled = AttickCounters {
            ticks: Status::ALL.map(|status| now.ticks(status)),
            refused_events: now.refused_events,
            queue_full: now.queue_full,
            unknown_orders,
            duplicate_orders,
            oversized_reductions,
            gaps,
            crossed_books,
            time_reversals,
            shadow_checked: now.shadow_checked,
            shadow_disagreements: now.shadow_disagreements,
            p50_ns: now.latency_ns(0.5),
            p99_ns: now.latency_ns(0.99),
            p999_ns: now.latency_ns(0.999),
            max_ns: now.max_latency_ns,
        };
        // SAFETY: the caller gives null or room of that size.
        unsafe { store_sized(filled, counters, size, &[size_of::<AttickCounters>()], "counters") }
    })
}
