//! What the binary and the tabular form of a record have in common.

use dbn::rtype;

pub const SCHEMAS: &str =
    "a schema that holds a book (mbo, mbp-10, mbp-1, cmbp-1, or one of the bbo schemas)";

/// Stands for the publisher in a consolidated record, whose own names only the venue of a trade.
pub const ALL_VENUES: u16 = u16::MAX;

/// What all records have.
#[derive(Clone, Copy)]
pub struct Header {
    pub publisher: u16,
    pub instrument: u32,
    pub time_ns: i64,
    pub flags: u8,
}

/// The rest of an mbo record.
#[derive(Clone, Copy)]
pub struct OrderRecord {
    pub action: u8,
    pub side: u8,
    pub price: Option<i64>,
    pub size: f64,
    pub order_id: u64,
}

/// How much of a book a type of record tells, from the least.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Detail {
    /// The best levels once a second or a minute, or at each trade. Every record is a tick.
    Samples,
    Top,
    TenLevels,
    Orders,
}

impl Detail {
    /// `None` for a type of record that holds no book.
    #[inline]
    pub fn of(record_type: u8) -> Option<Self> {
        match record_type {
            rtype::MBO => Some(Self::Orders),
            rtype::MBP_10 => Some(Self::TenLevels),
            rtype::MBP_1 | rtype::CMBP_1 => Some(Self::Top),
            rtype::BBO_1S | rtype::BBO_1M | rtype::CBBO_1S | rtype::CBBO_1M | rtype::TCBBO => {
                Some(Self::Samples)
            }
            _ => None,
        }
    }

    pub fn levels(self) -> Option<usize> {
        match self {
            Self::Samples | Self::Top => Some(1),
            Self::TenLevels => Some(10),
            Self::Orders => None,
        }
    }
}

#[inline]
pub fn is_consolidated(record_type: u8) -> bool {
    matches!(record_type, rtype::CMBP_1 | rtype::CBBO_1S | rtype::CBBO_1M | rtype::TCBBO)
}
