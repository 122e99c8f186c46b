//! The books of many symbols, and the rules for gaps, halts and new days.

use std::collections::BTreeMap;
use std::ops::Range;

use super::extras::Extras;
use super::symbol::{Flags, NEVER, Symbol, WHOLE_DEPTH};
use super::tick::{Tick, Update};
use crate::book::{Book, Books};
use crate::event::{Event, Kind};
use crate::jumps::FirmMid;
use crate::limits::{Limits, MarketError};
use crate::memory::{Reservation, addresses, prefault, prefetch, reserve};
use crate::new_day::{is_new_day, is_time_of_day};
use crate::status::{Anomalies, Status};

/// Far enough ahead to cover a read from main memory.
const PREFETCH_EVENTS: usize = 8;
/// Fewer books than this stay in the cache by themselves.
const CACHED_BOOKS: usize = 16;

/// The books of many symbols. Nothing allocates after [`Market::new`].
///
/// Every slot below [`Limits::symbols`] starts as an empty book, so adding a symbol takes no call.
pub struct Market {
    pub(super) symbols: Vec<Symbol>,
    symbol_limit: usize,
    /// By slot, the deepest bid and ask that are known. Kept apart, as few books have them.
    pub(super) known_to: Vec<[i64; 2]>,
    pub(super) books: Books,
    pub(super) extras: Extras,
    pub(super) anomalies: Anomalies,
}

impl Market {
    /// Reserves all the memory that the limits allow, so that no event allocates.
    pub fn new(limits: Limits) -> Result<Self, MarketError> {
        Self::with(limits, Reservation::AtOnce)
    }

    /// For recorded feeds, whose limits are vast: the books' memory doubles as they need it, so an event may
    /// allocate, unless [`make_room`](Self::make_room) has seen it coming.
    pub fn growing(limits: Limits) -> Result<Self, MarketError> {
        Self::with(limits, Reservation::AsNeeded)
    }

    fn with(limits: Limits, reservation: Reservation) -> Result<Self, MarketError> {
        Ok(Self {
            symbols: reserve(limits.symbols, "symbols")?,
            symbol_limit: limits.symbols,
            known_to: reserve(limits.symbols, "symbols")?,
            books: Books::new(limits, reservation)?,
            extras: Extras::new(limits.symbols, reservation)?,
            anomalies: Anomalies::default(),
        })
    }

    /// Touches all reserved memory, so that no later event waits for a page fault.
    pub fn prefault(&mut self) {
        prefault(&mut self.symbols);
        prefault(&mut self.known_to);
        self.books.prefault();
        self.extras.prefault();
    }

    /// The addresses of all that [`prefault`](Self::prefault) touches. They stay the same from then on.
    pub fn memory(&self) -> impl Iterator<Item = Range<usize>> {
        self.books.memory().chain([addresses(&self.symbols), addresses(&self.known_to), self.extras.memory()])
    }

    /// Takes the memory that the next events may need, given the slot of each, so that none of them allocates
    /// or waits for a page. For a [growing](Self::growing) market, between ticks.
    pub fn make_room(&mut self, slots: impl Iterator<Item = u32>) -> Result<(), MarketError> {
        let mut event_counts = BTreeMap::<u32, usize>::new();
        for slot in slots.filter(|&slot| (slot as usize) < self.symbol_limit) {
            *event_counts.entry(slot).or_default() += 1;
        }
        if let Some((&highest, _)) = event_counts.last_key_value() {
            self.open_slot(highest)?;
        }
        self.extras.make_room(self.symbols.len());
        let books = event_counts.into_iter().map(|(slot, count)| (self.symbols[slot as usize].book, count));
        self.books.make_room(books)
    }

