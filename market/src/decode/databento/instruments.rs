//! Which book a record belongs to. All of this outlives a file, so that a recording may be cut anywhere.

use std::ops::Range;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::book::{InstrumentBook, order_event};
use super::record::{
    ALL_VENUES, BookType, Detail, Header, LAST, LevelsRecord, OrderRecord, SNAPSHOT, TOP_OF_BOOK_SUPPLY,
};
use super::symbology::InstrumentNames;
use crate::decode::account::{Account, Item};
use crate::decode::clock::DAY_NS;
use crate::decode::error::{Decoded, FeedError};
use crate::decode::needs::{Needs, TOO_POOR, TOO_SHALLOW};
use crate::decode::output::Output;
use crate::event::{Event, Kind};

/// How the current file is to be read.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct FileRules {
    /// Otherwise it is a live session, which may tell of one instrument in several. The most detailed is
    /// used.
    pub has_one_schema: bool,
    /// It has only the venue's times.
    pub lacks_receive_times: bool,
    pub needs: Needs,
}

/// The instrument behind a name.
#[derive(Serialize, Deserialize)]
struct Owner {
    instrument: u32,
    last_day: i64,
    /// Two instruments had the name on one day, as the contracts under a parent symbol do.
    shared: bool,
}

#[derive(Default, Serialize, Deserialize)]
struct Instrument {
    slot: Option<u32>,
    /// The name that it last went by.
    full_name: Vec<u8>,
    /// A snapshot began while it was not read, so the rest of that is no whole book.
    is_in_missed_snapshot: bool,
    /// Ids are given out again each day, so the slot holds for this span only.
    valid_ns: Range<i64>,
    /// What its book is made of, unless it has none yet or has missed some time.
    detail: Option<Detail>,
    has_book: bool,
    /// That detail was chosen among the schemas of a live session.
    is_chosen: bool,
    /// A clear came with no time, and waits for the next record to give one.
    owes_clear: bool,
    book: InstrumentBook,
    /// A sample has come with a trade. A restored decoder waits for the next to say so again.
    #[serde(skip)]
    has_sampled_trades: bool,
    /// Since records were last lost it has had a clear or a live record, so no snapshot that began among them
    /// goes on. A decoder saves it apart, since the first version of its saved form had none.
    #[serde(skip)]
    is_past_loss: bool,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Instruments {
    known: HashMap<u64, Instrument>,
    owners: HashMap<Vec<u8>, Owner>,
    /// What the headers of binary files have said.
    pub names: InstrumentNames,
    pub rules: FileRules,
    /// Of the current file.
    any_order: bool,
    any_tick: bool,
    /// `None` once a book has begun, ended or changed its detail, until it is worked out again.
    #[serde(skip)]
    supply: Option<Needs>,
}

impl Instruments {
    /// Each file may name its instruments in its own way, so every name is asked for again.
    pub fn start_file(&mut self, rules: FileRules) {
        self.known.values_mut().for_each(|known| known.valid_ns = 0..0);
        self.rules = rules;
    }

    /// Time has passed that no file covers: a book of orders can be trusted again only from a clear.
    pub fn miss_time(&mut self) {
        self.known.values_mut().for_each(|known| known.detail = None);
        self.supply = None;
    }

    /// What all the books that are read have in common.
    #[inline]
    pub fn supply(&mut self) -> Needs {
        *self.supply.get_or_insert_with(|| {
            let read = self.known.iter().filter(|(_, known)| known.slot.is_some());
            let types = read.filter_map(|(&key, known)| {
                Some(BookType::new(known.detail?, publisher_of(key) == ALL_VENUES, known.has_sampled_trades))
            });
            types.map(BookType::supply).fold(Needs::ALL, Needs::common)
        })
    }

