//! Market events. Fields that C fills are plain integers, since C may put anything there.

use std::ffi::c_char;
use std::mem::MaybeUninit;

use attick::Event;
use attick::market::{Kind, Side, extra_id};

use crate::boundary::give;
use crate::code::{AttickCode, Exit, wrong};
use crate::pointers::text;

/// What an event does. Fields that a kind does not name are ignored.
/// cbindgen:prefix-with-name
#[repr(u8)]
pub enum AttickKind {
    /// Leaves the book alone: an auction, or a bare end of event.
    Nothing = 0,
    /// Rests order_id on side at price with size.
    Add = 1,
    /// Takes size from order_id, as a cancel.
    Reduce = 2,
    /// Sets the price and size of order_id on side. An unknown order is added.
    Modify = 3,
    /// Removes order_id.
    Delete = 4,
    /// Removes order_id, and rests new_order_id on the same side at price with size.
    Replace = 5,
    /// Sets the total size at price on side; 0 removes the level.
    Level = 6,
    /// Empties the book and ends a gap. A snapshot is a clear followed by its orders or levels.
    Clear = 7,
    /// Empties side.
    ClearSide = 8,
    /// Updates were lost: the book is not trusted until the next clear. An earlier halt is forgotten, since
    /// its end may be among them. A full queue takes it all the same.
    Gap = 9,
    /// Trading stops: ticks are `halted` until a resume.
    Halt = 10,
    /// Ends a halt.
    Resume = 11,
    /// Forgets the symbol's book and history. So does any event stamped a second or more before the symbol's
    /// last tick, which begins a new day.
    Reset = 12,
    /// Until the next clear, side is known only from its best level to price, as after a snapshot that was
    /// cut to some depth. A tick is partial if the model reads levels beyond that.
    KnownTo = 13,
    /// A trade of size at price, whose aggressor was on side. It leaves the book alone.
    Trade = 14,
    /// The same, where the aggressor is not known.
    UnsignedTrade = 15,
    /// Takes size from order_id, and is a trade at the order's price, with the aggressor opposite.
    Fill = 16,
    /// The same, but the trade is at price.
    FillAt = 17,
    /// Takes size from order_id for a trade that another event reports. It is neither cancel nor trade.
    ReduceTraded = 18,
    /// A modify that follows a trade which another event reports. It is neither add nor cancel.
    ModifyTraded = 19,
    /// Reports that size was added on side at price, and leaves the book alone. For feeds whose records carry
    /// the top levels beside their message; it goes after the levels.
    Added = 20,
    /// The same for a cancel.
    Cancelled = 21,
    /// A level whose order_id is the number of orders at that price.
    CountedLevel = 22,
    /// Sets the extra column whose attick_extra_id is order_id to size, which may be any number. With more
    /// set, it makes no tick.
    Extra = 23,
}

/// cbindgen:prefix-with-name
#[repr(u8)]
pub enum AttickSide {
    /// Orders to buy; for a trade, a buyer was the aggressor.
    Bid = 0,
    /// Orders to sell; for a trade, a seller was the aggressor.
    Ask = 1,
}

/// One change to one symbol's book.
#[repr(C)]
pub struct AttickEvent {
    /// On the feed's clock, from midnight or from the Unix epoch. 0 is no time.
    pub time_ns: i64,
    /// The venue's id of the order, for the kinds that name one.
    pub order_id: u64,
    /// The id that the order has after a replace. Other kinds ignore it.
    pub new_order_id: u64,
    /// In units of 1 / ATTICK_PRICE_SCALE.
    pub price: i64,
    /// Finite and not negative, in the venue's own units.
    pub size: f64,
    /// The id that `attick_control_add_symbol` gave.
    pub symbol: u32,
    /// An `AttickKind`.
    pub kind: u8,
    /// An `AttickSide`, for the kinds that name one.
    pub side: u8,
    /// Not zero if more of the same venue event follows. The last one makes the tick.
    pub more: u8,
}

impl AttickEvent {
    #[inline]
    pub(crate) fn checked(&self) -> Result<Event, Exit> {
        let &Self { time_ns, order_id, new_order_id, price, size, symbol, kind, side, more } = self;
        let kind = Kind::from_code(kind).ok_or_else(|| wrong(format_args!("{kind} is not an AttickKind")))?;
        let side = match Side::from_code(side) {
            Some(side) => side,
            None if kind.reads_side() => return Err(wrong(format_args!("{side} is not an AttickSide"))),
            None => Side::Bid,
        };
        Ok(Event { time_ns, order_id, new_order_id, price, size, symbol, kind, side, last: more == 0 })
    }
}

/// What an event of ATTICK_KIND_EXTRA has as its order_id, for the extra column with this name.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn attick_extra_id(
    name: *const c_char,
    id: Option<&mut MaybeUninit<u64>>,
) -> AttickCode {
    // SAFETY: the caller gives null or a string.
    give(id, || Ok(extra_id(unsafe { text(name, "name") }?)))
}
