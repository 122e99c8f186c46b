//! The gateway's own numbers for each symbol, which recipes read as extra columns.

use std::ops::Range;

use bytemuck::Zeroable;

use crate::limits::{Limits, MarketError};
use crate::memory::{Reservation, addresses, touch, zeroed};

#[derive(Clone, Copy, Zeroable)]
pub(super) struct Extra {
    pub id: u64,
    pub value: f64,
}

/// One symbol's extras, in the order in which each was first set.
#[derive(Clone, Copy, Zeroable)]
pub(super) struct SymbolExtras {
    len: usize,
    items: [Extra; Limits::EXTRAS],
}

impl SymbolExtras {
    pub fn as_slice(&self) -> &[Extra] {
        &self.items[..self.len]
    }
}

/// By symbol. A symbol beyond the end has none.
pub(super) struct Extras {
    symbols: Vec<SymbolExtras>,
    reservation: Reservation,
}

impl Extras {
    pub fn new(symbols: usize, reservation: Reservation) -> Result<Self, MarketError> {
        let count = if reservation == Reservation::AtOnce { symbols } else { 0 };
        Ok(Self { symbols: zeroed(count, "symbols' extra columns")?, reservation })
    }

    pub fn prefault(&mut self) {
        touch(&mut self.symbols);
    }

    /// Empty if it may still grow, and so move.
    pub fn memory(&self) -> Range<usize> {
        if self.reservation == Reservation::AtOnce { addresses(&self.symbols) } else { 0..0 }
    }

    /// Allocates only in a market that grows.
    pub fn make_room(&mut self, symbols: usize) {
        if symbols > self.symbols.len() {
            self.symbols.resize(symbols, SymbolExtras::zeroed());
        }
    }

    pub fn of(&self, symbol: u32) -> Option<&SymbolExtras> {
        self.symbols.get(symbol as usize)
    }

    pub fn set(&mut self, symbol: u32, id: u64, value: f64) -> Result<(), MarketError> {
        self.make_room(symbol as usize + 1);
        let extras = &mut self.symbols[symbol as usize];
        let at = extras.as_slice().iter().position(|extra| extra.id == id).unwrap_or(extras.len);
        *extras.items.get_mut(at).ok_or(MarketError::TooManyExtras)? = Extra { id, value };
        extras.len = extras.len.max(at + 1);
        Ok(())
    }

    /// NaN until it has been set. It is looked for first at `likely_place`.
    #[inline]
    pub fn get(&self, symbol: u32, id: u64, likely_place: usize) -> f64 {
        let extras = self.of(symbol).map_or(&[][..], SymbolExtras::as_slice);
        let mut candidates = extras.get(likely_place).into_iter().chain(extras);
        candidates.find(|extra| extra.id == id).map_or(f64::NAN, |extra| extra.value)
    }

    pub fn forget(&mut self, symbol: u32) {
        // Only read if it is empty already, so that its page need not be backed.
        if let Some(extras) = self.symbols.get_mut(symbol as usize).filter(|extras| extras.len > 0) {
            extras.len = 0;
        }
    }
}
