//! One instrument's records as events: snapshots, the flags, and halts.

use serde::{Deserialize, Serialize};

use super::fills::OpenFills;
use super::record::{
    Detail, Header, LAST, LevelsRecord, MAYBE_BAD_BOOK, OrderRecord, SNAPSHOT, TOP_OF_BOOK, WHOLE_LEVEL,
};
use crate::decode::clock::DAY_NS;
use crate::decode::error::Decoded;
use crate::decode::levels::start_copied_levels;
use crate::event::{Event, Kind, Side};

/// A snapshot that is being read, or whose last record was the instrument's latest.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Snapshot {
    time_ns: i64,
    has_ended: bool,
    /// Older files open with a snapshot that has neither a clear before it nor the last flag at its end.
    began_with_clear: bool,
}

/// What a decoder must remember of one book.
#[derive(Default, Serialize, Deserialize)]
pub struct InstrumentBook {
    snapshot: Option<Snapshot>,
    /// The receive time and the venue's time of the last record of levels, if it did not end its event.
    open_event: Option<(i64, i64)>,
    /// During a gap: the price and size of each side that a top-of-book record has stated since.
    restated: Option<[Option<(i64, f64)>; 2]>,
    fills: OpenFills,
    pub is_halted: bool,
}

#[inline(always)]
fn side_of(letter: u8) -> Decoded<Option<Side>> {
    match letter {
        b'B' => Ok(Some(Side::Bid)),
        b'A' => Ok(Some(Side::Ask)),
        b'N' => Ok(None),
        other => Err(format!("expected a side of A, B or N, found {:?}", other as char)),
    }
}

/// The event of an mbo record, still without its symbol.
#[inline(always)]
pub fn order_event(header: Header, record: OrderRecord) -> Decoded<Event> {
    let side = side_of(record.side)?;
    let kind = match (record.action, side, record.price) {
        (b'A', Some(_), _) if header.flags & TOP_OF_BOOK != 0 => Kind::Level,
        (b'A', Some(_), Some(_)) => Kind::Add,
        (b'C', _, Some(_)) => Kind::Reduce,
        // It can only be of an order that had no price, and so never rested.
        (b'C', _, None) => Kind::Delete,
        (b'M', Some(_), Some(_)) => Kind::Modify,
        (b'M', Some(_), None) => Kind::Delete,
        (b'R', ..) => Kind::Clear,
        (b'T', Some(_), Some(_)) => Kind::Trade,
        (b'T', None, Some(_)) => Kind::UnsignedTrade,
        // An order with no side or no price rests nowhere.
        (b'T' | b'F' | b'N' | b'A' | b'M', ..) => Kind::Nothing,
        (other, ..) => {
            return Err(format!("expected an action of A, C, M, R, T, F or N, found {:?}", other as char));
        }
    };
    Ok(Event {
        order_id: record.order_id,
        side: side.unwrap_or(Side::Bid),
        price: record.price.unwrap_or(0),
        size: if kind == Kind::Level && record.price.is_none() { 0.0 } else { record.size },
        last: header.flags & LAST != 0,
        ..Event::new(kind, 0, header.time_ns)
    })
}

impl InstrumentBook {
    /// Adds the event of an mbo record. `has_receive_time` is false where only the venue's times are known.
    #[inline(always)]
    pub fn order(
        &mut self,
        mut event: Event,
        action: u8,
        flags: u8,
        has_receive_time: bool,
        events: &mut Vec<Event>,
    ) {
        if action == b'F' || !self.fills.is_empty() {
            event.kind = self.tell_fill(event, action);
        }
        if flags & SNAPSHOT != 0 || self.snapshot.is_some() {
            self.follow_snapshot(event, flags, has_receive_time, events);
        }
        if flags & (TOP_OF_BOOK | WHOLE_LEVEL | MAYBE_BAD_BOOK) == 0 && event.kind != Kind::Clear {
            events.push(event);
        } else {
            self.flagged_order(event, flags, events);
        }
    }

