//! Which book a record belongs to. All of this outlives a file, so that a recording may be cut anywhere.

use std::ops::Range;

use dbn::flags::{LAST, SNAPSHOT};
use foldhash::HashMap;

use super::book::{Book, order_event};
use super::header::InstrumentNames;
use super::record::{ALL_VENUES, Detail, Header, OrderRecord};
use crate::decode::account::Item;
use crate::decode::clock::DAY_NS;
use crate::decode::error::FeedError;
use crate::decode::levels::too_few_levels;
use crate::files::sink::Sink;
use crate::{Event, Kind};

/// How the current file is to be read.
#[derive(Clone, Copy, Default)]
pub struct FileRules {
    /// It is a live session, which may tell of one instrument in several schemas. The most detailed is used.
    pub is_mixed: bool,
    /// It has only the venue's times.
    pub lacks_receive_times: bool,
    /// The levels a side that the features need.
    pub levels_needed: usize,
}

/// The instrument behind a name.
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
    valid_ns: Range<i64>,
    /// What its book is made of, unless it has none yet or has missed some time.
    detail: Option<Detail>,
    has_book: bool,
    /// That detail was chosen among the schemas of a live session.
    is_chosen: bool,
    /// A clear came with no time, and waits for the next record to give one.
    owes_clear: bool,
    book: Book,
}

#[derive(Default)]
pub struct Instruments {
    known: HashMap<u64, Instrument>,
    owners: HashMap<Vec<u8>, Owner>,
    /// What the headers of binary files have said.
    pub names: InstrumentNames,
    reading: FileRules,
    /// Of the current file.
    any_order: bool,
    any_tick: bool,
}

impl Instruments {
    /// Each file may name its instruments in its own way, so every name is asked for again.
    pub fn start_file(&mut self, reading: FileRules) {
        self.known.values_mut().for_each(|known| known.valid_ns = 0..0);
        self.reading = reading;
    }

    /// Time has passed that no file covers: a book of orders can be trusted again only from a clear.
    pub fn miss_time(&mut self) {
        self.known.values_mut().for_each(|known| known.detail = None);
    }

    /// Adds the events of an mbo record. `name` is asked once a day for each instrument.
    #[inline(always)]
    pub fn order(
        &mut self,
        header: Header,
        record: OrderRecord,
        name: impl FnOnce(&InstrumentNames) -> Option<Vec<u8>>,
        sink: &mut Sink,
    ) -> Result<(), String> {
        self.any_order = true;
        self.any_tick |= header.flags & (LAST | SNAPSHOT) != 0;
        let event = order_event(header, record)?;
        let FileRules { levels_needed, lacks_receive_times, .. } = self.reading;
        if event.kind == Kind::Level && levels_needed > 1 {
            return Err(too_few_levels(levels_needed, 1));
        }
        if event.kind == Kind::Nothing && matches!(record.action, b'A' | b'M') {
            sink.account.pass_over(
                Item::Message,
                "of orders with no side or no price, which rest nowhere",
                "",
            );
        }
        let starts_book = event.kind == Kind::Clear || header.flags & SNAPSHOT != 0;
        if let Some((symbol, book)) = self.book(header, Detail::Orders, starts_book, name, sink)? {
            book.order(Event { symbol, ..event }, header.flags, !lacks_receive_times, &mut sink.events);
        }
        Ok(())
    }

    /// The snapshot of an empty book has no receive time, and the venue's may be older than its name.
    pub fn empty_snapshot(&mut self, header: Header) {
        self.any_tick = true;
        let instrument = self.known.entry(key(header.publisher, header.instrument)).or_default();
        instrument.owes_clear = true;
        instrument.valid_ns = 0..0;
    }

    /// Starts a record that carries levels. The caller adds them, and then the event that this gives.
    #[inline]
    pub fn start_levels(
        &mut self,
        header: Header,
        detail: Detail,
        venue_ns: i64,
        name: impl FnOnce(&InstrumentNames) -> Option<Vec<u8>>,
        sink: &mut Sink,
    ) -> Result<Option<Event>, String> {
        let found = self.book(header, detail, true, name, sink)?;
        Ok(found.map(|(symbol, book)| book.start_levels(symbol, header, detail, venue_ns, &mut sink.events)))
    }

    /// Takes a change of trading state, for the publisher's book and the consolidated one. It makes no symbol:
    /// a book that comes later starts in that state.
    pub fn status(&mut self, header: Header, is_halted: bool, sink: &mut Sink) {
        for publisher in [header.publisher, ALL_VENUES] {
            let instrument = self.known.entry(key(publisher, header.instrument)).or_default();
            match instrument.slot {
                Some(symbol) => {
                    instrument.book.set_halted(symbol, header.time_ns, is_halted, &mut sink.events)
                }
                None => instrument.book.is_halted = is_halted,
            }
        }
    }

    /// The live gateway has dropped records of any instrument.
    pub fn lose_records(&mut self, time_ns: i64, sink: &mut Sink) {
        for instrument in self.known.values_mut() {
            let Some(symbol) = instrument.slot else { continue };
            let base = Event::new(Kind::Nothing, symbol, time_ns).more();
            let kind = instrument.book.start_gap(base, &mut sink.events);
            sink.events.push(Event { kind, ..base });
        }
    }

