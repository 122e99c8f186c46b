//! A whole feed through a market, for tools that want its ticks or rows and run no engine.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::feed::{Feed, Progress};
use super::purpose::Purpose;
use super::row::Row;
use crate::decode::account::{Account, Item};
use crate::decode::error::FeedError;
use crate::event::Event;
use crate::features::Features;
use crate::limits::{Limits, MarketError};
use crate::market::{Market, Tick, Update};
use crate::status::{Anomalies, Status};

/// By slot, the ticks so far, whether or not they became rows.
struct TickCounts(Vec<u64>);

impl TickCounts {
    /// The sequence number of a symbol's next tick.
    #[inline]
    fn next(&mut self, symbol: u32) -> u64 {
        let count = &mut self.0[symbol as usize];
        *count += 1;
        *count - 1
    }
}

/// By status, the ticks that gave no row.
#[derive(Default)]
struct Rowless([u64; Status::ALL.len()]);

impl Rowless {
    #[inline]
    fn count(&mut self, status: Status) {
        self.0[status as usize] += 1;
    }

    fn enter_in(&self, account: &mut Account) {
        for (status, &count) in Status::ALL.into_iter().zip(&self.0) {
            let reason = match status {
                Status::Skipped => "with the status skipped (left out by the recipe's sampling or basket)",
                Status::Invalid => "with the status invalid (an input is not finite, or is not set)",
                Status::Crossed => "with the status crossed",
                Status::OneSided => "with the status one_sided",
                Status::Halted => "with the status halted",
                Status::Gap => "with the status gap",
                // These have rows, or come only from an engine.
                Status::Ok | Status::Partial | Status::Warming | Status::Overflow | Status::Fault => continue,
            };
            account.pass_over_many(count, Item::Tick, reason, b"");
        }
    }
}

impl Feed {
    /// A function that gives the feed's [`progress`](Self::progress) on any thread, while the feed is being
    /// read.
    pub fn gauge(&self) -> impl Fn() -> Progress + Send + Sync + use<> {
        let done = Arc::clone(&self.sink.control.done);
        let total = self.total;
        move || Progress { done: done.load(Ordering::Relaxed).min(total.unwrap_or(u64::MAX)), total }
    }

    /// Says how many levels a side [`for_each_tick`](Self::for_each_tick)'s caller reads, if more than one. A
    /// tick is `Partial` where they reach past what is known of its book.
    pub fn read_to_depth(&mut self, levels: usize) {
        self.depth = levels;
    }

    /// Calls `visit` with each tick and its symbol's name.
    pub fn for_each_tick<E: From<FeedError>>(
        &mut self,
        mut visit: impl FnMut(&str, &mut Tick<'_>) -> Result<(), E>,
    ) -> Result<Anomalies, E> {
        let mut market = Market::growing(Limits::default()).map_err(|error| self.error(error))?;
        while self.next_batch()?.is_some() {
            self.apply_batch(&mut market, |name, _, update| {
                let Some(mut tick) = update.into_tick() else { return Ok(()) };
                tick.status = tick.status_at(self.depth);
                visit(name, &mut tick)
            })?;
        }
        Ok(market.anomalies())
    }

    /// Calls `visit` with each row that a model would get, by the feed's [`Purpose`], and its symbol's name.
    /// At the end, the ticks that gave none are counted in the [`account`](Self::account).
    pub fn for_each_row<E: From<FeedError>>(
        &mut self,
        mut visit: impl FnMut(&str, Row<'_>) -> Result<(), E>,
    ) -> Result<Anomalies, E> {
        let limits = Limits::default();
        let mut market = Market::growing(limits).map_err(|error| self.error(error))?;
        let recipe = match &self.options.purpose {
            Purpose::Features(recipe) => Some(recipe.clone()),
            _ => None,
        };
        let features = recipe.as_ref().map(|recipe| Features::new(recipe, limits.symbols));
        let mut features = features.transpose().map_err(|error| self.error(error))?;
        let mut values = vec![0.0; recipe.as_ref().map_or(0, |recipe| recipe.width())];
        let mut tick_counts = TickCounts(Vec::new());
        let mut rowless = Rowless::default();
        while let Some(batch) = self.next_batch()? {
            if let (Some(recipe), Some(features)) = (&recipe, &mut features) {
                for (slot, name) in batch.symbols.iter().enumerate().skip(tick_counts.0.len()) {
                    features.add_symbol(slot as u32, recipe.member(name));
                }
            }
            tick_counts.0.resize(batch.symbols.len(), 0);
            for row in batch.rows() {
                let sequence = tick_counts.next(row.symbol);
                let stream =
                    features.as_ref().map_or(Some(row.symbol), |features| features.stream_of(row.symbol));
                match stream {
                    None => rowless.count(Status::Skipped),
                    Some(_) if !row.values.iter().all(|value| value.is_finite()) => {
                        rowless.count(Status::Invalid)
                    }
                    Some(stream) => {
                        visit(&batch.symbols[row.symbol as usize], Row { sequence, stream, ..row })?
                    }
                }
            }
            let Some(features) = &mut features else { continue };
            self.apply_batch(&mut market, |name, event, mut update| {
                let Some(outcome) = features.apply(&mut update, &mut values) else { return Ok(()) };
                let sequence = tick_counts.next(event.symbol);
                let book = update.book();
                let Some(mid) = book.mid().filter(|_| outcome.status.reaches_model()) else {
                    rowless.count(outcome.status);
                    return Ok(());
                };
                let row = Row {
                    symbol: event.symbol,
                    sequence,
                    stream: outcome.stream,
                    time_ns: event.time_ns,
                    mid,
                    quote: book.quote(),
                    status: outcome.status,
                    reset_model: outcome.reset_model,
                    values: &values,
                };
                visit(name, row)
            })?;
        }
        rowless.enter_in(&mut self.sink.output.account);
        Ok(market.anomalies())
    }

    /// Calls `visit` with each event of the latest batch, but for restated levels, its symbol's name and what it did.
    #[inline]
    fn apply_batch<E: From<FeedError>>(
        &self,
        market: &mut Market,
        mut visit: impl FnMut(&str, &Event, Update<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        let batch = self.sink.batch();
        let mut events = batch.events;
        while let [event, later @ ..] = events {
            market.prefetch(events);
            let update = market.update(event).map_err(|error| self.refusal(event, error))?;
            visit(&batch.symbols[event.symbol as usize], event, update)?;
            events = market.restate(event, later);
        }
        Ok(())
    }

    #[cold]
    fn refusal(&self, event: &Event, error: MarketError) -> FeedError {
        let name = &self.symbols()[event.symbol as usize];
        self.error(format_args!("{name:?} at time {}: {error}", event.time_ns))
    }
}