    /// The event's kind, once it is known whether it only takes from the book what has traded.
    fn tell_fill(&mut self, event: Event, action: u8) -> Kind {
        let Event { order_id, size, kind, .. } = event;
        self.fills.start_record(event.time_ns, event.last);
        match kind {
            Kind::Nothing if action == b'F' => {
                self.fills.open(order_id, size);
                kind
            }
            Kind::Reduce if self.fills.close(order_id, size) > 0.0 => Kind::ReduceTraded,
            // A modify states what is left of the order, so it settles all of its fills.
            Kind::Modify if self.fills.close(order_id, f64::INFINITY) > 0.0 => Kind::ModifyTraded,
            _ => kind,
        }
    }

    /// What a record that carries levels says has changed them, as an event like `base` that changes no book.
    /// A modify does not say by how much, and is left out.
    fn report(&mut self, cause: OrderRecord, base: Event, is_last: bool) -> Option<Event> {
        let price = cause.price?;
        let side = side_of(cause.side).ok()?;
        let sized = |kind, size| Some(Event { kind, side: side?, price, size, ..base });
        self.fills.start_record(base.time_ns, is_last);
        match cause.action {
            b'T' => {
                // A trade with no aggressor, such as one with a hidden order, takes nothing from the levels.
                if side.is_some() {
                    self.fills.open(price as u64, cause.size);
                }
                Some(Event {
                    last: base.last,
                    ..Event::trade(base.symbol, base.time_ns, side, price, cause.size)
                })
            }
            b'A' => sized(Kind::Added, cause.size),
            b'C' => match cause.size - self.fills.close(price as u64, cause.size) {
                0.0 => None,
                cancelled => sized(Kind::Cancelled, cancelled),
            },
            _ => None,
        }
    }

    fn flagged_order(&mut self, mut event: Event, flags: u8, events: &mut Vec<Event>) {
        match event.kind {
            Kind::Clear => self.restated = None,
            Kind::Level => events.push(Event { kind: Kind::ClearSide, ..event.more() }),
            _ if flags & WHOLE_LEVEL != 0 => event = as_whole_level(event),
            _ => {}
        }
        if flags & MAYBE_BAD_BOOK != 0 {
            events.push(event.more());
            event.kind = self.start_gap(event, events);
        } else if let (Kind::Level, Some(restated)) = (event.kind, &mut self.restated) {
            restated[event.side as usize] = Some((event.price, event.size));
            // A book of one level a side has then been told in full.
            if let [Some(bid), Some(ask)] = *restated {
                self.restated = None;
                events.push(Event::clear(event.symbol, event.time_ns).more());
                for (side, (price, size)) in [(Side::Bid, bid), (Side::Ask, ask)] {
                    events.push(Event { side, price, size, ..event.more() });
                }
            }
        }
        events.push(event);
    }

    pub fn is_in_snapshot(&self) -> bool {
        self.snapshot.is_some_and(|snapshot| !snapshot.has_ended)
    }

    /// Forgets all but a halt.
    pub fn start_afresh(&mut self) {
        self.snapshot = None;
        self.open_event = None;
        self.restated = None;
    }

    /// Starts a gap, and gives the kind of the event that must follow: a gap makes a market forget a halt.
    pub fn start_gap(&mut self, base: Event, events: &mut Vec<Event>) -> Kind {
        self.restated = Some([None; 2]);
        events.push(Event { kind: Kind::Gap, ..base.more() });
        if self.is_halted { Kind::Halt } else { Kind::Nothing }
    }

