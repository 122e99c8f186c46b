//! The tick path: some symbols' books and streams, all on one thread.

use std::mem;
use std::sync::Arc;

use attick_market::{Event, Input, Market, MarketError, Status, is_new_day};
use attick_process::{Footprint, Spans};

use super::ahead::Ahead;
use super::backlog::{Backlog, Times};
use super::clock::Moment;
use super::counters::Tally;
use super::desk::Desk;
use super::edition::{Scorer, SymbolFeatures};
use super::orders::{Inbox, Order};
use super::swap::{self, Successor};
use super::{SavedState, TickError};
use crate::StepError;
use crate::stream::all_finite;

/// A symbol's place in a shard.
pub struct Seat {
    pub symbol: u32,
    pub sequence: u64,
    pub chain_end: Option<usize>,
    pub scorer: Box<Scorer>,
    row_days: RowDays,
    successor: Option<Box<Successor>>,
    footprint: Option<Footprint>,
}

impl Seat {
    pub fn new(symbol: u32, scorer: Box<Scorer>) -> Box<Self> {
        let mut seat = Box::new(Self {
            symbol,
            sequence: 0,
            chain_end: None,
            scorer,
            row_days: RowDays::START,
            successor: None,
            footprint: None,
        });
        let mut spans = Spans::default();
        spans.add(&*seat);
        seat.footprint = Some(Footprint::shared_with_children(spans));
        seat
    }

    fn forget_history(&mut self) {
        self.scorer.stream.reset();
        self.scorer.features.iter_mut().for_each(SymbolFeatures::reset);
        self.successor.iter_mut().for_each(|successor| successor.reset());
    }
}

/// Finds new days among ready rows, as a book does among events.
struct RowDays {
    last_row_ns: i64,
    /// A day has begun, and none of its rows has reached the model.
    is_new: bool,
}

impl RowDays {
    const START: Self = Self { last_row_ns: i64::MIN, is_new: false };

    /// Whether the model must forget its history before this row.
    #[inline]
    fn restarts_at(&mut self, time_ns: i64, status: Status) -> bool {
        self.is_new |= is_new_day(mem::replace(&mut self.last_row_ns, time_ns), time_ns);
        status.reaches_model() && mem::take(&mut self.is_new)
    }
}

/// Everything that orders change.
pub struct Tables {
    pub market: Market,
    pub seats: Box<[Option<Box<Seat>>]>,
    pub desks: [Option<Box<Desk>>; 2],
}

pub struct Shard {
    /// First, so that it is dropped before the memory that it covers.
    footprint: Option<Footprint>,
    tables: Tables,
    backlog: Backlog,
    ahead: Ahead,
    inbox: Inbox,
    tally: Arc<Tally>,
    /// A device fault that no caller has been told of yet.
    fault: Option<StepError>,
}

impl Shard {
    /// With `prefault`, the books' memory is touched now, and no fork takes it away again.
    pub fn new(
        mut tables: Tables,
        backlog: Backlog,
        inbox: Inbox,
        tally: Arc<Tally>,
        prefault: bool,
    ) -> Box<Self> {
        let mut spans = Spans::default();
        if prefault {
            tables.market.prefault();
            spans.extend(tables.market.memory());
        }
        spans.add(&tables.seats[..]);
        backlog.list_memory(&mut spans);
        let ahead = Ahead::new(tables.seats.len(), &mut spans);
        let mut shard = Box::new(Self { footprint: None, tables, backlog, ahead, inbox, tally, fault: None });
        spans.add(&*shard);
        // SAFETY: the shard owns all of it and replaces none, and no forked child uses or drops an engine.
        shard.footprint = Some(unsafe { Footprint::new(spans) });
        shard
    }

    pub fn seats(&self) -> usize {
        self.tables.seats.len()
    }

    pub fn market(&self) -> &Market {
        &self.tables.market
    }