    /// Leaves all of this for the next file.
    pub fn finish_file(&mut self, name: &str, sink: &mut Sink) {
        if std::mem::take(&mut self.any_order) & !std::mem::take(&mut self.any_tick) {
            let problem = "expected flag 128 on the last record of each event, found it on none";
            let cause = FeedError::new(name, problem);
            sink.account.note(&cause);
            sink.account.explain_emptiness(cause);
        }
        sink.carried.databento = Some(std::mem::take(self));
    }

    /// Gives the ticks that are still owed at the end of the recording.
    pub fn settle(&mut self, sink: &mut Sink) {
        let owed =
            self.known.values_mut().filter_map(|known| Some((known.book.take_owed_tick()?, known.slot?)));
        let mut owed: Vec<_> = owed.collect();
        owed.sort_unstable();
        sink.events
            .extend(owed.into_iter().map(|(time_ns, symbol)| Event::new(Kind::Nothing, symbol, time_ns)));
    }

    /// A record's slot and book, unless it is left out. `starts_book` says that it needs no earlier record.
    #[inline(always)]
    fn book(
        &mut self,
        header: Header,
        detail: Detail,
        starts_book: bool,
        name: impl FnOnce(&InstrumentNames) -> Option<Vec<u8>>,
        sink: &mut Sink,
    ) -> Result<Option<(u32, &mut Book)>, String> {
        let instrument = self.known.entry(key(header.publisher, header.instrument)).or_default();
        if !instrument.valid_ns.contains(&header.time_ns) {
            instrument.find_slot(header, name(&self.names), &mut self.owners, sink)?;
        }
        let Some(symbol) = instrument.slot else { return Ok(None) };
        if instrument.detail != Some(detail) {
            if let Some(reason) = instrument.reason_against(detail, self.reading) {
                sink.account.pass_over(Item::Message, reason, &sink.symbols.names[symbol as usize]);
                return Ok(None);
            }
            instrument.is_chosen = self.reading.is_mixed;
            instrument.change_detail(detail, starts_book, header.time_ns, &mut sink.events);
        }
        Ok(Some((symbol, &mut instrument.book)))
    }
}

fn key(publisher: u16, instrument: u32) -> u64 {
    u64::from(publisher) << 32 | u64::from(instrument)
}

impl Instrument {
    /// A name that passes to another instrument, as a continuous contract's does, starts afresh. Two
    /// instruments never share a book: the second is named `NAME#instrument`.
    #[cold]
    fn find_slot(
        &mut self,
        header: Header,
        name: Option<Vec<u8>>,
        owners: &mut HashMap<Vec<u8>, Owner>,
        sink: &mut Sink,
    ) -> Result<(), String> {
        let Header { publisher, instrument, time_ns, .. } = header;
        let day = time_ns.div_euclid(DAY_NS);
        let name = name.unwrap_or_else(|| instrument.to_string().into());
        let venue = if publisher == ALL_VENUES { "consolidated".into() } else { publisher.to_string() };
        let mut full_name = sink.symbols.name_at(&name, venue.as_bytes());
        let owner =
            owners.entry(full_name.clone()).or_insert(Owner { instrument, last_day: day, shared: false });
        let passes = owner.instrument != instrument && owner.last_day != day && !owner.shared;
        if passes || owner.instrument == instrument {
            owner.instrument = instrument;
            owner.last_day = day;
        } else {
            owner.shared = true;
            full_name.extend(format!("#{instrument}").bytes());
        }
        let slot = sink.symbols.qualified_slot(&name, &full_name)?;
        let events = &mut sink.events;
        if self.slot.is_some() && self.slot != slot {
            // The id has gone to another symbol.
            self.pay_owed_tick(events);
            *self = Self { owes_clear: self.owes_clear, ..Self::default() };
        }
        self.slot = slot;
        self.valid_ns = day.saturating_mul(DAY_NS)..(day + 1).saturating_mul(DAY_NS);
        if passes {
            self.push(Kind::Reset, time_ns, events);
        }
        if std::mem::take(&mut self.owes_clear) {
            self.change_detail(Detail::Orders, true, time_ns, events);
            self.push(Kind::Clear, time_ns, events);
        }
        Ok(())
    }

    /// Why a live session's record of this detail is not used, if it is not.
    fn reason_against(&self, detail: Detail, reading: FileRules) -> Option<&'static str> {
        if !reading.is_mixed {
            None
        } else if detail.levels().is_some_and(|levels| levels < reading.levels_needed) {
            Some("with fewer levels than the features need")
        } else {
            (self.is_chosen && Some(detail) < self.detail)
                .then_some("of a schema with less detail than another")
        }
    }

    /// Orders cannot be laid over copied levels, nor over a book that has missed some time.
    #[cold]
    fn change_detail(&mut self, detail: Detail, starts_book: bool, time_ns: i64, events: &mut Vec<Event>) {
        self.pay_owed_tick(events);
        if self.has_book && !starts_book {
            self.push(Kind::Reset, time_ns, events);
        }
        if self.book.is_halted {
            self.push(Kind::Halt, time_ns, events);
        }
        self.detail = Some(detail);
        self.has_book = true;
    }

    fn pay_owed_tick(&mut self, events: &mut Vec<Event>) {
        let owed = self.slot.zip(self.book.take_owed_tick());
        events.extend(owed.map(|(symbol, time_ns)| Event::new(Kind::Nothing, symbol, time_ns)));
    }

    fn push(&self, kind: Kind, time_ns: i64, events: &mut Vec<Event>) {
        events.extend(self.slot.map(|symbol| Event::new(kind, symbol, time_ns).more()));
    }
}
