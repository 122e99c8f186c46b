//! The one message that every feed is translated into.

use serde::{Deserialize, Serialize};

/// Prices are whole billionths of a currency unit: 1.25 is `1_250_000_000`.
pub const PRICE_SCALE: i64 = 1_000_000_000;

/// A price in currency units: the float nearest to it, as parsing its decimal text would give.
#[inline]
pub fn price_in_currency(billionths: i64) -> f64 {
    sum_in_currency(billionths.into())
}

/// The same for a sum of prices.
#[inline]
pub(crate) fn sum_in_currency(billionths: i128) -> f64 {
    const SCALE: f64 = PRICE_SCALE as f64;
    /// A larger count would be rounded once on becoming a float, and again by the division. Here the units
    /// are exact and at least 2^23, so the sum is rounded at multiples of 2^-30 or coarser. A count of
    /// billionths is either such a multiple, and then exact, or over 2^-51 from one. That is more than the
    /// fraction's own error of 2^-54, which therefore never changes the result.
    #[cold]
    fn in_two_parts(billionths: i128) -> f64 {
        let units = (billionths / i128::from(PRICE_SCALE)) as i64;
        let fraction = (billionths - i128::from(units) * i128::from(PRICE_SCALE)) as i64;
        units as f64 + fraction as f64 / SCALE
    }
    match billionths.unsigned_abs() <= 1 << f64::MANTISSA_DIGITS {
        true => billionths as i64 as f64 / SCALE,
        false => in_two_parts(billionths),
    }
}

/// A side of the book. Of a trade, the aggressor's: `Bid` bought and `Ask` sold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[repr(u8)]
pub enum Side {
    /// Orders to buy; for a trade, a buyer was the aggressor.
    Bid = 0,
    /// Orders to sell; for a trade, a seller was the aggressor.
    Ask = 1,
}

impl Side {
    pub(crate) const BOTH: [Self; 2] = [Self::Bid, Self::Ask];

    /// The side with this `repr` value.
    pub fn from_code(code: u8) -> Option<Self> {
        Self::BOTH.get(usize::from(code)).copied()
    }

    /// The side that an order on this one trades against.
    pub const fn opposite(self) -> Self {
        match self {
            Self::Bid => Self::Ask,
            Self::Ask => Self::Bid,
        }
    }
}

/// What an [`Event`] does. Fields that a kind does not name are ignored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Kind {
    /// Leaves the book alone: a bare end of event, or a message that no feature reads.
    Nothing = 0,
    /// Rests `order_id` on `side` at `price` with `size`.
    Add = 1,
    /// Cancels `size` of `order_id`.
    Reduce = 2,
    /// Sets the `price` and `size` of `order_id`, on `side`. An unknown order is added.
    Modify = 3,
    /// Cancels all of `order_id`.
    Delete = 4,
    /// Removes `order_id` and rests `new_order_id` on the same side at `price` with `size`.
    Replace = 5,
    /// Sets the total `size` at `price` on `side`; 0 removes the level. A symbol is fed either orders or
    /// levels between two clears, not both.
    Level = 6,
    /// Empties the book, and ends a gap. A snapshot, or a record that carries the top levels, is a clear
    /// followed by its orders or levels.
    Clear = 7,
    /// Empties `side`, for feeds that replace one side at a time.
    ClearSide = 8,
    /// Updates were lost: the book is not trusted until the next clear. An earlier halt is forgotten, since
    /// its end may be among them.
    Gap = 9,
    /// Trading stops.
    Halt = 10,
    /// Trading resumes.
    Resume = 11,
    /// Forgets all about the symbol but its extras. An event that [begins a new day](crate::is_new_day) does
    /// so by itself.
    Reset = 12,
    /// Until the next clear, `side` is known only from its best level to `price`, as after a snapshot that
    /// was cut to some depth. A tick is `partial` for whoever reads levels beyond that.
    KnownTo = 13,
    /// A trade of `size` at `price`, whose aggressor was on `side`. It leaves the book alone, so it is also
    /// the form of a trade against a hidden order.
    Trade = 14,
    /// The same, where the aggressor is not known.
    UnsignedTrade = 15,
    /// Takes `size` from `order_id`, and is a trade at the order's price, with the aggressor opposite.
    Fill = 16,
    /// The same, but the trade is at `price`.
    FillAt = 17,
    /// Takes `size` from `order_id` for a trade that another event reports. It is neither cancel nor trade.
    ReduceTraded = 18,
    /// A `Modify` that follows a trade which another event reports. It is neither add nor cancel.
    ModifyTraded = 19,
    /// Reports that `size` was added on `side` at `price`, and leaves the book alone. For feeds whose records
    /// carry the top levels beside their message; it goes after the levels.
    Added = 20,
    /// The same for a cancel.
    Cancelled = 21,
    /// A `Level` whose `order_id` is the number of orders at that price.
    CountedLevel = 22,
    /// Sets the extra column whose [`extra_id`] is `order_id` to `size`, which may be any number.
    Extra = 23,
}

