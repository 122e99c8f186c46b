//! When a symbol's time has gone back so far that it starts afresh. Live and replay share this one rule.

/// Clocks that disagree, and a repeated leap second, step back by less than this.
const STEP_BACK_NS: i64 = 1_000_000_000;
/// A time below this counts from a midnight. A night session may run into the second day.
const TIME_OF_DAY_NS: i64 = 2 * 86_400 * 1_000_000_000;

/// Whether something stamped `time_ns` begins a new day for a symbol whose last tick was at `previous_ns`: it
/// is a second or more earlier. The symbol's book, features and model then start afresh. A time of 0 is no
/// time.
#[inline]
pub fn is_new_day(previous_ns: i64, time_ns: i64) -> bool {
    previous_ns.saturating_sub(time_ns) >= STEP_BACK_NS && time_ns != 0
}

/// Whether a time is on a clock that starts again every day, and so says nothing of the date.
pub(crate) fn is_time_of_day(time_ns: i64) -> bool {
    time_ns < TIME_OF_DAY_NS
}
