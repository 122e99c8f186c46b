//! Telling a fill from a cancel.
//!
//! Databento reports a trade first, and then changes the book with the same records that a cancel uses:
//!
//! ```text
//! T  B  13.40  1             a buyer has traded
//! F  A  13.40  1  order 7    with this resting order
//! C  A  13.40  1  order 7    which loses that size: no cancel
//! ```
//!
//! So what has traded is remembered until the book has lost it: by order in mbo, and by price in mbp, which
//! has no F. An iceberg order may lose nothing, so all is forgotten when the venue event is over. Nasdaq's
//! records each carry the last flag, so that is at the first other time after one.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

/// Taken at a book's first trade, so that only a sweep of more orders than this allocates again.
const RESERVED_FILLS: usize = 200;

#[derive(Default, Serialize, Deserialize)]
pub struct OpenFills {
    /// By order id, or by price.
    sizes: HashMap<u64, f64>,
    /// The time of the last record that ended an event while some were open.
    ended_ns: Option<i64>,
}

impl OpenFills {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.sizes.is_empty()
    }

    /// Comes before each record, while any are open or the record opens one.
    pub fn start_record(&mut self, time_ns: i64, is_last: bool) {
        if self.is_empty() || self.ended_ns.is_some_and(|ended_ns| ended_ns != time_ns) {
            self.sizes.clear();
            self.ended_ns = None;
        }
        if is_last {
            self.ended_ns = Some(time_ns);
        }
    }

    pub fn open(&mut self, key: u64, size: f64) {
        self.sizes.reserve(RESERVED_FILLS.saturating_sub(self.sizes.len()));
        *self.sizes.entry(key).or_default() += size;
    }

    /// How much of this size has traded. That much is then no longer open.
    pub fn close(&mut self, key: u64, size: f64) -> f64 {
        let Some(open) = self.sizes.get_mut(&key) else { return 0.0 };
        let traded = open.min(size);
        *open -= traded;
        if *open == 0.0 {
            self.sizes.remove(&key);
        }
        traded
    }
}
