//! The meaning of Databento's records, shared by its binary and CSV forms.

use foldhash::HashMap;

use super::start_copied_levels;
use crate::feed::Sink;
use crate::feed::text::DAY_NS;
use crate::{Event, Kind, Side};

pub const SCHEMAS: &str = "a schema that holds a book (mbo, mbp-10 or mbp-1)";
const LAST: u8 = 128;
const TOP_OF_BOOK: u8 = 64;
const SNAPSHOT: u8 = 32;
const MAYBE_BAD_BOOK: u8 = 4;

/// What all records have.
#[derive(Clone, Copy)]
pub struct Header {
    pub publisher: u16,
    pub instrument: u32,
    pub time_ns: i64,
    pub flags: u8,
}

/// The rest of an mbo record.
pub struct OrderRecord {
    pub action: u8,
    pub side: u8,
    pub price: Option<i64>,
    pub size: f64,
    pub order_id: u64,
}

/// The instrument behind each name. It outlives a file, so that a name keeps its meaning in the next.
#[derive(Default)]
pub struct Owners(HashMap<Vec<u8>, Owner>);

struct Owner {
    instrument: u32,
    last_day: i64,
    /// Two instruments had the name on one day, as the contracts under a parent symbol do.
    shared: bool,
}

#[derive(Default)]
struct Instrument {
    slot: Option<u32>,
    /// Ids are given out again each day, so the slot holds for this span only.
    valid_ns: std::ops::Range<i64>,
    /// The time of the snapshot that is being read, and whether its tick is still owed.
    snapshot: Option<(i64, bool)>,
    /// The receive time and the venue's time of the last mbp record, if it did not end its event.
    open_event: Option<(i64, i64)>,
}

#[derive(Default)]
pub struct Instruments {
    known: HashMap<u64, Instrument>,
    any_order: bool,
    any_tick: bool,
}

impl Instruments {
    /// Adds the events of an mbo record. `name` is asked once a day for each instrument.
    #[inline]
    pub fn order(
        &mut self,
        header: Header,
        record: OrderRecord,
        name: impl FnOnce() -> Option<Vec<u8>>,
        sink: &mut Sink,
    ) -> Result<(), String> {
        let Header { time_ns, flags, .. } = header;
        self.any_order = true;
        self.any_tick |= flags & (LAST | SNAPSHOT) != 0;
        let side = match record.side {
            b'B' => Some(Side::Bid),
            b'A' => Some(Side::Ask),
            b'N' => None,
            other => return Err(format!("expected a side of A, B or N, found {:?}", other as char)),
        };
        let kind = match (record.action, side, record.price) {
            (b'A', Some(_), _) if flags & TOP_OF_BOOK != 0 => Kind::Level,
            (b'A', Some(_), Some(_)) => Kind::Add,
            (b'C', ..) => Kind::Reduce,
            (b'M', Some(_), Some(_)) => Kind::Modify,
            (b'M', Some(_), None) => Kind::Delete,
            (b'R', ..) => Kind::Clear,
            // An order with no side or no price rests nowhere.
            (b'T' | b'F' | b'N' | b'A' | b'M', ..) => Kind::Nothing,
            (other, ..) => {
                return Err(format!(
                    "expected an action of A, C, M, R, T, F or N, found {:?}",
                    other as char
                ));
            }
        };
        let instrument = self.instrument(header, name, sink)?;
        let Some(symbol) = instrument.slot else { return Ok(()) };
        if flags & SNAPSHOT != 0 || instrument.snapshot.is_some() {
            instrument.follow_snapshot(symbol, header, sink);
        }
        let (side, price, size) = (side.unwrap_or(Side::Bid), record.price.unwrap_or(0), record.size);
        let mut event =
            Event { order_id: record.order_id, side, price, size, ..Event::new(kind, symbol, time_ns) };
        if kind == Kind::Level {
            sink.events.push(Event { kind: Kind::ClearSide, ..event.more() });
            event.size = record.price.map_or(0.0, |_| size);
        }
        if flags & MAYBE_BAD_BOOK != 0 {
            sink.events.push(event.more());
            event.kind = Kind::Gap;
        }
        sink.events.push(Event { last: flags & LAST != 0, ..event });
        Ok(())
    }