impl Kind {
    /// Every kind, in the order of their `repr` values.
    #[rustfmt::skip]
    pub const ALL: [Self; 24] = {
        use Kind::*;
        [
            Nothing, Add, Reduce, Modify, Delete, Replace, Level, Clear, ClearSide, Gap, Halt, Resume, Reset,
            KnownTo, Trade, UnsignedTrade, Fill, FillAt, ReduceTraded, ModifyTraded, Added, Cancelled,
            CountedLevel, Extra,
        ]
    };

    /// The kind with this `repr` value.
    pub fn from_code(code: u8) -> Option<Self> {
        Self::ALL.get(usize::from(code)).copied()
    }

    /// Whether an event of this kind needs its `side`.
    pub const fn reads_side(self) -> bool {
        use Kind::*;
        match self {
            Add | Modify | ModifyTraded | Level | CountedLevel | ClearSide | KnownTo => true,
            Trade | Added | Cancelled => true,
            Reduce | ReduceTraded | Delete | Replace | Fill | FillAt | UnsignedTrade => false,
            Nothing | Clear | Gap | Halt | Resume | Reset | Extra => false,
        }
    }

    /// Whether its `size` is a quantity, and so must be finite and not negative.
    pub(crate) const fn has_quantity(self) -> bool {
        use Kind::*;
        match self {
            Add | Reduce | ReduceTraded | Modify | ModifyTraded | Replace | Level | CountedLevel => true,
            Trade | UnsignedTrade | Fill | FillAt | Added | Cancelled => true,
            Nothing | Delete | Clear | ClearSide | Gap | Halt | Resume | Reset | KnownTo | Extra => false,
        }
    }
}

/// The number by which an event names an extra column: the 64-bit FNV-1a hash of the name. So several recipes
/// can share a column, whatever its place in each.
pub const fn extra_id(name: &str) -> u64 {
    const OFFSET_BASIS: u64 = 0xcbf2_9ce4_8422_2325;
    const PRIME: u64 = 0x100_0000_01b3;
    let mut hash = OFFSET_BASIS;
    let mut bytes = name.as_bytes();
    while let [byte, rest @ ..] = bytes {
        hash = (hash ^ *byte as u64).wrapping_mul(PRIME);
        bytes = rest;
    }
    hash
}

/// One change to one symbol's book.
///
/// The constructors make an event that ends its venue event, and so gives a tick. Where one venue event
/// takes several, call [`Event::more`] on all but the last.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(C)]
pub struct Event {
    /// On the feed's clock, from midnight or from the Unix epoch. 0 is no time.
    pub time_ns: i64,
    /// The venue's id of the order, for the kinds that name one.
    pub order_id: u64,
    /// The id that the order has after a [`Kind::Replace`]. Other kinds ignore it.
    pub new_order_id: u64,
    /// In billionths; see [`PRICE_SCALE`].
    pub price: i64,
    /// Finite and not negative. A float, because one market counts in 1e-8 and the next in 1e12.
    pub size: f64,
    /// The symbol's slot, counted from 0.
    pub symbol: u32,
    /// What happened. It decides which of the other fields are read.
    pub kind: Kind,
    /// Read only by the kinds for which [`Kind::reads_side`] holds.
    pub side: Side,
    /// Whether this ends a venue event, so that the book is a tick.
    pub last: bool,
}

