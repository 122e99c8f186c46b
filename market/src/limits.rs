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
    /// An event names a symbol for which the books have no place.
    #[error("expected a symbol slot below {limit}, found {symbol}")]
    TooManySymbols {
        /// The event's slot.
        symbol: u32,
        /// How many slots there are.
        limit: usize,
    },
    /// An add found no room, over all symbols.
    #[error("the books have outgrown their room for {limit} resting orders")]
    TooManyOrders {
        /// The orders that there is room for.
        limit: usize,
    },
    /// A new price found no room, over all symbols.
    #[error("the books need more than the limit of {limit} slots for price levels")]
    TooManyLevels {
        /// The slots that there are.
        limit: usize,
    },
    /// One book has reached [`Limits::LEVELS_PER_SIDE`], however much room the others leave.
    #[error("one side of a book has more than the limit of {} price levels", Limits::LEVELS_PER_SIDE)]
    SideTooDeep,
    /// An event's size is negative, infinite or NaN.
    #[error("expected a size that is finite and not negative, found {size}")]
    BadSize {
        /// The size as it was given.
        size: f64,
    },
    /// A symbol already has values for [`Limits::EXTRAS`] other extra columns.
    #[error("expected at most {} extra columns for a symbol, found one more", Limits::EXTRAS)]
    TooManyExtras,
    /// A saved book holds something that no feed could have put there.
    #[error("expected a saved book, found one with {0}")]
    DamagedBook(&'static str),
    /// The system would not give the memory that the limits ask for.
    #[error("cannot reserve memory for {count} {what}")]
    OutOfMemory {
        /// How many were to have room.
        count: usize,
        /// What they are, such as symbols or orders.
        what: &'static str,
    },
}