    /// Applies an event to the book at `place`.
    #[inline]
    pub fn push_event(&mut self, place: usize, event: &Event, received: Moment) -> Result<(), TickError> {
        let Tables { market, seats, desks } = &mut self.tables;
        let seat = seated(seats, place, event.symbol, &self.tally)?;
        let mut tick = match market.apply(&Event { symbol: place as u32, ..*event }) {
            Ok(Some(tick)) => tick,
            Ok(None) => return Ok(()),
            Err(refusal) => return Err(self.publish_refusal(place, event, received, refusal)),
        };
        let desk = desks[seat.scorer.side].as_mut().expect("a desk outlasts its scorers");
        let features = seat.scorer.features.as_mut().expect("events are refused for a model with no recipe");
        let input = features.update(&mut tick);
        if let Some(successor) = &mut seat.successor {
            successor.take_tick(&mut tick, input);
        }
        self.backlog.push(
            place,
            &mut seat.chain_end,
            desk,
            input,
            Times { event_ns: event.time_ns, received },
        );
        self.work_off_if_full();
        Ok(())
    }

    /// Says at once that a book is in a gap, even in the middle of a venue event: the rest of it may never come.
    #[cold]
    fn publish_refusal(
        &mut self,
        place: usize,
        event: &Event,
        received: Moment,
        refusal: MarketError,
    ) -> TickError {
        let Tables { market, seats, desks } = &mut self.tables;
        let seat = seats[place].as_mut().expect("the event's symbol is seated");
        let desk = desks[seat.scorer.side].as_mut().expect("a desk outlasts its scorers");
        let input = Input { status: Status::Gap, reset_model: false, values: &[] };
        // Only the last event of a venue event has been timed.
        let received = if event.last { received } else { self.backlog.clock.now() };
        self.backlog.push(
            place,
            &mut seat.chain_end,
            desk,
            input,
            Times { event_ns: event.time_ns, received },
        );
        self.tally.refused.add(1);
        self.tally.set_anomalies(market.anomalies());
        self.work_off();
        refusal.into()
    }

    /// Takes a ready row of the model's length.
    #[inline]
    pub fn push_row(
        &mut self,
        place: usize,
        symbol: u32,
        row: &[f32],
        status: Status,
        times: Times,
    ) -> Result<(), TickError> {
        let Tables { seats, desks, .. } = &mut self.tables;
        let seat = seated(seats, place, symbol, &self.tally)?;
        let status = if all_finite(row) { status } else { Status::Invalid };
        let reset_model = seat.row_days.restarts_at(times.event_ns, status);
        let input = Input { status, reset_model, values: row };
        if let Some(successor) = &mut seat.successor {
            successor.rows.push(input);
        }
        let desk = desks[seat.scorer.side].as_mut().expect("a desk outlasts its scorers");
        self.backlog.push(place, &mut seat.chain_end, desk, input, times);
        self.work_off_if_full();
        Ok(())
    }

    #[inline]
    fn work_off_if_full(&mut self) {
        if self.backlog.is_full() {
            self.work_off();
        }
    }

    #[inline]
    fn work_off(&mut self) {
        if let Err(fault) =
            self.backlog.work_off(&mut self.tables.seats, &mut self.tables.desks, &mut self.ahead)
        {
            self.fault = Some(fault);
        }
    }

    /// Publishes every waiting tick, and reports any device fault since the last call.
    #[inline]
    pub fn flush(&mut self) -> Result<(), TickError> {
        self.work_off();
        self.tally.set_anomalies(self.tables.market.anomalies());
        self.fault.take().map_or(Ok(()), |fault| Err(TickError::Device(fault)))
    }

    /// Starts on the next answer of one symbol, and tells whether there was one to start on.
    #[inline]
    pub fn work_ahead(&mut self) -> bool {
        let Some(place) = self.ahead.take() else { return false };
        if let Some(seat) = &mut self.tables.seats[place] {
            // A stream that has failed goes on failing, so its next tick reports the fault.
            let _ = seat.scorer.stream.work_ahead();
        }
        true
    }

