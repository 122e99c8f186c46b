//! How much a market can hold, and the memory reserved for it.

use std::mem::MaybeUninit;

/// The capacity of a [`Market`](crate::Market). Orders and levels are pools that all symbols share.
///
/// The memory is reserved at once and used from the front, so resident memory follows the books.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// Symbol slots.
    pub symbols: usize,
    /// Resting orders, at 48 bytes each.
    pub orders: usize,
    /// Slots for price levels, at 24 bytes each. A side takes up to four slots for each of its levels.
    pub levels: usize,
}

impl Limits {
    /// The most price levels on one side of one book.
    pub const LEVELS_PER_SIDE: usize = 1 << 17;

    /// Pools for live trading, small enough to [`prefault`](crate::Market::prefault): 25 MB, and 74 kB a symbol.
    pub fn for_symbols(symbols: usize) -> Self {
        let pool = |base: usize| base.saturating_add(symbols.saturating_mul(1 << 10)).min(1 << 25);
        Self { symbols, orders: pool(1 << 18), levels: pool(1 << 19) }
    }
}

/// Room for any recorded feed: several times the busiest moment of a whole Nasdaq day.
impl Default for Limits {
    fn default() -> Self {
        Self { symbols: 1 << 16, orders: 1 << 24, levels: 1 << 24 }
    }
}

/// Why a market could not be made or refused an event. A book that lost an event this way is in a gap.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum MarketError {
    #[error("expected a symbol slot below {limit}, found {symbol}")]
    TooManySymbols { symbol: u32, limit: usize },
    #[error("more than the limit of {limit} orders are resting")]
    TooManyOrders { limit: usize },
    #[error("the books need more than the limit of {limit} slots for price levels")]
    TooManyLevels { limit: usize },
    #[error("one side of a book has more than the limit of {} price levels", Limits::LEVELS_PER_SIDE)]
    SideTooDeep,
    #[error("expected a size that is finite and not negative, found {size}")]
    BadSize { size: f64 },
    #[error("cannot reserve memory for {count} {what}")]
    OutOfMemory { count: usize, what: &'static str },
}

/// An empty vector that can take `count` items without allocating. They are indexed by `u32`.
pub(crate) fn reserve<T>(count: usize, what: &'static str) -> Result<Vec<T>, MarketError> {
    let mut items = Vec::new();
    if count >= 1 << 31 || items.try_reserve_exact(count).is_err() {
        return Err(MarketError::OutOfMemory { count, what });
    }
    Ok(items)
}

/// Makes the system back all of a vector's capacity now, and not at its first use.
pub(crate) fn prefault<T>(items: &mut Vec<T>) {
    let spare = items.spare_capacity_mut();
    spare.fill_with(MaybeUninit::zeroed);
    std::hint::black_box(spare);
}