    /// Starts a record that carries levels. The caller adds them, and then the event that this gives.
    ///
    /// If an event's last change lies below the recorded levels, no record has its last flag. Then the
    /// next record's other `venue_ns` shows that it has ended.
    #[inline]
    pub fn start_levels(
        &mut self,
        symbol: u32,
        header: Header,
        record: LevelsRecord,
        events: &mut Vec<Event>,
    ) -> Event {
        let LevelsRecord { book_type, venue_ns, cause } = record;
        let last = header.flags & (LAST | SNAPSHOT) != 0 || book_type.detail == Detail::Samples;
        let before = std::mem::replace(&mut self.open_event, (!last).then_some((header.time_ns, venue_ns)));
        if let Some((time_ns, _)) = before.filter(|&(_, before_ns)| before_ns != venue_ns) {
            events.push(Event::new(Kind::Nothing, symbol, time_ns));
        }
        let mut end = Event { last, ..Event::new(Kind::Nothing, symbol, header.time_ns) };
        let in_gap = header.flags & MAYBE_BAD_BOOK != 0;
        if in_gap {
            end.kind = self.start_gap(end, events);
        }
        start_copied_levels(end, in_gap, events);
        // A snapshot repeats the last record before it, whose change is not new.
        let cause = cause.filter(|_| !in_gap && header.flags & SNAPSHOT == 0);
        cause.and_then(|cause| self.report(cause, end, last)).unwrap_or(end)
    }

    /// A change of the trading state is a tick, unless the book is in the middle of something.
    pub fn set_halted(&mut self, symbol: u32, time_ns: i64, is_halted: bool, events: &mut Vec<Event>) {
        let changes = std::mem::replace(&mut self.is_halted, is_halted) != is_halted;
        let is_whole = self.open_event.is_none() && !self.is_in_snapshot();
        let kind = if is_halted { Kind::Halt } else { Kind::Resume };
        events.push(Event { last: changes && is_whole, ..Event::new(kind, symbol, time_ns) });
    }

    /// The time of a tick that only a further record would have shown to be whole. It is then no longer owed.
    pub fn take_owed_tick(&mut self) -> Option<i64> {
        let of_snapshot =
            self.snapshot.take_if(|snapshot| snapshot.owes_tick()).map(|snapshot| snapshot.time_ns);
        of_snapshot.or(self.open_event.take().map(|(time_ns, _)| time_ns))
    }

    fn follow_snapshot(&mut self, event: Event, flags: u8, has_receive_time: bool, events: &mut Vec<Event>) {
        let Event { symbol, time_ns, .. } = event;
        let is_clear = event.kind == Kind::Clear;
        let goes_on = |before: &mut Snapshot| {
            // Two days' old snapshots meet where an instrument has no record between them.
            let is_another_day = has_receive_time && before.time_ns / DAY_NS != time_ns / DAY_NS;
            before.time_ns == time_ns || !before.has_ended && (before.began_with_clear || !is_another_day)
        };
        let continued = self.snapshot.take_if(|before| flags & SNAPSHOT != 0 && !is_clear && goes_on(before));
        if let Some(before) = self.snapshot.take().filter(Snapshot::owes_tick) {
            events.push(Event::new(Kind::Nothing, symbol, before.time_ns));
        }
        if flags & SNAPSHOT == 0 {
            return;
        }
        if continued.is_none() && !is_clear {
            self.restated = None;
            events.push(Event::clear(symbol, time_ns).more());
        }
        let began_with_clear = continued.map_or(is_clear, |before| before.began_with_clear);
        self.snapshot = Some(Snapshot { time_ns, has_ended: flags & LAST != 0, began_with_clear });
    }
}

impl Snapshot {
    /// One that began with a clear is whole only at the last flag, which may come on a record after it.
    fn owes_tick(&self) -> bool {
        !self.has_ended && !self.began_with_clear
    }
}

/// A record with flag 16 is a level. It rests as one order, whose id is made of its side and price.
fn as_whole_level(event: Event) -> Event {
    let kind = match event.kind {
        Kind::Add => Kind::Modify,
        Kind::Reduce | Kind::ReduceTraded if event.size == 0.0 => Kind::Delete,
        other => other,
    };
    Event { kind, order_id: !((event.price as u64) << 1 | event.side as u64), ..event }
}
