//! What the formats that send levels have in common.

use super::clock::DAY_NS;
use crate::event::{Event, Kind, Side};

/// Why updates of levels are passed over.
pub const WITHOUT_SNAPSHOT: &str = "that had no snapshot to start from";

/// Whether a recording of changes resumes on a later date after an hour or more, and so has missed some.
#[inline]
pub fn resumes_after_silence(last_ns: i64, time_ns: i64) -> bool {
    time_ns.saturating_sub(last_ns) >= DAY_NS / 24 && time_ns / DAY_NS != last_ns / DAY_NS
}

/// The level with its count of orders, unless that is 0 and so unknown.
#[inline(always)]
pub fn with_order_count(level: Event, orders: u64) -> Event {
    Event { kind: if orders > 0 { Kind::CountedLevel } else { Kind::Level }, order_id: orders, ..level }
}

/// Empties a book for a record that carries its levels. A clear would end a gap that the record is still in.
pub fn start_copied_levels(base: Event, in_gap: bool, events: &mut Vec<Event>) {
    if in_gap {
        events.extend([Side::Bid, Side::Ask].map(|side| Event {
            kind: Kind::ClearSide,
            side,
            ..base.more()
        }));
    } else {
        events.push(Event { kind: Kind::Clear, ..base.more() });
    }
}

/// Makes a book `partial` until its next clear. No bid is that high, so no level is known for sure.
pub fn unknown_depth(symbol: u32, time_ns: i64) -> Event {
    Event::known_to(symbol, time_ns, Side::Bid, i64::MAX).more()
}

/// A symbol's item, in a list that grows with the symbols.
pub fn by_slot<T: Clone + Default>(items: &mut Vec<T>, slot: usize) -> &mut T {
    if slot >= items.len() {
        items.resize(slot + 1, T::default());
    }
    &mut items[slot]
}