    /// Adds the events of an mbo record. `name` is asked once a day for each instrument.
    #[inline(always)]
    pub fn order(
        &mut self,
        header: Header,
        record: OrderRecord,
        name: impl FnOnce(&InstrumentNames) -> Option<Vec<u8>>,
        output: &mut Output,
    ) -> Decoded<()> {
        self.any_order = true;
        self.any_tick |= header.flags & (LAST | SNAPSHOT) != 0;
        let event = order_event(header, record)?;
        let FileRules { needs, lacks_receive_times, .. } = self.rules;
        if event.kind == Kind::Level {
            needs.check(TOP_OF_BOOK_SUPPLY)?;
        }
        if event.kind == Kind::Nothing && matches!(record.action, b'A' | b'M') {
            output.account.pass_over(
                Item::Message,
                "of orders with no side or no price, which rest nowhere",
                "",
            );
        }
        let starts_book = event.kind == Kind::Clear || header.flags & SNAPSHOT != 0;
        if let Some((symbol, book)) = self.book(header, BookType::ORDERS, starts_book, name, output)? {
            book.order(
                Event { symbol, ..event },
                record.action,
                header.flags,
                !lacks_receive_times,
                &mut output.events,
            );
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
        record: LevelsRecord,
        name: impl FnOnce(&InstrumentNames) -> Option<Vec<u8>>,
        output: &mut Output,
    ) -> Decoded<Option<Event>> {
        let found = self.book(header, record.book_type, true, name, output)?;
        Ok(found.map(|(symbol, book)| book.start_levels(symbol, header, record, &mut output.events)))
    }

    /// Takes a change of trading state, for the publisher's book and the consolidated one. It makes no
    /// symbol: a book that comes later starts in that state.
    pub fn status(&mut self, header: Header, is_halted: bool, output: &mut Output) {
        for publisher in [header.publisher, ALL_VENUES] {
            let instrument = self.known.entry(key(publisher, header.instrument)).or_default();
            match instrument.slot {
                Some(symbol) => {
                    instrument.book.set_halted(symbol, header.time_ns, is_halted, &mut output.events)
                }
                None => instrument.book.is_halted = is_halted,
            }
        }
    }

    /// The live gateway has dropped records of any instrument.
    pub fn lose_records(&mut self, time_ns: i64, output: &mut Output) {
        let start = output.events.len();
        for instrument in self.known.values_mut() {
            // A clear from before the loss must not end the gap.
            instrument.owes_clear = false;
            instrument.is_past_loss = false;
            let Some(symbol) = instrument.slot else { continue };
            let base = Event::new(Kind::Nothing, symbol, time_ns);
            // The gap's tick takes the place of those that were owed.
            while instrument.book.take_owed_tick().is_some() {}
            let kind = instrument.book.start_gap(base, &mut output.events);
            output.events.push(Event { kind, ..base });
        }
        // The same bytes must give the same events, whatever the map's order.
        output.events[start..].sort_unstable_by_key(|event| (event.symbol, event.kind != Kind::Gap));
    }

    /// Takes each mbo record after a loss, and tells whether it may be of a snapshot whose start was lost.
    /// Instruments' records interleave, so only an instrument's own can rule that out.
    pub fn may_continue_lost_snapshot(&mut self, header: Header, action: u8) -> bool {
        let instrument = self.known.entry(key(header.publisher, header.instrument)).or_default();
        instrument.is_past_loss |= header.flags & SNAPSHOT == 0 || action == b'R';
        !instrument.is_past_loss
    }

    /// The keys of the instruments that have ruled it out, in order.
    pub fn past_loss(&self) -> Vec<u64> {
        let past_loss = self.known.iter().filter(|(_, known)| known.is_past_loss);
        let mut keys: Vec<_> = past_loss.map(|(&key, _)| key).collect();
        keys.sort_unstable();
        keys
    }

    pub fn restore_past_loss(&mut self, keys: &[u64]) {
        keys.iter().for_each(|&key| self.known.entry(key).or_default().is_past_loss = true);
    }

    /// The instruments of this name now have this slot, and a book that starts from their next record.
    pub fn serve(&mut self, name: &[u8], slot: Option<u32>) {
        for instrument in self.known.values_mut().filter(|known| known.full_name == name) {
            instrument.slot = slot;
            instrument.detail = None;
            instrument.has_book = false;
            instrument.is_in_missed_snapshot |= instrument.book.is_in_snapshot();
            instrument.book.start_afresh();
            self.supply = None;
        }
    }

    /// Notes a file of orders in which no event ends.
    pub fn finish_file(&mut self, name: &str, account: &mut Account) {
        if std::mem::take(&mut self.any_order) & !std::mem::take(&mut self.any_tick) {
            let problem = "expected flag 128 on the last record of each event, found it on none";
            let cause = FeedError::new(name, problem);
            account.note(&cause);
            account.explain_emptiness(cause);
        }
    }

    /// Gives the ticks that are still owed at the end of the recording.
    pub fn pay_owed_ticks(&mut self, output: &mut Output) {
        let owed =
            self.known.values_mut().filter_map(|known| Some((known.book.take_owed_tick()?, known.slot?)));
        let mut owed: Vec<_> = owed.collect();
        owed.sort_unstable();
        output
            .events
            .extend(owed.into_iter().map(|(time_ns, symbol)| Event::new(Kind::Nothing, symbol, time_ns)));
    }

    /// A record's slot and book, unless it is left out. `starts_book` says that it needs no earlier record.
    #[inline(always)]
    fn book(
        &mut self,
        header: Header,
        book_type: BookType,
        starts_book: bool,
        name: impl FnOnce(&InstrumentNames) -> Option<Vec<u8>>,
        output: &mut Output,
    ) -> Decoded<Option<(u32, &mut InstrumentBook)>> {
        let instrument = self.known.entry(key(header.publisher, header.instrument)).or_default();
        if !instrument.valid_ns.contains(&header.time_ns) {
            let before = (instrument.slot, instrument.detail);
            instrument.find_slot(header, name(&self.names), &mut self.owners, output)?;
            self.supply.take_if(|_| before != (instrument.slot, instrument.detail));
        }
        let Some(symbol) = instrument.slot else {
            instrument.is_in_missed_snapshot = header.flags & (SNAPSHOT | LAST) == SNAPSHOT;
            return Ok(None);
        };
        let detail = book_type.detail;
        if instrument.detail != Some(detail) {
            if let Some(reason) = instrument.reason_against(book_type, header.flags, self.rules)? {
                output.pass_over_messages(1, reason, symbol);
                return Ok(None);
            }
            instrument.is_chosen = !self.rules.has_one_schema;
            instrument.change_detail(detail, starts_book, header.time_ns, &mut output.events);
            self.supply = None;
        }
        if detail == Detail::Samples && book_type.contents.trades && !instrument.has_sampled_trades {
            instrument.has_sampled_trades = true;
            self.supply = None;
        }
        Ok(Some((symbol, &mut instrument.book)))
    }
}

fn key(publisher: u16, instrument: u32) -> u64 {
    u64::from(publisher) << 32 | u64::from(instrument)
}

fn publisher_of(key: u64) -> u16 {
    (key >> 32) as u16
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
        output: &mut Output,
    ) -> Decoded<()> {
        let Header { publisher, instrument, time_ns, .. } = header;
        let day = time_ns.div_euclid(DAY_NS);
        let name = name.unwrap_or_else(|| instrument.to_string().into());
        let venue = if publisher == ALL_VENUES { "consolidated".into() } else { publisher.to_string() };
        let mut full_name = output.symbols.name_at(&name, venue.as_bytes());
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
        let slot = output.symbols.qualified_slot(&name, &full_name)?;
        let events = &mut output.events;
        if self.slot.is_some() && self.slot != slot {
            // The id has gone to another symbol.
            self.pay_owed_tick(events);
            *self = Self { owes_clear: self.owes_clear, is_past_loss: self.is_past_loss, ..Self::default() };
        }
        self.slot = slot;
        self.full_name = full_name;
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

    /// Why a record that would start its book, or change its detail, is not used, if it is not.
    #[cold]
    fn reason_against(
        &mut self,
        book_type: BookType,
        flags: u8,
        rules: FileRules,
    ) -> Decoded<Option<&'static str>> {
        let BookType { detail, contents, .. } = book_type;
        if std::mem::take(&mut self.is_in_missed_snapshot)
            && flags & SNAPSHOT != 0
            && detail == Detail::Orders
        {
            self.is_in_missed_snapshot = flags & LAST == 0;
            return Ok(Some("of a snapshot that began before its symbol was served"));
        }
        if rules.has_one_schema {
            return rules.needs.check_contents(contents).map(|()| None);
        }
        Ok(if detail.levels().is_some_and(|levels| levels < rules.needs.levels) {
            Some(TOO_SHALLOW)
        } else if !rules.needs.are_met_by(contents) {
            Some(TOO_POOR)
        } else {
            (self.is_chosen && Some(detail) < self.detail)
                .then_some("of a schema with less detail than another")
        })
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
