//! A day's operations on a running engine.

use std::sync::Arc;
use std::sync::atomic::Ordering::Release;

use super::orders::{Order, SaveReply};
use super::registry::{Entry, Place, Registry, Shared, SwapProgress, VACANT};
use super::shard::Seat;
use super::{Counters, EngineError, SavedState, swap};
use crate::ring::MAX_NAME_BYTES;
use crate::{Model, Subscriber};

/// A handle on an [`Engine`](crate::Engine), for any thread.
///
/// Its methods allocate and may wait for each other, but never hold up a tick on another thread. A change takes
/// effect after the events that were handed in before the call, and before those handed in after it.
#[derive(Clone)]
pub struct Control(pub(super) Arc<Shared>);

impl Control {
    /// Adds a symbol and gives its id. Ids count from 0, and that of a removed symbol is not given out again.
    pub fn add_symbol(&self, name: &str) -> Result<u32, EngineError> {
        self.add_symbol_with(name, &[])
    }

    /// Adds a symbol with its own values for the model's static inputs.
    pub fn add_symbol_with(&self, name: &str, statics: &[f32]) -> Result<u32, EngineError> {
        if name.len() > MAX_NAME_BYTES {
            return Err(EngineError::NameLength(name.len()));
        }
        self.0.with_registry(|registry| {
            if registry.ids_by_name.contains_key(name) {
                return Err(EngineError::DuplicateSymbol(name.into()));
            }
            let full = || EngineError::TooManySymbols { name: name.into(), limit: self.0.shape.max_symbols };
            let symbol = *registry.vacant_ids.front().ok_or_else(full)?;
            let Place { shard, seat } = self.0.place(symbol);
            registry.outboxes[shard].make_room(1)?;
            let scorer = registry.scorer(shard, statics)?;
            registry.vacant_ids.pop_front();
            registry.ids_by_name.insert(name.into(), symbol);
            registry
                .entries
                .insert(symbol, Entry { name: name.into(), statics: statics.into(), swapping: false });
            registry.ring.name_symbol(symbol, name, false);
            registry.outboxes[shard].send(Order::Seat(seat, Some(Seat::new(symbol, scorer))));
            self.0.ids[self.0.shape.slot_of(symbol)].store(symbol.into(), Release);
            Ok(symbol)
        })
    }

    /// Removes a symbol, with its book and stream.
    pub fn remove_symbol(&self, symbol: u32) -> Result<(), EngineError> {
        self.change(symbol, |registry, place| {
            let entry = registry.entries.remove(&symbol).ok_or(EngineError::UnknownSymbol(symbol))?;
            registry.ids_by_name.remove(&entry.name);
            registry.vacant_ids.push_back(symbol.wrapping_add(self.0.shape.id_stride() as u32));
            registry.ring.name_symbol(symbol, &entry.name, true);
            self.0.ids[self.0.shape.slot_of(symbol)].store(VACANT, Release);
            Ok(Order::Seat(place.seat, None))
        })
    }

    /// Makes the model and the features forget a symbol's past. Its book and its sequence go on.
    pub fn reset_symbol(&self, symbol: u32) -> Result<(), EngineError> {
        self.change(symbol, |_, place| Ok(Order::Reset(place.seat)))
    }

    /// Gives a symbol a state that was saved under the engine's newest model, from a symbol of the same name or
    /// from a bare stream. Its book and its sequence go on.
    pub fn restore(&self, symbol: u32, saved: &SavedState) -> Result<(), EngineError> {
        self.change(symbol, |registry, Place { shard, seat }| {
            let Entry { name, statics, .. } = &registry.entries[&symbol];
            let mut scorer = registry.scorer(shard, statics)?;
            registry.edition.restore(&mut scorer, saved)?;
            if let Some(found) = saved.symbol().filter(|found| found != name) {
                return Err(EngineError::OtherSymbol { expected: name.clone(), found: found.into() });
            }
            registry.entry(symbol)?.swapping = false;
            Ok(Order::Replace { seat, last_tick_ns: saved.last_tick_ns, scorer, successor: None })
        })
    }

    /// Starts a change of model, and returns once the new one is prepared.
    ///
    /// A background thread feeds it each symbol's ticks. A symbol changes over, between two ticks, when the new
    /// model is warm for it; until then the old one answers. The outputs must have the same names and the
    /// static inputs be as many. The recipe may differ unless rows are given directly; if it is the same, the
    /// feature state carries over. Swapping the model for itself changes nothing.
    pub fn swap(&self, model: &Model) -> Result<(), EngineError> {
        swap::begin(&self.0, model)
    }

    /// Makes the symbols that a swap is still warming change over now. They will be `warming`.
    pub fn hurry_swap(&self) -> Result<(), EngineError> {
        self.0.with_registry(|registry| {
            if registry.swap == SwapProgress::Warming {
                registry.swap = SwapProgress::Hurried;
            }
            Ok(())
        })
    }

    /// How many symbols the old model still serves, or `None` when no swap is under way.
    pub fn swap_remaining(&self) -> Option<usize> {
        let remaining = |registry: &mut Registry| {
            Ok((registry.swap != SwapProgress::Done).then(|| registry.symbols_swapping()))
        };
        self.0.with_registry(remaining).ok()?
    }

    /// A reader of the predictions, which starts with the next one.
    pub fn subscribe(&self) -> Result<Subscriber, EngineError> {
        self.0.with_registry(|registry| Ok(registry.ring.subscribe()))
    }

    /// The counts so far. This takes no lock, and still works once the engine is dropped.
    pub fn counters(&self) -> Counters {
        let mut counters = Counters::sum(self.0.tallies.iter().map(Arc::as_ref));
        counters.queue_full = self.0.queue_full.get();
        counters.shadow_checked = self.0.findings.checked.get();
        counters.shadow_disagreements = self.0.findings.disagreements.get();
        counters
    }

    /// Sends the order that `prepare` makes for a known symbol, whose newest prediction is then out of date.
    fn change(
        &self,
        symbol: u32,
        prepare: impl FnOnce(&mut Registry, Place) -> Result<Order, EngineError>,
    ) -> Result<(), EngineError> {
        self.0.with_registry(|registry| {
            let place = self.make_room_for(registry, symbol)?;
            let order = prepare(registry, place)?;
            let withdrawal = registry.ring.withdraw_newest(symbol);
            registry.outboxes[place.shard].send_with(order, Some(withdrawal));
            Ok(())
        })
    }

    /// Asks a symbol's shard for a copy of its state, and gives the symbol's name.
    pub(super) fn ask_to_save(&self, symbol: u32, reply: SaveReply) -> Result<String, EngineError> {
        self.0.with_registry(|registry| {
            let place = self.make_room_for(registry, symbol)?;
            registry.outboxes[place.shard].send(Order::Save(place.seat, reply));
            Ok(registry.entry(symbol)?.name.clone())
        })
    }

    /// The place of a known symbol, whose shard can now take an order.
    fn make_room_for(&self, registry: &mut Registry, symbol: u32) -> Result<Place, EngineError> {
        registry.entry(symbol)?;
        let place = self.0.place(symbol);
        registry.outboxes[place.shard].make_room(1)?;
        Ok(place)
    }
}
