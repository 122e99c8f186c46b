//! What tells one record from another, without decoding it.

use std::hash::{BuildHasher, Hash, Hasher};

use foldhash::quality::FixedState;

use super::table::cursor::Table;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp {
    /// `None` for a record that has no time.
    pub time_ns: Option<i64>,
    /// Of everything in the record.
    hash: u64,
}

impl Stamp {
    pub fn of_bytes(time_ns: Option<i64>, bytes: &[u8]) -> Self {
        Self { time_ns, hash: FixedState::default().hash_one(bytes) }
    }

    /// Of the record that is the current row of these tables.
    pub fn of_rows(time_ns: Option<i64>, tables: &[&Table]) -> Self {
        let mut hasher = FixedState::default().build_hasher();
        for table in tables {
            let columns = table.width.max(table.headings.len());
            (0..columns).for_each(|column| table.text(column).hash(&mut hasher));
        }
        Self { time_ns, hash: hasher.finish() }
    }
}