impl Event {
    /// An event of a kind that needs no other field, or a base to fill in.
    pub const fn new(kind: Kind, symbol: u32, time_ns: i64) -> Self {
        let side = Side::Bid;
        Self { time_ns, order_id: 0, new_order_id: 0, price: 0, size: 0.0, symbol, kind, side, last: true }
    }

    /// A new order that rests in the book.
    pub const fn add(symbol: u32, time_ns: i64, order_id: u64, side: Side, price: i64, size: f64) -> Self {
        Self { order_id, side, price, size, ..Self::new(Kind::Add, symbol, time_ns) }
    }

    /// A cancel of `size` from an order, which is removed if nothing is left.
    pub const fn reduce(symbol: u32, time_ns: i64, order_id: u64, size: f64) -> Self {
        Self { order_id, size, ..Self::new(Kind::Reduce, symbol, time_ns) }
    }

    /// A cancel of all that is left of an order.
    pub const fn delete(symbol: u32, time_ns: i64, order_id: u64) -> Self {
        Self { order_id, ..Self::new(Kind::Delete, symbol, time_ns) }
    }

    /// Sets the total size at a price, for feeds that carry levels and not orders. 0 removes the level.
    pub const fn level(symbol: u32, time_ns: i64, side: Side, price: i64, size: f64) -> Self {
        Self { side, price, size, ..Self::new(Kind::Level, symbol, time_ns) }
    }

    /// Empties both sides, as a snapshot begins. It ends a gap.
    pub const fn clear(symbol: u32, time_ns: i64) -> Self {
        Self::new(Kind::Clear, symbol, time_ns)
    }

    /// Says that a snapshot's `side` was cut off at `price`; see [`Kind::KnownTo`].
    pub const fn known_to(symbol: u32, time_ns: i64, side: Side, price: i64) -> Self {
        Self { side, price, ..Self::new(Kind::KnownTo, symbol, time_ns) }
    }

    /// A trade that leaves the book alone.
    pub const fn trade(symbol: u32, time_ns: i64, aggressor: Option<Side>, price: i64, size: f64) -> Self {
        match aggressor {
            Some(side) => Self { side, price, size, ..Self::new(Kind::Trade, symbol, time_ns) },
            None => Self { price, size, ..Self::new(Kind::UnsignedTrade, symbol, time_ns) },
        }
    }

    /// A trade against a resting order.
    pub const fn fill(symbol: u32, time_ns: i64, order_id: u64, size: f64) -> Self {
        Self { order_id, size, ..Self::new(Kind::Fill, symbol, time_ns) }
    }

    /// Sets one of the symbol's extra columns. Alone among the constructors, it gives no tick.
    pub const fn extra(symbol: u32, time_ns: i64, name: &str, value: f64) -> Self {
        Self { order_id: extra_id(name), size: value, ..Self::new(Kind::Extra, symbol, time_ns) }.more()
    }

    /// The same event, with more of its venue event to follow.
    pub const fn more(self) -> Self {
        Self { last: false, ..self }
    }
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng};

    use super::*;
    use crate::{Book, Level};

    #[test]
    fn a_price_and_a_mid_are_the_floats_of_their_text() {
        let mut random = rand_pcg::Pcg64Mcg::seed_from_u64(3);
        let edges = [0, 1, 1 << 53, (1 << 53) + 1, -(1 << 53) - 1, i64::MAX, i64::MIN];
        let others = (0..200_000).map(|_| random.random::<i64>() >> random.random_range(0..16));
        let mut bid = i64::MAX;
        for price in edges.into_iter().chain(others) {
            assert_eq!(Ok(price_in_currency(price)), format!("{price}e-9").parse(), "{price}");
            let [bids, asks] = [bid, price].map(|price| [Level::new(price, 1.0, 1)]);
            let mid = format!("{}e-10", 5 * (i128::from(bid) + i128::from(price)));
            assert_eq!(Book { bids: &bids, asks: &asks }.mid(), mid.parse().ok(), "{mid}");
            bid = price;
        }
    }
}
