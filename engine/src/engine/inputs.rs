//! Handing events and rows to an engine.

use std::sync::atomic::Ordering::Relaxed;

use attick_market::{Event, Kind, Status};

use super::parts::{Engine, Front};
use crate::control::registry::{RECIPE_CHANGED, ROWS_GIVEN, UNDECIDED};
use crate::journal::{Receipt, Step};
use crate::tick::clock::Moment;
use crate::tick::error::TickError;
use crate::tick::ready_row::ReadyRow;
use crate::tick::shard::Arrival;
use crate::tick::symbol_ids::Place;
use crate::tick::worker::Message;

impl Engine {
    /// Applies an event and, if it ends a venue event, publishes the prediction. With workers, queues it.
    #[inline]
    pub fn on_event(&mut self, event: &Event) -> Result<(), TickError> {
        self.on_event_with(event, Receipt::default())
    }

    /// Like [`on_event`](Self::on_event), and the prediction carries the receipt.
    #[inline]
    pub fn on_event_with(&mut self, event: &Event, receipt: Receipt) -> Result<(), TickError> {
        self.push_event_with(event, receipt)?;
        self.publish_waiting()
    }

    /// Like [`on_event`](Self::on_event), but the tick may wait for [`flush`](Self::flush), so that a backlog
    /// is worked off as one batch.
    #[inline]
    pub fn push_event(&mut self, event: &Event) -> Result<(), TickError> {
        self.push_event_with(event, Receipt::default())
    }

    /// Like [`push_event`](Self::push_event), and the prediction carries the receipt.
    #[inline]
    pub fn push_event_with(&mut self, event: &Event, receipt: Receipt) -> Result<(), TickError> {
        if !self.takes_events {
            return Err(TickError::NoRecipe);
        }
        self.push(event, None, receipt)
    }

    /// Sets one of the gateway's own numbers for a symbol. Every model whose recipe has `name` among its
    /// `extra` columns reads it from the symbol's next tick on.
    #[inline]
    pub fn set_extra(&mut self, symbol: u32, time_ns: i64, name: &str, value: f64) -> Result<(), TickError> {
        self.push_event(&Event::extra(symbol, time_ns, name, value))
    }

    /// Starts to load the books that the events a little way into `upcoming` will touch. With thousands of
    /// symbols and a backlog in hand, call it before each [`push_event`](Self::push_event). It changes
    /// nothing.
    #[inline]
    pub fn prefetch(&self, upcoming: &[Event]) {
        if let Some(shard) = self.own_shard() {
            shard.tables.market.prefetch(upcoming);
        }
    }

    /// With [`Config::grow_books`](crate::Config::grow_books) and no workers, gives the books now the memory
    /// that `upcoming` may need, so that none of those events waits for it.
    pub fn make_room(&mut self, upcoming: &[Event]) -> Result<(), TickError> {
        self.check_process()?;
        if let Front::CallersThread(shard) = &mut self.front {
            let ids = &self.facts.ids;
            let known = upcoming.iter().filter(|event| ids.contains(event.symbol));
            shard.tables.market.make_room(known.map(|event| ids.place(event.symbol).slot as u32))?;
        }
        Ok(())
    }

    /// Publishes the prediction for a ready row of the model's inputs. With workers, queues it.
    #[inline]
    pub fn on_row(&mut self, symbol: u32, time_ns: i64, row: &[f32]) -> Result<(), TickError> {
        self.push_row(symbol, time_ns, row)?;
        self.publish_waiting()
    }

    /// Like [`on_row`](Self::on_row), but the tick may wait for [`flush`](Self::flush).
    #[inline]
    pub fn push_row(&mut self, symbol: u32, time_ns: i64, row: &[f32]) -> Result<(), TickError> {
        self.push_row_with(symbol, time_ns, row, Receipt::default())
    }

    /// Like [`push_row`](Self::push_row), and the prediction carries the receipt.
    #[inline]
    pub fn push_row_with(
        &mut self,
        symbol: u32,
        time_ns: i64,
        row: &[f32],
        receipt: Receipt,
    ) -> Result<(), TickError> {
        self.push_ready_row(ReadyRow { symbol, time_ns, status: Status::Ok, values: row }, receipt)
    }

    /// Like [`push_row`](Self::push_row), for a row from a book that may lack orders. Its tick is at best
    /// `partial`.
    #[inline]
    pub fn push_partial_row(&mut self, symbol: u32, time_ns: i64, row: &[f32]) -> Result<(), TickError> {
        self.push_ready_row(
            ReadyRow { symbol, time_ns, status: Status::Partial, values: row },
            Receipt::default(),
        )
    }

    #[inline]
    fn push_ready_row(&mut self, row: ReadyRow, receipt: Receipt) -> Result<(), TickError> {
        if !self.takes_rows {
            if self.facts.feeding.compare_exchange(UNDECIDED, ROWS_GIVEN, Relaxed, Relaxed)
                == Err(RECIPE_CHANGED)
            {
                return Err(TickError::RecipeChanged);
            }
            self.takes_rows = true;
        }
        if row.values.len() != self.inputs {
            return Err(TickError::RowLength { expected: self.inputs, found: row.values.len() });
        }
        self.push(&Event::new(Kind::Nothing, row.symbol, row.time_ns), Some(row), receipt)
    }

    /// The one way in. With a row, `event` gives only its symbol and time.
    #[inline]
    fn push(&mut self, event: &Event, row: Option<ReadyRow>, receipt: Receipt) -> Result<(), TickError> {
        self.check_process()?;
        let arrival =
            Arrival { receipt, moment: if event.last { self.clock.now() } else { Moment::default() } };
        if !self.facts.ids.contains(event.symbol) {
            return Err(TickError::UnknownSymbol(event.symbol));
        }
        let Place { shard: index, slot } = self.facts.ids.place(event.symbol);
        let mut record = |event: &Event| {
            self.resumed.note(event);
            if let Some(recorder) = &mut self.recorder {
                recorder.input(index, row.map_or(Step::Event(event, receipt), |row| row.as_step(receipt)));
            }
        };
        match &mut self.front {
            Front::CallersThread(shard) => {
                shard.obey(0);
                record(event);
                match row {
                    None => shard.push_event(slot, event, arrival),
                    Some(row) => shard.push_row(slot, row, arrival),
                }
            }
            Front::Workers(workers) => {
                let mut message =
                    Message { event: *event, arrival, slot, row_status: row.map(|row| row.status) };
                let sent = workers[index].send(&mut message, row.map_or(&[], |row| row.values));
                match sent {
                    Ok(true) => record(&message.event),
                    Err(TickError::QueueFull) => self.facts.queue_full.add(1),
                    _ => {}
                }
                sent.map(drop)
            }
        }
    }

    /// Publishes the ticks that wait, and takes in the [`Control`](crate::Control)'s changes. Workers do
    /// both unasked.
    #[inline]
    pub fn flush(&mut self) -> Result<(), TickError> {
        self.check_process()?;
        if let Front::CallersThread(shard) = &mut self.front {
            shard.obey(0);
        }
        self.publish_waiting()
    }

    #[inline]
    fn publish_waiting(&mut self) -> Result<(), TickError> {
        let Front::CallersThread(shard) = &mut self.front else { return Ok(()) };
        let outcome = shard.flush();
        while self.works_ahead && shard.work_ahead() {}
        outcome
    }
}
