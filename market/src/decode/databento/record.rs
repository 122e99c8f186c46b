//! What the binary and the tabular form of a record have in common.

use serde::{Deserialize, Serialize};

use crate::decode::needs::{Contents, Needs};

pub const SCHEMAS: &str =
    "a schema that holds a book (mbo, mbp-10, mbp-1, cmbp-1, or one of the bbo schemas)";

/// Stands for the publisher in a consolidated record, whose own names only the venue of a trade.
pub const ALL_VENUES: u16 = u16::MAX;

/// A record's flag: it ends its venue event.
pub const LAST: u8 = 128;
/// It replaces a whole side.
pub const TOP_OF_BOOK: u8 = 64;
pub const SNAPSHOT: u8 = 32;
/// It is a whole level, and not one order.
pub const WHOLE_LEVEL: u8 = 16;
pub const MAYBE_BAD_BOOK: u8 = 4;

/// What mbo records with the flag [`TOP_OF_BOOK`] give.
pub const TOP_OF_BOOK_SUPPLY: Needs =
    Needs { levels: 1, contents: Contents { trades: true, ..Contents::NONE } };

/// The types of record that hold a book. Those with a C are consolidated over all venues.
pub const MBO: u8 = 0xa0;
pub const MBP_10: u8 = 0x0a;
pub const MBP_1: u8 = 0x01;
pub const CMBP_1: u8 = 0xb1;
pub const CBBO_1S: u8 = 0xc0;
pub const CBBO_1M: u8 = 0xc1;
pub const TCBBO: u8 = 0xc2;
pub const BBO_1S: u8 = 0xc3;
pub const BBO_1M: u8 = 0xc4;

/// What all records have.
#[derive(Clone, Copy)]
pub struct Header {
    pub publisher: u16,
    pub instrument: u32,
    pub time_ns: i64,
    pub flags: u8,
}

/// The rest of an mbo record. An mbp record has the same, but for the id, of what changed its levels.
#[derive(Clone, Copy)]
pub struct OrderRecord {
    pub action: u8,
    pub side: u8,
    pub price: Option<i64>,
    pub size: f64,
    pub order_id: u64,
}

/// What a record that carries levels has besides them.
#[derive(Clone, Copy)]
pub struct LevelsRecord {
    pub book_type: BookType,
    pub venue_ns: i64,
    /// `None` for a sample, and for a table without those columns.
    pub cause: Option<OrderRecord>,
}

/// How much of a book a type of record tells, from the least.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Detail {
    /// The best levels once a second or a minute, or at each trade. Every record is a tick.
    Samples,
    Top,
    TenLevels,
    Orders,
}

impl Detail {
    pub fn levels(self) -> Option<usize> {
        match self {
            Self::Samples | Self::Top => Some(1),
            Self::TenLevels => Some(10),
            Self::Orders => None,
        }
    }
}

/// What a type of record that holds a book tells.
#[derive(Clone, Copy)]
pub struct BookType {
    pub detail: Detail,
    pub contents: Contents,
    pub is_consolidated: bool,
}

impl BookType {
    pub const ORDERS: Self = Self { detail: Detail::Orders, contents: Contents::ALL, is_consolidated: false };

    /// `None` for a type of record that holds no book.
    #[inline]
    pub fn of(record_type: u8) -> Option<Self> {
        let detail = match record_type {
            MBO => Detail::Orders,
            MBP_10 => Detail::TenLevels,
            MBP_1 | CMBP_1 => Detail::Top,
            BBO_1S | BBO_1M | CBBO_1S | CBBO_1M | TCBBO => Detail::Samples,
            _ => return None,
        };
        let is_consolidated = matches!(record_type, CMBP_1 | CBBO_1S | CBBO_1M | TCBBO);
        Some(Self::new(detail, is_consolidated, record_type == TCBBO))
    }

    /// A sample repeats the last trade before it and misses the others, unless one `comes_with_each_trade`.
    #[inline]
    pub fn new(detail: Detail, is_consolidated: bool, comes_with_each_trade: bool) -> Self {
        let order_flow = detail != Detail::Samples;
        let trades = order_flow || comes_with_each_trade;
        Self {
            detail,
            contents: Contents { trades, order_counts: !is_consolidated, order_flow },
            is_consolidated,
        }
    }

    pub fn supply(self) -> Needs {
        Needs { levels: self.detail.levels().unwrap_or(Needs::ALL.levels), contents: self.contents }
    }
}
