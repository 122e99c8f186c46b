//! How much a market can hold.

/// The capacity of a [`Market`](crate::Market). Orders and levels are pools that all symbols share.
///
/// The memory is reserved at once, unless the market is [growing](crate::Market::growing). It is used from
/// the front, so resident memory follows the books.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// Symbol slots.
    pub symbols: usize,
    /// Resting orders that are sure to fit, counting each book at its peak. Each reserves 192 bytes, of
    /// which a quarter to all get used.
    pub orders: usize,
    /// Slots for price levels, at 24 bytes each. A side uses one to six slots for each level at its peak.
    pub levels: usize,
}

impl Limits {
    /// The most price levels on one side of one book.
    pub const LEVELS_PER_SIDE: usize = 1 << 17;

    /// The most extra columns that one symbol has, over all recipes.
    pub const EXTRAS: usize = 32;

    /// Pools for live trading, small enough to [`prefault`](crate::Market::prefault): 38 MB, and 74 kB a
    /// symbol.
    pub fn for_symbols(symbols: usize) -> Self {
        let pool = |base: usize, each: usize| base.saturating_add(symbols.saturating_mul(each)).min(1 << 23);
        Self { symbols, orders: pool(1 << 17, 320), levels: pool(1 << 19, 512) }
    }
}

/// Room for recorded feeds: at least 8 million resting orders and 2 million price levels.
impl Default for Limits {
    fn default() -> Self {
        Self { symbols: 1 << 16, orders: 1 << 23, levels: 1 << 24 }
    }
}

/// Why a market could not be made or refused an event. A book that lost an event this way is in a gap.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum MarketError {
    #[error("expected a symbol slot below {limit}, found {symbol}")]
    TooManySymbols { symbol: u32, limit: usize },
    #[error("the books have outgrown their room for {limit} resting orders")]
    TooManyOrders { limit: usize },
    #[error("the books need more than the limit of {limit} slots for price levels")]
    TooManyLevels { limit: usize },
    #[error("one side of a book has more than the limit of {} price levels", Limits::LEVELS_PER_SIDE)]
    SideTooDeep,
    #[error("expected a size that is finite and not negative, found {size}")]
    BadSize { size: f64 },
    #[error("expected at most {} extra columns for a symbol, found one more", Limits::EXTRAS)]
    TooManyExtras,
    #[error("expected a saved book, found one with {0}")]
    DamagedBook(&'static str),
    #[error("cannot reserve memory for {count} {what}")]
    OutOfMemory { count: usize, what: &'static str },
}