    /// Starts an mbp record. The caller adds its levels, and then the event that this gives.
    ///
    /// If an event's last change lies below the recorded levels, no record has its last flag. Then the
    /// next record's other `venue_ns` shows that it has ended.
    #[inline]
    pub fn start_levels(
        &mut self,
        header: Header,
        venue_ns: i64,
        name: impl FnOnce() -> Option<Vec<u8>>,
        sink: &mut Sink,
    ) -> Result<Option<Event>, String> {
        let instrument = self.instrument(header, name, sink)?;
        let Some(symbol) = instrument.slot else { return Ok(None) };
        let last = header.flags & (LAST | SNAPSHOT) != 0;
        let before =
            std::mem::replace(&mut instrument.open_event, (!last).then_some((header.time_ns, venue_ns)));
        if let Some((time_ns, _)) = before.filter(|&(_, before_ns)| before_ns != venue_ns) {
            sink.events.push(Event::new(Kind::Nothing, symbol, time_ns));
        }
        let in_gap = header.flags & MAYBE_BAD_BOOK != 0;
        let end = Event::new(if in_gap { Kind::Gap } else { Kind::Nothing }, symbol, header.time_ns);
        start_copied_levels(end, in_gap, &mut sink.events);
        Ok(Some(Event { last, ..end }))
    }

    /// Gives the ticks that are still owed at the end of the file.
    pub fn finish(&mut self, sink: &mut Sink) -> Result<(), &'static str> {
        let owed_ns = |known: &Instrument| {
            known
                .snapshot
                .filter(|&(_, owed)| owed)
                .map(|(time_ns, _)| time_ns)
                .or(known.open_event.map(|(time_ns, _)| time_ns))
        };
        let mut owed: Vec<_> =
            self.known.values().filter_map(|known| Some((owed_ns(known)?, known.slot?))).collect();
        owed.sort_unstable();
        sink.events
            .extend(owed.into_iter().map(|(time_ns, symbol)| Event::new(Kind::Nothing, symbol, time_ns)));
        if self.any_order && !self.any_tick {
            Err("expected flag 128 on the last record of each event, found it on none")
        } else {
            Ok(())
        }
    }

    #[inline(always)]
    fn instrument(
        &mut self,
        header: Header,
        name: impl FnOnce() -> Option<Vec<u8>>,
        sink: &mut Sink,
    ) -> Result<&mut Instrument, String> {
        let instrument = self.known.entry(key(header.publisher, header.instrument)).or_default();
        if !instrument.valid_ns.contains(&header.time_ns) {
            instrument.find_slot(header, name(), sink)?;
        }
        Ok(instrument)
    }
}

fn key(publisher: u16, instrument: u32) -> u64 {
    u64::from(publisher) << 32 | u64::from(instrument)
}

impl Instrument {
    /// A name that passes to another instrument, as a continuous contract's does, starts afresh. Two
    /// instruments never share a book: the second is named `NAME#instrument`.
    #[cold]
    fn find_slot(&mut self, header: Header, name: Option<Vec<u8>>, sink: &mut Sink) -> Result<(), String> {
        let Header { publisher, instrument, time_ns, .. } = header;
        let day = time_ns.div_euclid(DAY_NS);
        let name = name.unwrap_or_else(|| instrument.to_string().into());
        let mut full_name = sink.symbols.name_at(&name, publisher.to_string().as_bytes());
        let owners = &mut sink.carried.databento.0;
        let owner =
            owners.entry(full_name.clone()).or_insert(Owner { instrument, last_day: day, shared: false });
        let passes = owner.instrument != instrument && owner.last_day != day && !owner.shared;
        if passes || owner.instrument == instrument {
            (owner.instrument, owner.last_day) = (instrument, day);
        } else {
            owner.shared = true;
            full_name.extend(format!("#{instrument}").bytes());
        }
        self.slot = sink.symbols.qualified_slot(&name, &full_name)?;
        self.valid_ns = day.saturating_mul(DAY_NS)..(day + 1).saturating_mul(DAY_NS);
        sink.events.extend(
            self.slot.filter(|_| passes).map(|symbol| Event::new(Kind::Reset, symbol, time_ns).more()),
        );
        Ok(())
    }

    /// Older files open with a snapshot that has neither a clear before it nor the last flag at its end.
    fn follow_snapshot(&mut self, symbol: u32, Header { time_ns, flags, .. }: Header, sink: &mut Sink) {
        let before = self.snapshot.take();
        if flags & SNAPSHOT != 0 {
            if !before.is_some_and(|(snapshot_ns, owed)| owed || snapshot_ns == time_ns) {
                sink.events.push(Event::clear(symbol, time_ns).more());
            }
            self.snapshot = Some((time_ns, flags & LAST == 0));
        } else if let Some((snapshot_ns, true)) = before {
            sink.events.push(Event::new(Kind::Nothing, symbol, snapshot_ns));
        }
    }
}