    /// Carries out the orders that are due, and gives the count of events at which the next one will be.
    #[inline]
    pub fn obey(&mut self, events_handled: u64) -> u64 {
        loop {
            match self.inbox.next_due() {
                Some(due) if due <= events_handled => self.carry_out_next(),
                later => return later.unwrap_or(u64::MAX),
            }
        }
    }

    #[cold]
    fn carry_out_next(&mut self) {
        self.work_off();
        self.inbox.carry_out_next(|order, withdrawal| {
            self.tables.carry_out(order);
            if let Some(withdrawal) = withdrawal {
                self.backlog.publisher.complete(withdrawal);
            }
        });
    }
}

#[inline]
fn seated<'a>(
    seats: &'a mut [Option<Box<Seat>>],
    place: usize,
    symbol: u32,
    tally: &Tally,
) -> Result<&'a mut Seat, TickError> {
    // Another thread may have removed the symbol since its event was accepted.
    seats[place].as_deref_mut().filter(|seat| seat.symbol == symbol).ok_or_else(|| {
        tally.refused.add(1);
        TickError::UnknownSymbol(symbol)
    })
}

impl Tables {
    fn carry_out(&mut self, order: &mut Order) {
        fn at(seats: &mut [Option<Box<Seat>>], place: usize) -> &mut Seat {
            seats[place].as_mut().expect("the registry sends orders only for symbols that it has seated")
        }
        match order {
            Order::Seat(place, seat) => {
                self.market.reset(*place as u32);
                mem::swap(&mut self.seats[*place], seat);
            }
            Order::Reset(place) => at(&mut self.seats, *place).forget_history(),
            Order::Replace { seat: place, last_tick_ns, scorer, successor } => {
                let seat = at(&mut self.seats, *place);
                mem::swap(&mut seat.scorer, scorer);
                // The state may be from earlier in the day, and so may the ticks that follow it.
                seat.row_days = RowDays::START;
                if let Some(time_ns) = *last_tick_ns {
                    seat.row_days.last_row_ns = time_ns;
                    self.market.set_last_tick_ns(*place as u32, time_ns).expect("each seat has a book");
                }
                *successor = seat.successor.take();
            }
            Order::Save(place, reply) => {
                let seat = at(&mut self.seats, *place);
                // A history that the next tick would throw away must not come back with a restore.
                if self.market.will_restart(*place as u32) || seat.row_days.is_new {
                    seat.forget_history();
                }
                let last_row_ns = Some(seat.row_days.last_row_ns).filter(|&time_ns| time_ns != i64::MIN);
                let last_tick_ns = self.market.last_tick_ns(*place as u32).max(last_row_ns);
                let Scorer { stream, model_version, features, .. } = &mut *seat.scorer;
                let features = features.as_mut().map(SymbolFeatures::save);
                let saved = SavedState::new(*model_version, stream, features);
                let _ = reply.try_send(saved.map(|saved| saved.taken_at(last_tick_ns)));
            }
            Order::Desk(side, desk) => mem::swap(&mut self.desks[*side], desk),
            Order::Succeed(place, successor) => {
                mem::swap(&mut at(&mut self.seats, *place).successor, successor)
            }
            Order::Promote { seat, scorer, rows, successor } => {
                let seat = at(&mut self.seats, *seat);
                let desk = self.desks[scorer.side].as_mut().expect("a swap begins with its desk");
                swap::catch_up(desk, &mut scorer.stream, rows);
                *successor = seat.successor.take();
                let own = successor.as_mut().and_then(|successor| successor.features.take());
                scorer.features = own.or_else(|| seat.scorer.features.take());
                mem::swap(&mut seat.scorer, scorer);
            }
        }
    }
}
