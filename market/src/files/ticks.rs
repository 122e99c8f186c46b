//! A whole feed through a market, for tools that want its ticks or rows and run no engine.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::feed::{Feed, Progress};
use super::purpose::Purpose;
use super::row::Row;
use crate::decode::error::FeedError;
use crate::{Anomalies, Event, Features, Limits, Market, MarketError, Tick};

impl Feed {
    /// A function that gives the feed's [`progress`](Self::progress) on any thread, while the feed is being read.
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
            self.apply_batch(&mut market, &mut visit)?;
        }
        Ok(market.anomalies())
    }

    /// Calls `visit` with each row that a model would get, by the feed's [`Purpose`], and its symbol's name.
    pub fn for_each_row<E: From<FeedError>>(
        &mut self,
        mut visit: impl FnMut(&str, Row<'_>) -> Result<(), E>,
    ) -> Result<Anomalies, E> {
        let limits = Limits::default();
        let mut market = Market::growing(limits).map_err(|error| self.error(error))?;
        let mut features = match &self.options.purpose {
            Purpose::Features(recipe) => {
                Some(Features::new(recipe, limits.symbols).map_err(|error| self.error(error))?)
            }
            _ => None,
        };
        while let Some(batch) = self.next_batch()? {
            for row in batch.rows().filter(|row| row.values.iter().all(|value| value.is_finite())) {
                visit(&batch.symbols[row.symbol as usize], row)?;
            }
            let Some(features) = &mut features else { continue };
            self.apply_batch(&mut market, &mut |name, tick| {
                let input = features.update(tick);
                let Some(mid) = tick.book().mid().filter(|_| input.status.reaches_model()) else {
                    return Ok(());
                };
                let (symbol, time_ns) = (tick.symbol, tick.time_ns);
                visit(
                    name,
                    Row {
                        symbol,
                        time_ns,
                        mid,
                        status: input.status,
                        reset_model: input.reset_model,
                        values: input.values,
                    },
                )
            })?;
        }
        Ok(market.anomalies())
    }

    #[inline]
    fn apply_batch<E: From<FeedError>>(
        &self,
        market: &mut Market,
        visit: &mut impl FnMut(&str, &mut Tick<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        let batch = self.sink.batch();
        for (at, event) in batch.events.iter().enumerate() {
            market.prefetch(&batch.events[at..]);
            if let Some(mut tick) = market.apply(event).map_err(|error| self.refusal(event, error))? {
                tick.status = tick.status_at(self.depth);
                visit(&batch.symbols[event.symbol as usize], &mut tick)?;
            }
        }
        Ok(())
    }

    #[cold]
    fn refusal(&self, event: &Event, error: MarketError) -> FeedError {
        let name = &self.symbols()[event.symbol as usize];
        self.error(format_args!("{name:?} at time {}: {error}", event.time_ns))
    }
}