    /// Applies an event, and gives the tick if it is the last of its venue event. For those who want books
    /// alone; features need [`update`](Self::update).
    #[inline(always)]
    pub fn apply(&mut self, event: &Event) -> Result<Option<Tick<'_>>, MarketError> {
        self.update(event).map(Update::into_tick)
    }

    /// Applies an event, and tells what it did. An event that [begins a new day](is_new_day) first resets its
    /// symbol.
    ///
    /// After an error the symbol is in a gap, since its book has missed the event; others are untouched.
    #[inline(always)]
    pub fn update(&mut self, event: &Event) -> Result<Update<'_>, MarketError> {
        let slot = self.open_slot(event.symbol)?;
        if event.time_ns < self.symbols[slot].last_tick_ns {
            self.go_back(event);
        }
        let symbol = &mut self.symbols[slot];
        let is_restating = symbol.is(Flags::RESTATING);
        match self.books.apply(&mut symbol.book, event, is_restating, &mut self.anomalies) {
            Ok(false) => {}
            Ok(true) => symbol.flags.remove(Flags::COMPLETE),
            Err(error) => {
                symbol.start_gap(&mut self.anomalies);
                return Err(error);
            }
        }
        use Kind::{Clear, ClearSide, Extra, Gap, Halt, KnownTo, Reset, Resume};
        if matches!(event.kind, Clear | ClearSide | Gap | Halt | Resume | Reset | KnownTo | Extra) {
            self.change_state(event)?;
        }
        let ending = if event.last { self.end_venue_event(event) } else { Ending::NOT_YET };
        let tick = Tick {
            symbol: event.symbol,
            time_ns: event.time_ns,
            status: ending.status,
            restarts: ending.restarts,
            known_levels: ending.known_levels,
            books: &mut self.books,
            handle: &self.symbols[slot].book,
            symbols: &self.symbols,
            extras: &self.extras,
        };
        Ok(Update { tick, event: *event })
    }

    /// A short cut for feeds that tell a whole book on every tick. If the event just `applied` was a clear,
    /// this applies the levels that follow it, in one loop. They are no ticks and mean nothing to features, so
    /// no [`Update`] is lost. Gives the `upcoming` events that are left.
    #[inline(always)]
    pub fn restate<'a>(&mut self, applied: &Event, upcoming: &'a [Event]) -> &'a [Event] {
        if applied.kind == Kind::Clear { self.append_levels(applied.symbol, upcoming) } else { upcoming }
    }

    #[inline(never)]
    fn append_levels<'a>(&mut self, slot: u32, upcoming: &'a [Event]) -> &'a [Event] {
        let symbol = self.symbols.get_mut(slot as usize).filter(|symbol| symbol.is(Flags::IN_SNAPSHOT));
        let Some(symbol) = symbol else { return upcoming };
        &upcoming[self.books.append_levels(&mut symbol.book, slot, upcoming)..]
    }

    /// Starts to load what the events a little way into `upcoming` will touch. With thousands of books,
    /// calling it before each [`update`](Self::update) hides most of the wait for memory. It changes nothing.
    #[inline]
    pub fn prefetch(&self, upcoming: &[Event]) {
        if self.symbols.len() < CACHED_BOOKS {
            return;
        }
        // The symbol's own line comes first, as it holds the addresses of the rest.
        if let Some(event) = upcoming.get(2 * PREFETCH_EVENTS) {
            prefetch::<1, _>(&self.symbols, event.symbol as usize);
        }
        // The levels of one venue event have had their book loaded for the first of them.
        if let Some([before, event]) = upcoming.get(PREFETCH_EVENTS - 1..=PREFETCH_EVENTS)
            && (before.last || event.kind != Kind::Level)
            && let Some(symbol) = self.symbols.get(event.symbol as usize)
        {
            self.books.prefetch(&symbol.book, event);
        }
    }

    /// Makes a slot as new and returns its memory to the pools, to remove a symbol or start it afresh.
    pub fn reset(&mut self, symbol: u32) {
        self.extras.forget(symbol);
        if let Some(state) = self.symbols.get_mut(symbol as usize) {
            self.books.release(&mut state.book);
            *state = Symbol::new();
        }
    }

    /// Whether the symbol's next usable tick will [restart](Tick::restarts) it.
    pub fn will_restart(&self, symbol: u32) -> bool {
        let state = self.symbols.get(symbol as usize);
        state.is_some_and(|state| state.flags.intersects(Flags::GAP | Flags::RESTARTS))
    }

    /// The time against which a new day is found. `None` before the symbol's first tick.
    pub fn last_tick_ns(&self, symbol: u32) -> Option<i64> {
        self.symbols.get(symbol as usize).map(|state| state.last_tick_ns).filter(|&time_ns| time_ns != NEVER)
    }

    /// Goes on as if the symbol's last tick had been at that time.
    pub fn set_last_tick_ns(&mut self, symbol: u32, time_ns: i64) -> Result<(), MarketError> {
        let slot = self.open_slot(symbol)?;
        self.symbols[slot].last_tick_ns = time_ns;
        Ok(())
    }

    /// A symbol's book as it stands, which may be in the middle of a venue event.
    pub fn book(&self, symbol: u32) -> Book<'_> {
        self.symbols.get(symbol as usize).map(|state| self.books.view(&state.book)).unwrap_or_default()
    }

    /// The counts so far, over all symbols.
    pub fn anomalies(&self) -> Anomalies {
        self.anomalies
    }

    /// Counts on from these, as after a restart.
    pub fn set_anomalies(&mut self, anomalies: Anomalies) {
        self.anomalies = anomalies;
    }

    /// The orders resting in all books.
    pub fn live_orders(&self) -> usize {
        self.symbols.iter().map(|symbol| symbol.book.live_orders()).sum()
    }

    #[inline(always)]
    pub(super) fn open_slot(&mut self, symbol: u32) -> Result<usize, MarketError> {
        if symbol as usize >= self.symbols.len() {
            self.open_slots_up_to(symbol)?;
        }
        Ok(symbol as usize)
    }

    #[cold]
    fn open_slots_up_to(&mut self, symbol: u32) -> Result<(), MarketError> {
        let count = symbol as usize + 1;
        if count > self.symbol_limit {
            return Err(MarketError::TooManySymbols { symbol, limit: self.symbol_limit });
        }
        self.symbols.resize(count, Symbol::new());
        self.known_to.resize(count, WHOLE_DEPTH);
        self.books.open_symbols(count);
        Ok(())
    }

    /// For an event that is stamped earlier than its symbol's last tick.
    #[cold]
    fn go_back(&mut self, event: &Event) {
        let symbol = &self.symbols[event.symbol as usize];
        // An extra that is no tick comes from the gateway, whose clock need not be the feed's.
        if event.kind == Kind::Reset || event.kind == Kind::Extra && !event.last {
            return;
        }
        if is_new_day(symbol.last_tick_ns, event.time_ns) && !symbol.is(Flags::IN_SNAPSHOT) {
            // A time with a date should never go back, so its step is no sign that the losses are over.
            let has_date = !is_time_of_day(symbol.last_tick_ns);
            let keeps_gap = has_date && symbol.is(Flags::GAP);
            self.anomalies.time_reversals += u64::from(has_date);
            self.restart(event.symbol);
            self.symbols[event.symbol as usize].flags.set(Flags::GAP, keeps_gap);
        } else {
            self.anomalies.time_reversals += u64::from(event.last);
        }
    }

    fn restart(&mut self, slot: u32) {
        let symbol = &mut self.symbols[slot as usize];
        self.books.release(&mut symbol.book);
        *symbol = Symbol { flags: Flags::RESTARTS, ..Symbol::new() };
    }

    fn change_state(&mut self, event: &Event) -> Result<(), MarketError> {
        let symbol = &mut self.symbols[event.symbol as usize];
        match event.kind {
            Kind::Clear => {
                if symbol.is(Flags::GAP) {
                    symbol.flags.insert(Flags::RESTARTS);
                }
                symbol.flags.insert(Flags::COMPLETE | Flags::IN_SNAPSHOT | Flags::RESTATING);
                symbol.flags.remove(Flags::LIMITED | Flags::GAP);
            }
            Kind::ClearSide => symbol.flags.insert(Flags::COMPLETE | Flags::RESTATING),
            Kind::Gap => {
                // The end of a halt may be among what was lost, and nothing would ever repeat it.
                symbol.flags.remove(Flags::HALTED);
                symbol.start_gap(&mut self.anomalies);
            }
            Kind::Halt => {
                symbol.flags.insert(Flags::HALTED);
                symbol.last_mid = FirmMid::default();
            }
            Kind::Resume => symbol.flags.remove(Flags::HALTED),
            Kind::Reset => self.restart(event.symbol),
            Kind::KnownTo => {
                let known_to = &mut self.known_to[event.symbol as usize];
                if !symbol.is(Flags::LIMITED) {
                    symbol.flags.insert(Flags::LIMITED);
                    *known_to = WHOLE_DEPTH;
                }
                known_to[event.side as usize] = event.price;
            }
            Kind::Extra => {
                let outcome = self.extras.set(event.symbol, event.order_id, event.size);
                return outcome.inspect_err(|_| symbol.start_gap(&mut self.anomalies));
            }
            _ => {}
        }
        Ok(())
    }

    #[inline(always)]
    fn end_venue_event(&mut self, event: &Event) -> Ending {
        let symbol = &mut self.symbols[event.symbol as usize];
        symbol.last_tick_ns = event.time_ns;
        symbol.flags.remove(Flags::IN_SNAPSHOT | Flags::RESTATING);

        let book = self.books.view(&symbol.book);
        let mut status = match (book.bids.first(), book.asks.first()) {
            (Some(bid), Some(ask)) if bid.price >= ask.price => Status::Crossed,
            (Some(_), Some(_)) if symbol.is(Flags::COMPLETE) => Status::Ok,
            (Some(_), Some(_)) => Status::Partial,
            _ => Status::OneSided,
        };
        let mut known_levels = usize::MAX;
        if symbol.is(Flags::LIMITED) {
            known_levels = count_known_levels(book, self.known_to[event.symbol as usize]);
            if known_levels == 0 {
                status = status.max(Status::Partial);
            }
        }
        self.anomalies.crossed_books += u64::from(status == Status::Crossed);
        if symbol.is(Flags::GAP) {
            status = Status::Gap;
        } else if symbol.is(Flags::HALTED) {
            status = Status::Halted;
        }
        symbol.last_status = status;

        let mut restarts = false;
        if let (true, [bid, ..], [ask, ..]) = (status.reaches_model(), book.bids, book.asks) {
            let mid = FirmMid::of(bid.price, ask.price);
            if mid.jumps_from(std::mem::replace(&mut symbol.last_mid, mid)) {
                self.anomalies.mid_jumps += 1;
            }
            restarts = symbol.is(Flags::RESTARTS);
            symbol.flags.remove(Flags::RESTARTS);
        }
        Ending { status, restarts, known_levels }
    }
}

/// What the end of a venue event decides: the fields of a [`Tick`] that have these names.
struct Ending {
    status: Status,
    restarts: bool,
    known_levels: usize,
}

impl Ending {
    const NOT_YET: Self = Self { status: Status::Skipped, restarts: false, known_levels: 0 };
}

/// The levels that both sides have within their deepest known prices. What lies beyond may have holes.
fn count_known_levels(book: Book<'_>, [deepest_bid, deepest_ask]: [i64; 2]) -> usize {
    let bids = match deepest_bid {
        i64::MIN => usize::MAX,
        _ => book.bids.partition_point(|level| level.price >= deepest_bid),
    };
    let asks = match deepest_ask {
        i64::MAX => usize::MAX,
        _ => book.asks.partition_point(|level| level.price <= deepest_ask),
    };
    bids.min(asks)
}
